"""From an unmodified server-everything to a tested, enforced policy, as the README does it."""

import pytest

from harness.clients import ClientError, text_of
from harness.first_run import free_address, mcp_pep
from harness.programs import PEERS
from testkit.paths import BINARY
from testkit.process import Process

STDIO_SERVER = PEERS / "node_modules/.bin/mcp-server-everything"


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize("client", ["typescript2"], indirect=True)
def test_five_commands(client, upstreams, transport, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = free_address()
    server = ["--upstream", upstreams["everything"]] if transport == "http" else ["--", STDIO_SERVER]
    assert "second look" not in mcp_pep("init", "--listen", address, *server)
    assert mcp_pep("test") == "server: 4 cases\n\n4 passed, 0 failed\n"
    token = mcp_pep("token", "--scope", "tools:read").strip()
    with Process([BINARY, "run"], tmp_path / "gateway.log") as gateway:
        gateway.wait_for_event("listening")
        with client.connected(f"http://{address}/server/mcp", token):
            names = {tool["name"] for tool in client.do("list", kind="tools")}
            assert {"echo", "get-sum"} <= names
            assert not {"get-env", "gzip-file-as-resource"} & names
            assert text_of(client.call("echo", message="hello")) == "Echo: hello"
            wrong = client.call("get-sum", a="1", b=2)
            assert wrong["_meta"]["mcp-pep/refusal"]["argument"] == "a"
            with pytest.raises(ClientError) as raised:
                client.call("get-env")
            assert raised.value.data["reason"] == "policy_denied"
        assert "not as pinned" not in gateway.log.read_text()
    assert mcp_pep("check").endswith("is valid\n")
    assert mcp_pep("pin") == "server: as pinned in server.lock.json\n"


@pytest.mark.parametrize("client", ["typescript1"], indirect=True)
def test_a_file_server_in_the_gateways_own_folder_cannot_read_its_keys(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Synthetic")
    address = free_address()
    mcp_pep("init", "--listen", address, "--", PEERS / "node_modules/.bin/mcp-server-filesystem", ".")
    token = mcp_pep("token", "--scope", "tools:read").strip()
    with Process([BINARY, "run"], tmp_path / "gateway.log") as gateway:
        gateway.wait_for_event("listening")
        with client.connected(f"http://{address}/server/mcp", token):
            assert text_of(client.call("read_text_file", path=str(tmp_path / "notes.txt"))) == "Synthetic"
            trail = next(tmp_path.glob("state/audit/*.jsonl"))
            for secret in (tmp_path / "state/keys.json", tmp_path / "dev-key.pem", trail):
                assert "EACCES" in text_of(client.call("read_text_file", path=str(secret)))
