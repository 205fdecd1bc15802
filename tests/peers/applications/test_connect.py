"""Claude Code, Gemini CLI and mcp-remote connect to the README's set-up, with no account."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.applications import CLAUDE, GEMINI, PROGRAMS, run
from harness.clients import text_of
from harness.first_run import free_address, mcp_pep
from harness.programs import PEERS
from harness.remote import Remote
from testkit.paths import BINARY
from testkit.process import Process
from testkit.waiting import eventually


@dataclass
class Setup:
    url: str
    token: str

    @property
    def header(self):
        return f"Authorization: Bearer {self.token}"


@pytest.fixture(params=["everything", "stdio"])
def setup(request, upstreams, tmp_path, monkeypatch):
    folder = tmp_path / "gateway"
    folder.mkdir()
    monkeypatch.chdir(folder)
    address = free_address()
    if request.param == "stdio":
        mcp_pep("init", "--listen", address, "--", PROGRAMS / "mcp-server-everything")
    else:
        mcp_pep("init", "--listen", address, "--upstream", upstreams[request.param])
    token = mcp_pep("token", "--scope", "tools:read").strip()
    with Process([BINARY, "run"], tmp_path / "gateway.log") as gateway:
        gateway.wait_for_event("listening")
        yield Setup(f"http://{address}/server/mcp", token)


def wait_for_answers(*methods):
    """Waits until the trail shows that the server answered each method with a result."""

    def is_complete():
        records = [json.loads(line) for line in mcp_pep("audit", "search", "--json").splitlines()]
        answered = {record["call_id"] for record in records if record.get("outcome") == "result"}
        allowed = [record for record in records if record.get("decision") == "allow"]
        return set(methods) <= {record["method"] for record in allowed if record["call_id"] in answered}

    eventually(is_complete, f"the trail to show {methods}", interval=0.1)


@pytest.mark.parametrize(
    ("setup", "handshake"),
    [("everything", "initialize"), ("stdio", "initialize"), ("python2", "server/discover")],
    indirect=["setup"],
)
def test_claude_code(setup, handshake, environment):
    add = ["mcp", "add", "--transport", "http", "server", setup.url, "--header", setup.header]
    run(environment, *CLAUDE, *add)
    assert re.search(r"^server: .* Connected$", run(environment, *CLAUDE, "mcp", "list"), re.MULTILINE)
    wait_for_answers(handshake, "tools/list")


def test_gemini_cli(setup, environment):
    add = ["mcp", "add", "--transport", "http", "server", setup.url, "--header", setup.header]
    run(environment, *GEMINI, *add)
    assert re.search(r" server: .* Connected$", run(environment, *GEMINI, "mcp", "list"), re.MULTILINE)
    wait_for_answers("initialize", "ping")


@pytest.mark.parametrize("setup", ["everything"], indirect=True)
def test_claude_code_with_the_printed_configuration(setup, environment):
    home = Path(environment["HOME"])
    # `claude mcp list` does not connect to a project's servers until a person has approved them.
    (home / ".claude.json").write_text(mcp_pep("client", "claude-code", "--token"))
    listed = run(environment | {"MCP_PEP_TOKEN_SERVER": setup.token}, *CLAUDE, "mcp", "list")
    assert re.search(r"^server: .* Connected$", listed, re.MULTILINE)
    wait_for_answers("initialize", "tools/list")


@pytest.mark.parametrize("setup", ["everything"], indirect=True)
def test_gemini_cli_with_the_printed_configuration(setup, environment):
    folder = Path(environment["HOME"]) / "project/.gemini"
    folder.mkdir()
    (folder / "settings.json").write_text(mcp_pep("client", "gemini-cli", "--token"))
    listed = run(environment | {"MCP_PEP_TOKEN_SERVER": setup.token}, *GEMINI, "mcp", "list")
    assert re.search(r" server: .* Connected$", listed, re.MULTILINE)
    wait_for_answers("initialize", "ping")


def test_mcp_remote_as_claude_desktop_starts_it(setup, environment):
    printed = mcp_pep("client", "claude-desktop", "--token")
    entry = json.loads(printed.replace("PASTE_TOKEN_HERE", setup.token))["mcpServers"]["server"]
    _, package, url, *options = entry["args"]
    tested = json.loads((PEERS / "package.json").read_text())["dependencies"]["mcp-remote"]
    assert package == f"mcp-remote@{tested}"
    assert "--allow-http" in options
    with Remote(url, environment | entry["env"], *options) as remote:
        remote.initialize()
        names = {tool["name"] for tool in remote.request("tools/list")["tools"]}
        assert "echo" in names
        assert "get-env" not in names
        assert text_of(remote.call("echo", message="hello")) == "Echo: hello"
    wait_for_answers("initialize", "tools/list", "tools/call")
