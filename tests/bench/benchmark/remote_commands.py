"""The commands that act on a running gateway, as its store fills."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rig import issuer
from rig.case import Case
from rig.payloads import call, tool_name
from testkit.client import Connection
from testkit.expect import Expect
from testkit.issuer import agent_name, user_name
from testkit.messages import tool_call
from testkit.ports import LOOPBACK
from testkit.workspace import Workspace

from .commands import Command, growth_row
from .row import Row
from .testbed import Testbed

REQUESTS_PER_CALLER = 10
ACCOUNTS_PER_CALLER = 20
POLICY = """\
rules:
  - { name: pay, effect: allow, tools: ["*"] }
  - { name: held, effect: require_approval, tools: [transfer], approvers: { roles: [manager] } }
budgets:
  - { name: daily, tools: ["ledger_*"], max: 1_000_000, window: 24h, per: [user, tool] }
"""


class _Console:
    """A gateway with `callers` callers, and an admin who may also approve."""

    def __init__(self, workspace: Workspace, row: Row, callers: int, labels: int) -> None:
        entries = ", ".join(f"{{ name: read-{number}, tools: [read] }}" for number in range(labels))
        case = Case(policy=f"{POLICY}labels: [{entries}]\n", request=call(0), agents=callers, calls=callers)
        self._workspace, self.testbed = workspace, Testbed(workspace, row, case)
        port = self.testbed.gateway.client.port
        self.connection = Connection(port)
        workspace.callback(self.connection.close)
        token = issuer.signer().token(f"{issuer.PUBLIC_URL}/console", roles=["manager", "mcp-pep-admin"])
        self._env = {"MCP_PEP_URL": f"http://{LOOPBACK}:{port}", "MCP_PEP_TOKEN": token}

    def run(self, *words: str) -> str:
        return self._workspace.run(*words, env=self._env)[1]

    def command(self, name: str, size: str, words: Sequence[str], is_right: Callable[[str], bool]) -> Command:
        return Command(name, size, [*name.split(), *words], is_right, env=self._env)


def _label_commands(console: _Console, labels: int) -> Iterator[Command]:
    def give() -> None:
        answered = Expect(console.testbed.case.answer)
        console.connection.post(tool_call("read", {}), console.testbed.callers[0], answered)

    for name in ("labels show", "labels clear"):
        words = ["--user", user_name(0)]
        command = console.command(
            name, f"{labels} labels", words, lambda output: output.count("read-") == labels
        )
        yield replace(command, reset=give)


def _approval_commands(console: _Console) -> Iterator[Command]:
    callers, held = console.testbed.callers, Expect(b"approval_pending", whole=False)
    for caller in callers:
        for amount in range(REQUESTS_PER_CALLER):
            console.connection.post(tool_call("transfer", {"amount": amount}), caller, held)
    count = len(callers) * REQUESTS_PER_CALLER
    size = f"{count:,} waiting calls"
    yield console.command("approvals list", size, [], lambda output: output.count("transfer") == count)
    ids = [json.loads(line)["id"] for line in console.run("approvals", "list", "--json").splitlines()]

    def waiting() -> list[str]:
        return [ids.pop()]

    def approved() -> list[str]:
        console.run("approvals", "approve", ids[-1])
        return waiting()

    def acting(verb: str, state: str, operands: Callable[[], list[str]]) -> Command:
        command = console.command(f"approvals {verb}", size, [], lambda output: state in output)
        return replace(command, operands=operands)

    yield acting("show", "pending", lambda: ids[-1:])
    yield acting("approve", "approved", waiting)
    yield acting("reject", "rejected", waiting)
    yield acting("withdraw", "withdrawn", approved)


def _budget_commands(console: _Console) -> Iterator[Command]:
    callers, answered = console.testbed.callers, Expect(console.testbed.case.answer)
    count = len(callers) * ACCOUNTS_PER_CALLER

    def spend() -> None:
        for caller in callers:
            for tool in range(ACCOUNTS_PER_CALLER):
                console.connection.post(call(tool), caller, answered)

    def is_reset(output: str) -> bool:
        return tool_name(0) in output and not console.run("budgets", "show", "--json")

    spend()
    size = f"{count:,} accounts"
    yield console.command("budgets show", size, [], lambda output: output.count("ledger_") == count)
    yield replace(console.command("budgets reset", size, ["daily"], is_reset), reset=spend)


def _block_commands(console: _Console) -> Iterator[Command]:
    count = len(console.testbed.callers)
    for number in range(count):
        console.run("block", "--agent", agent_name(number))
    size, party = f"{count} blocks", ["--agent", agent_name(0)]
    listing = console.command("block", size, [], lambda output: output.count("agent-") == count)
    yield listing
    blocking = console.command("block", size, party, lambda output: output.startswith("blocked the agent"))
    yield replace(blocking, name="block --agent", reset=lambda: console.run("unblock", *party))
    lifting = console.command("unblock", size, party, lambda output: output.startswith("unblocked the agent"))
    yield replace(lifting, reset=lambda: console.run("block", *party))


def _commands(workspace: Workspace, row: Row, scale: int) -> Iterator[Command]:
    # A user can have 200 labels.
    callers, labels = (scale * size for size in ((2, 2) if row.quick else (10, 20)))
    console = _Console(workspace, row, callers, labels)
    yield from _label_commands(console, labels)
    yield from _approval_commands(console)
    yield from _budget_commands(console)
    yield from _block_commands(console)


ROWS = [growth_row("remote-commands", _commands)]
