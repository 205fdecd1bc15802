"""Claude Code, Gemini CLI and mcp-remote connect to the README's set-up, with no account."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.applications import CLAUDE, GEMINI, PROGRAMS, run
from harness.first_run import free_address, mcp_pep
from testkit.messages import message
from testkit.paths import BINARY
from testkit.process import Process
from testkit.waiting import eventually


@dataclass
class Setup:
    url: str
    header: str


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
        yield Setup(f"http://{address}/server/mcp", f"Authorization: Bearer {token}")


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


class Remote(Process):
    """mcp-remote, with the test in the place of an application that speaks only stdio."""

    def __init__(self, setup, environment):
        home = Path(environment["HOME"])
        # The flag is needed only because the gateway is on 127.0.0.2, and not on 127.0.0.1.
        command = [PROGRAMS / "mcp-remote", setup.url, "--header", setup.header, "--allow-http"]
        self.received = home / "received"
        with self.received.open("wb") as output:
            super().__init__(command, home / "remote.log", environment, stdin=subprocess.PIPE, stdout=output)

    def send(self, **members):
        self.child.stdin.write(message(**members) + b"\n")
        self.child.stdin.flush()

    def messages_with(self, key, value):
        whole_lines = self.received.read_text().split("\n")[:-1]
        return [found for found in map(json.loads, whole_lines) if found.get(key) == value]

    def request(self, request_id, method, **params):
        self.send(id=request_id, method=method, params=params)
        [answer] = self.wait_for(f"it answered {method}", lambda: self.messages_with("id", request_id))
        return answer["result"]


def test_mcp_remote(setup, environment):
    with Remote(setup, environment) as remote:
        info = {"name": "synthetic", "version": "1"}
        remote.request(1, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
        remote.send(method="notifications/initialized")
        names = {tool["name"] for tool in remote.request(2, "tools/list")["tools"]}
        assert "echo" in names
        assert "get-env" not in names
        result = remote.request(3, "tools/call", name="echo", arguments={"message": "hello"})
        assert result["content"][0]["text"] == "Echo: hello"
    wait_for_answers("initialize", "tools/list", "tools/call")
