"""A lone call that charges a budget, on an account that has spent in every slice of its window."""

import re
import time
from collections.abc import Mapping
from itertools import pairwise
from statistics import median

from rig.case import Case
from rig.payloads import call
from rig.report import Figure
from rig.usage import cpu_seconds
from testkit.client import Connection
from testkit.errors import require
from testkit.expect import Expect
from testkit.workspace import Workspace

from .row import Row
from .testbed import Testbed

# The gateway divides a window into this many slices.
SLICES = 288
SLICE_MINUTES = 5
BUDGET = 10**12


def _policy(slices: int = SLICES) -> str:
    window = f"{slices * SLICE_MINUTES}m"
    return f"""\
rules: [{{ name: pay, effect: allow, tools: ["*"] }}]
budgets: [{{ name: daily, tools: ["*"], sum: args.amount, max: {BUDGET}, window: {window}, per: [user] }}]
"""


def _milliseconds_until_fit(connection: Connection, caller: Mapping[str, str], amount: int) -> int:
    _, body = connection.send(call(amount=amount), caller)
    waits = re.findall(rb'"retry_after_ms":(\d+)', body)
    require(b"budget_exhausted" in body and waits, f"the budget did not refuse {amount:,}: {body[:300]!r}")
    return int(waits[0])


def _age(testbed: Testbed, connection: Connection, caller: Mapping[str, str]) -> None:
    """A charge keeps the window that it was made under, so a growing window does the work of a day."""
    for slices in range(1, SLICES + 1):
        testbed.gateway.reload(_policy(slices))
        connection.post(call(amount=1), caller, Expect(testbed.case.answer))
    amounts = range(BUDGET - SLICES + 1, BUDGET + 1)
    waits = [_milliseconds_until_fit(connection, caller, amount) for amount in amounts]
    require(all(one < later for one, later in pairwise(waits)), "two charges share a slice")


def old_account(workspace: Workspace, row: Row) -> list[Figure]:
    testbed = Testbed(workspace, row, row.case())
    gateway, case = testbed.gateway, testbed.case
    connection = Connection(gateway.client.port)
    workspace.callback(connection.close)
    callers = {"new": testbed.callers[0], "old": case.caller(gateway.client, case.tokens(2)[1])}
    _age(testbed, connection, callers["old"])
    processes = [gateway.process, testbed.redis.process] if testbed.redis else [gateway.process]

    def microseconds(caller: Mapping[str, str]) -> float:
        before, end, calls = sum(map(cpu_seconds, processes)), time.monotonic() + row.seconds, 0
        while time.monotonic() < end:
            connection.post(case.request, caller, Expect(case.answer))
            calls += 1
        return (sum(map(cpu_seconds, processes)) - before) / calls * 1e6

    rounds: dict[str, list[float]] = {name: [] for name in callers}
    for _ in range(row.rounds):
        for name, caller in callers.items():
            rounds[name].append(microseconds(caller))
    ratio = median(old / new for old, new in zip(rounds["old"], rounds["new"], strict=True))
    note = f"{median(rounds['old']):,.0f} µs a call; a new account {median(rounds['new']):,.0f} µs"
    return [row.figure(ratio, "×", note + "; both with Redis's own time" * case.redis, microseconds=rounds)]


def _row(name: str, store: str, redis: bool) -> Row:
    case = Case(policy=_policy(), agents=1, connections=1, redis=redis)
    title = f"A lone budgeted call on {store}: an account of {SLICES} slices against a new one"
    return Row(name, title, old_account, lambda: case, target=2, rounds=9, seconds=0.2)


ROWS = [_row("old-account", "SQLite", redis=False), _row("old-account-redis", "Redis", redis=True)]
