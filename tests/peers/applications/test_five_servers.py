"""Claude Code lists and calls five real servers through one URL. A script stands in for its model."""

import json
import os

import pytest

from harness.applications import CLAUDE, PROGRAMS, run
from harness.first_run import mcp_pep
from harness.gateway import Gateway
from harness.model import LAST_WORDS, ScriptedModel
from harness.programs import python
from harness.workplace import Site, make_database, make_repository
from testkit.http_server import serve_in_thread
from testkit.waiting import eventually

# The application reaches only this address without a proxy.
HOST = "127.0.0.2"


@pytest.fixture
def site():
    site = Site()
    with serve_in_thread(site):
        yield site


@pytest.fixture
def calls(tmp_path, site):
    """For each server: its one allowed tool, the arguments, and a part of the result."""
    code = tmp_path / "code"
    return {
        "demo": ("get-sum", {"a": 19, "b": 23}, "42"),
        "files": ("read_text_file", {"path": f"{code}/main.py"}, "print('hello')"),
        "git": ("git_log", {"repo_path": str(code)}, "Add the shop"),
        "web": ("fetch", {"url": f"http://{site.host}/manual"}, "The manual"),
        "sql": ("read_query", {"query": "SELECT name FROM customers WHERE id = 7"}, "customer-7"),
    }


def stdio(*command):
    return {"command": list(map(str, command)), "env": {"PATH": os.environ["PATH"]}}


def python_server(venv, program, *arguments):
    return stdio(*python(venv, f"installed/{venv}/bin/{program}"), *arguments)


@pytest.fixture
def gateway(tmp_path, upstreams, calls):
    code = tmp_path / "code"
    database = tmp_path / "data/shop.db"
    make_repository(code)
    make_database(database)
    servers = {
        "demo": {"url": upstreams["everything"], "credential": "none"},
        "files": stdio(PROGRAMS / "mcp-server-filesystem", code) | {"withhold": ["roots"]},
        "git": python_server("git-fetch", "mcp-server-git", "--repository", code),
        # The test's site is on loopback.
        "web": python_server("git-fetch", "mcp-server-fetch", "--allow-private-ips"),
        "sql": python_server("sqlite", "mcp-server-sqlite", "--db-path", database),
    }
    for name, (tool, _, _) in calls.items():
        servers[name]["policy"] = {"rules": [{"name": "one-tool", "effect": "allow", "tools": [tool]}]}
    # Four processes start with the first list, which can be slow on a busy machine.
    endpoints = {"all": {"servers": "*", "list_timeout": "30s"}}
    with Gateway(tmp_path, {"listen": f"{HOST}:0", "servers": servers, "endpoints": endpoints}) as gateway:
        yield gateway


def answered_calls(gateway):
    """The endpoint, the server and the tool of each call that the trail shows with a result."""
    lines = mcp_pep("audit", "search", "--json", "--config", gateway.config_file).splitlines()
    records = [json.loads(line) for line in lines]
    answered = {record["call_id"] for record in records if record.get("outcome") == "result"}
    return sorted(
        (record["endpoint"], record["server"], record["tool"])
        for record in records
        if record["type"] == "decision" and record["method"] == "tools/call" and record["call_id"] in answered
    )


def test_claude_code(gateway, calls, environment):
    header = f"Authorization: Bearer {gateway.token('all')}"
    add = ["mcp", "add", "--transport", "http", "all", gateway.url("all"), "--header", header]
    run(environment, *CLAUDE, *add)

    shown = {server: f"mcp__all__{server}__{tool}" for server, (tool, _, _) in calls.items()}
    model = ScriptedModel(HOST, {shown[server]: arguments for server, (_, arguments, _) in calls.items()})
    environment |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "synthetic"}
    # Otherwise Claude Code starts without the tools of a server that takes two seconds to list them.
    environment["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "30000"
    # Otherwise the model would have to search for each tool first.
    environment["ENABLE_TOOL_SEARCH"] = "false"
    with serve_in_thread(model):
        output = run(environment, *CLAUDE, "--print", "Use each tool.", "--allowedTools", "mcp__all")

    assert LAST_WORDS in output
    assert {tool for tool in model.offered_tools if tool.startswith("mcp__")} == set(shown.values())
    for server, (_, _, expected) in calls.items():
        result = model.results[shown[server]]
        assert not result.get("is_error"), result
        assert expected in json.dumps(result["content"])
    expected_calls = sorted(("all", server, tool) for server, (tool, _, _) in calls.items())
    eventually(lambda: answered_calls(gateway) == expected_calls, "the trail to show each call once")
