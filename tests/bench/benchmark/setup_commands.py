"""The commands with which an operator adds a server, connects a client and drafts a policy."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from rig.case import Case, policy
from rig.gateway import Gateway, configure
from rig.nginx import Upstream
from rig.payloads import call, tool, tool_name
from rig.report import Figure
from testkit.client import Connection
from testkit.expect import Expect
from testkit.workspace import Workspace

from .commands import Command, growth_row
from .row import Row
from .testbed import Testbed

AGENTS = 10


def _addition(config: Path, upstream: Upstream, servers: int, tools: int) -> Command:
    before = config.read_text()

    def reset() -> None:
        config.write_text(before)
        for path in config.parent.glob("added.*"):
            path.unlink()

    def is_right(_: str) -> bool:
        pinned = json.loads(config.with_name("added.lock.json").read_text())["tools"]
        return (len(json.loads(config.read_text())["servers"]), len(pinned)) == (servers + 1, tools)

    words = ["add", "added", "--upstream", upstream.client.url, "-c", str(config)]
    return Command("add", f"{servers:,} servers, {tools:,} tools", words, is_right, reset)


def _server_commands(workspace: Workspace, servers: int, tools: int) -> Iterator[Command]:
    size, case = f"{servers:,} servers", Case(listed=[tool(0)], policy=policy(10))
    upstream = Upstream(workspace, case)
    server = {"url": upstream.client.url, "policy": "policy.yaml"}
    case = replace(case, config={"servers": {f"team-{number}": server for number in range(servers)}})

    gateway = Gateway(workspace, case, upstream.client.port)

    def are_all_ok(output: str) -> bool:
        parts = [part for part in map(json.loads, output.splitlines()) if part["part"] == "server"]
        return [part["state"] for part in parts] == ["ok"] * servers

    yield Command("status", size, ["status", "--json", "--admin", gateway.admin_url], are_all_ok)
    gateway.process.stop()

    config = configure(workspace, case, upstream.client.port)
    words = ["client", "claude-code", "-c", str(config)]
    yield Command("client", size, words, lambda output: len(json.loads(output)["mcpServers"]) == servers)
    added = Upstream(workspace, Case(listed=[tool(number) for number in range(tools)]))
    yield _addition(config, added, servers, tools)


def _drafting_commands(workspace: Workspace, row: Row, tools: int) -> Iterator[Command]:
    """Each agent calls each tool, with an amount of its own, so that each tool gets a rule of its own."""
    observed = "rules: []\naudit: { reveal: [args.amount, args.currency] }\n"
    server = {"mode": "observe", "shadow_policy": {"rules": []}}
    testbed = Testbed(
        workspace, row, Case(call(0), policy=observed, server=server, agents=AGENTS, calls=AGENTS)
    )
    connection = Connection(testbed.gateway.client.port)
    workspace.callback(connection.close)
    for number in range(tools):
        for caller in testbed.callers:
            connection.post(call(number, amount=number + 1), caller, Expect(testbed.case.answer))
    testbed.gateway.process.stop()
    config, size = testbed.gateway.config, f"{AGENTS * tools:,} calls of {tools:,} tools"

    def remove_draft() -> None:
        for path in config.parent.glob("finance.learned.*"):
            path.unlink()

    def grants_every_tool(_: str) -> bool:
        draft = config.with_name("finance.learned.yaml").read_text()
        return (
            draft.count(f'"{tool_name(tools - 1)}"') == AGENTS and draft.count('"ledger_') >= AGENTS * tools
        )

    yield Command("learn", size, ["learn", "--by", "agent", "-c", config], grants_every_tool, remove_draft)
    words = ["audit", "search", "--shadow", "--json", "-c", str(config)]
    yield Command("audit search --shadow", size, words, lambda output: output.count("ledger_") == tools)


def _commands(workspace: Workspace, row: Row, scale: int) -> Iterator[Command]:
    servers, tools = (scale * size for size in ((2, 5) if row.quick else (30, 100)))
    yield from _server_commands(workspace, servers, tools)
    yield from _drafting_commands(workspace, row, tools)


def _commands_without_input(workspace: Workspace, row: Row) -> list[Figure]:
    keys = workspace.folder() / "keys.json"

    def has_keys(_: str) -> bool:
        return bool(json.loads(keys.read_text())["signing"])

    commands = [
        Command(
            "schema", "", ["schema", "policy"], lambda output: "rules" in json.loads(output)["properties"]
        ),
        Command("completions", "", ["completions", "bash"], lambda output: "--drop-next" in output),
        Command(
            "keys init", "", ["keys", "init", "--out", keys], has_keys, lambda: keys.unlink(missing_ok=True)
        ),
        Command("demo --once", "", ["demo", "--once"], lambda output: "policy_denied" in output),
    ]
    figures = []
    for command in commands:
        times = command.seconds(workspace, row.rounds)
        figures.append(Figure(f"`{command.name}`", median(times) * 1e3, "ms", samples={"seconds": times}))
    return figures


ROWS = [
    growth_row("setup-commands", _commands),
    Row("fixed-commands", "Commands without input", _commands_without_input, rounds=3),
]
