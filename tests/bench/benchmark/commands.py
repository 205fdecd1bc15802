"""How long the offline commands take, and how that grows with their input."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median

from rig.case import MAX_AMOUNT, Case, policy
from rig.gateway import configure
from rig.issuer import SCOPE
from rig.nginx import Upstream
from rig.payloads import SENTENCES, call, tool, tool_name
from rig.report import Figure
from testkit.errors import require
from testkit.issuer import agent_name
from testkit.jose import unverified_claims
from testkit.ports import LOOPBACK, reserve_port
from testkit.workspace import Workspace

from .row import Row
from .testbed import Testbed

AGENTS = 50
NEXT_DESCRIPTION = "Pays a supplier, in the next version."


@dataclass(frozen=True)
class Command:
    name: str
    input: str
    words: Sequence[str | Path]
    # Judges what it printed.
    is_right: Callable[[str], bool]
    # Takes back what the last run wrote.
    reset: Callable[[], object] = lambda: None
    env: Mapping[str, str] = field(default_factory=dict)
    # Gives the last words, where each run needs its own.
    operands: Callable[[], Sequence[str]] = tuple

    def seconds(self, workspace: Workspace, rounds: int) -> list[float]:
        times = []
        for _ in range(rounds):
            self.reset()
            seconds, output = workspace.run(*self.words, *self.operands(), env=self.env)
            require(self.is_right(output), f"`{self.name}` printed the wrong thing: {output[-400:]}")
            times.append(seconds)
        return times


# Sets up the input for a scale, and yields the commands that read it.
Commands = Callable[[Workspace, Row, int], Iterator[Command]]


def _project(rules: int, tools: int, is_pinned: bool) -> Case:
    """Rules with globs, and a test case for each, of which every other one is over its ceiling."""
    lines = ["callers:", f"  payer: {{ scopes: [{SCOPE}] }}", "cases:"]
    for number in range(rules):
        amount, expect = (25 * MAX_AMOUNT, "policy_denied") if number % 2 else (1250, "allow")
        lines += [
            f"  - name: payment {number}",
            "    caller: payer",
            f"    tool: {tool_name(2 * (number % tools))}",
            f"    args: {{ supplier: S-1042, amount: {amount} }}",
            f"    expect: {expect}",
        ]
    return Case(
        request=call(tool=6),
        policy=policy(rules, globs=True, tools=tools),
        files={"policy.test.yaml": "\n".join(lines).encode()},
        pinned=[tool(2 * number) for number in range(tools if is_pinned else 0)],
        agents=AGENTS,
        calls=AGENTS,
    )


def _check(config: Path, rules: int, pins: int) -> Command:
    def is_right(output: str) -> bool:
        report = json.loads(output)
        return (report["rules"], report["pinned"]) == (rules, pins > 0)

    return Command(
        "check", f"{rules:,} rules, {pins:,} pinned tools", ["check", "--json", "-c", config], is_right
    )


def _test(config: Path, cases: int) -> Command:
    summary = f"\n{cases} passed, 0 failed"
    return Command(
        "test", f"{cases:,} cases and rules", ["test", "-c", config], lambda output: summary in output
    )


def _timed(workspace: Workspace, row: Row, command: Command) -> Figure:
    times = command.seconds(workspace, row.rounds)
    return row.figure(median(times), "s", f"{command.input}; slowest {max(times):.3f} s", seconds=times)


def _configured(workspace: Workspace, case: Case) -> Path:
    return configure(workspace, case, Upstream(workspace, case).client.port)


def check_rules(workspace: Workspace, row: Row) -> list[Figure]:
    rules = 200 if row.quick else 10_000
    plain = _check(_configured(workspace, _project(rules, rules, is_pinned=False)), rules, 0)
    pinned = _check(_configured(workspace, _project(rules, rules // 10, is_pinned=True)), rules, rules // 10)
    return [
        _timed(workspace, row, plain),
        _timed(workspace, replace(row, title=f"{row.title}, with pins"), pinned),
    ]


def run_cases(workspace: Workspace, row: Row) -> list[Figure]:
    cases = 200 if row.quick else 10_000
    return [
        _timed(workspace, row, _test(_configured(workspace, _project(cases, cases, is_pinned=False)), cases))
    ]


def _policy_commands(config: Path, rules: int) -> Iterator[Command]:
    check = _check(config, rules, rules)
    yield check
    grants = ["check", "--grants", "-c", str(config)]
    yield Command("check --grants", check.input, grants, lambda output: output.count(" pay-") == rules)
    yield _test(config, rules)
    asked = ["--tool", tool_name(6), "--args", '{"supplier":"S-1","amount":5}', "--scope", SCOPE]
    yield Command(
        "explain",
        check.input,
        ["explain", *asked, "-c", config],
        lambda output: "decision: allow, by pay-3\n" in output,
    )


def _upgrade_commands(workspace: Workspace, config: Path, tools: int) -> Iterator[Command]:
    """The next version describes every tool differently."""
    lock, size = config.with_name("lock.json"), f"{tools:,} changed tools"
    changed = [tool(2 * number) | {"description": NEXT_DESCRIPTION} for number in range(tools)]
    url = Upstream(workspace, Case(listed=changed)).client.url
    one_version = lock.read_text()

    def has_next_version(_: str) -> bool:
        return lock.read_text().count(NEXT_DESCRIPTION) == tools

    def has_one_version(output: str, is_next: bool) -> bool:
        return has_next_version(output) == is_next != (SENTENCES[0].strip() in lock.read_text())

    words = ["pin", "--next", "--upstream", url, "--yes", "-c", str(config)]
    yield Command("pin --next", size, words, has_next_version, partial(lock.write_text, one_version))
    restore = partial(lock.write_text, lock.read_text())
    # The configured server still answers as the old version, so promoting needs `--force`.
    words = ["pin", "--promote", "--force", "--yes", "-c", str(config)]
    yield Command("pin --promote", size, words, partial(has_one_version, is_next=True), restore)
    words = ["pin", "--drop-next", "--yes", "-c", str(config)]
    yield Command("pin --drop-next", size, words, partial(has_one_version, is_next=False), restore)


def _pinning_commands(
    workspace: Workspace, config: Path, upstream: Upstream, tools: int
) -> Iterator[Command]:
    lock, folder = config.with_name("lock.json"), workspace.folder()

    def holds_all(path: Path) -> bool:
        return len(json.loads(path.read_text())["tools"]) == tools

    pin = ["pin", "--yes", "-c", str(config)]
    yield Command("pin", f"{tools:,} tools", pin, lambda _: holds_all(lock), lock.unlink)
    yield from _upgrade_commands(workspace, config, tools)
    listen = f"{LOOPBACK}:{reserve_port(workspace)}"
    yield Command(
        "init",
        f"{tools:,} tools",
        ["init", "--upstream", upstream.client.url, "--listen", listen, "--dir", folder],
        lambda _: holds_all(folder / "server.lock.json"),
        lambda: shutil.rmtree(folder),
    )


def _token(workspace: Workspace, servers: int) -> Command:
    port = reserve_port(workspace)
    server = {"url": f"http://{LOOPBACK}:{port}/mcp", "policy": "policy.yaml"}
    settings = {
        "issuers": [{"issuer": "development", "dev_key_file": "key.pem"}],
        "servers": {f"team-{number}": server for number in range(servers)},
        "public_url": f"http://{LOOPBACK}:{port}",
    }

    def is_right(output: str) -> bool:
        claims = unverified_claims(output)
        return (claims["aud"], claims["scope"]) == (f"{settings['public_url']}/team-1/mcp", SCOPE)

    config = configure(workspace, Case(config=settings), port)
    return Command(
        "token",
        f"{servers:,} servers",
        ["token", "--server", "team-1", "--scope", SCOPE, "-c", config],
        is_right,
    )


def _key_commands(workspace: Workspace, config: Path, keys: int) -> Iterator[Command]:
    words, path = ["keys", "rotate", "-c", str(config)], config.with_name("state") / "keys.json"
    for _ in range(keys - 1):
        workspace.run(*words)
    before = path.read_bytes()
    listing = ["keys", "list", "-c", str(config)]
    yield Command("keys list", f"{keys} keys", listing, lambda output: output.count("ES256") == keys)

    def has_one_more(_: str) -> bool:
        return len(json.loads(path.read_text())["signing"]) == keys + 1

    yield Command("keys rotate", f"{keys} keys", words, has_one_more, lambda: path.write_bytes(before))


def _audit_commands(workspace: Workspace, config: Path, calls: int, records: int) -> Iterator[Command]:
    def audit(words: Sequence[str], is_right: Callable[[str], bool]) -> Command:
        return Command(f"audit {words[0]}", f"{records:,} records", ["audit", *words, "-c", config], is_right)

    agent = agent_name(7)
    search = audit(
        ["search", "--agent", agent, "--json"],
        lambda output: calls // AGENTS // 2 <= output.count(f'"agent":"{agent}"') == output.count('"agent":'),
    )
    yield search
    # A call near the end of the trail, so that all of it is read.
    call_id = json.loads(workspace.run(*search.words)[1].splitlines()[-1])["call_id"]
    yield audit(["show", call_id], lambda output: agent in output and tool_name(6) in output)
    yield audit(
        ["verify", "--json"],
        lambda output: json.loads(output)["ok"] and json.loads(output)["last"] >= records,
    )

    def counts_every_call(output: str) -> bool:
        usage = [line for line in map(json.loads, output.splitlines()) if line["section"] == "usage"]
        return len(usage) == AGENTS and sum(line["allowed"] for line in usage) >= calls

    yield audit(["report", "--json"], counts_every_call)


def _commands(workspace: Workspace, row: Row, scale: int) -> Iterator[Command]:
    rules, calls, keys = (scale * size for size in ((10, 100, 1) if row.quick else (300, 5000, 3)))
    testbed = Testbed(workspace, row, _project(rules, rules, is_pinned=True))
    testbed.ours.load(calls=calls - AGENTS)
    config, records = testbed.gateway.config, testbed.gateway.metric("mcp_pep_audit_last_record")
    testbed.gateway.process.stop()
    yield from _policy_commands(config, rules)
    yield _token(workspace, rules)
    yield from _pinning_commands(workspace, config, testbed.upstream, rules)
    yield from _key_commands(workspace, config, keys)
    yield from _audit_commands(workspace, config, calls, records)


def compare_sizes(commands: Commands, workspace: Workspace, row: Row) -> list[Figure]:
    """Times each command at the scales 1 and 10."""
    figures = []
    for small, large in zip(commands(workspace, row, 1), commands(workspace, row, 10), strict=True):
        times = {"small": small.seconds(workspace, row.rounds), "large": large.seconds(workspace, row.rounds)}
        small_ms, large_ms = (median(each) * 1e3 for each in times.values())
        note = f"{small_ms:,.1f} ms for {small.input}; {large_ms:,.1f} ms for {large.input}"
        figure = row.figure(large_ms / small_ms, "×", note, seconds=times)
        figures.append(replace(figure, title=f"`{small.name}`, {row.title}"))
    return figures


def every_command(workspace: Workspace, row: Row) -> list[Figure]:
    return compare_sizes(_commands, workspace, row)


def growth_row(name: str, commands: Commands) -> Row:
    """Linear time is at most 10 here, and quadratic time 100."""
    return Row(name, "ten times the input", partial(compare_sizes, commands), target=20, rounds=3)
