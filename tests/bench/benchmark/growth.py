"""How the cost of one call grows, on input that is made to be slow for one part of a policy."""

import time
from collections.abc import Callable
from functools import partial
from statistics import median

from rig.case import Case
from rig.gateway import Gateway
from rig.nginx import Upstream
from rig.payloads import KIB
from rig.report import Figure
from rig.usage import cpu_seconds
from testkit.client import Connection
from testkit.expect import Expect
from testkit.workspace import Workspace

from .row import Row

SMALL_BYTES = 50 * KIB
# Linear time is 1, and quadratic time 10. The target leaves room for the CPU's caches.
MAX_RATIO = 2


class _LoneCaller:
    """One connection to a new gateway. A round may be one call, so wrk's call in flight would distort it."""

    def __init__(self, workspace: Workspace, case: Case) -> None:
        self._case = case
        self._gateway = Gateway(workspace, case, Upstream(workspace, case).client.port)
        self._headers = case.caller(self._gateway.client, case.tokens(1)[0])
        self._connection = Connection(self._gateway.client.port)
        workspace.callback(self._connection.close)
        self.size = len(case.request.body) + len(case.answer)
        self.seconds: list[float] = []
        self._call()
        if case.probe:
            self._connection.post(case.probe[0], self._headers, case.probe[1])

    def _call(self) -> None:
        self._connection.post(
            self._case.request, self._headers, self._case.expect or Expect(self._case.answer)
        )

    def run_round(self, seconds: float) -> None:
        before, end, calls = cpu_seconds(self._gateway.process), time.monotonic() + seconds, 0
        while not calls or time.monotonic() < end:
            self._call()
            calls += 1
        self.seconds.append((cpu_seconds(self._gateway.process) - before) / calls)


def _measure(small_case: Callable[[], Case], workspace: Workspace, row: Row) -> list[Figure]:
    small, large = (_LoneCaller(workspace, case()) for case in (small_case, row.case))
    for _ in range(row.rounds):
        small.run_round(row.seconds)
        large.run_round(row.seconds)
    small_seconds, large_seconds = median(small.seconds), median(large.seconds)
    ratio = (large_seconds / large.size) / (small_seconds / small.size)
    note = (
        f"{large.size / large_seconds / 1e6:,.2f} MB/s; {small_seconds * 1e3:,.2f} ms for "
        f"{small.size / KIB:,.0f} KiB; {large_seconds * 1e3:,.2f} ms for {large.size / KIB:,.0f} KiB"
    )
    return [row.figure(ratio, "×", note, small=small.seconds, large=large.seconds)]


def growth(name: str, title: str, case: Callable[[int], Case], small: int = SMALL_BYTES) -> Row:
    """Compares `case(10 * small)` with `case(small)`, for each byte of the request and its answer."""
    return Row(
        f"slow-{name}",
        f"{title}: ten times the input, per byte",
        partial(_measure, partial(case, small)),
        partial(case, 10 * small),
        target=MAX_RATIO,
        rounds=5,
        seconds=0.05,
    )


def repeated(piece: str, size: int) -> str:
    return piece * (size // len(piece.encode()))
