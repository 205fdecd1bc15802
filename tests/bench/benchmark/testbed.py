"""A proxy with its load, and rounds that take turns between proxies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from rig.case import Case
from rig.gateway import Gateway
from rig.load import H2load, LoadResult, Wrk
from rig.machine import LOAD_CPU
from rig.nginx import PlainProxy, Upstream
from rig.usage import cpu_seconds
from testkit.errors import require
from testkit.expect import Expect
from testkit.ports import reserve_port
from testkit.redis import Redis
from testkit.workspace import Workspace

from .row import Row

QUICK_AGENTS = 50
QUICK_CALLS = 200
WARM_UP_CALLS = 1000


@dataclass(frozen=True)
class Round:
    calls: int
    cpu_us_per_call: float
    calls_per_second: float
    # The share of one core that the proxy used. Far below 1, the load is what limits the rate.
    busy: float


class ProxyUnderTest:
    def __init__(
        self,
        workspace: Workspace,
        row: Row,
        case: Case,
        proxy: Gateway | PlainProxy,
        callers: Sequence[Mapping[str, str]],
    ) -> None:
        self.row, self.case, self.proxy = row, case, proxy
        self.rounds: list[Round] = []
        expect = case.expect or Expect(case.answer)
        self.wrk = Wrk(workspace, proxy.client, [(case.request, expect)], callers, case.connections)
        self._h2load = H2load(workspace, proxy.client, case.request, callers[0], len(expect.text))

    def load(self, seconds: float = 0, calls: int | None = None) -> LoadResult:
        if self.case.http2:
            require(calls, "an HTTP/2 case needs `calls`")
            return self._h2load.run(calls or 0, self.case.connections)
        return self.wrk.run(seconds, calls, self.case.shuffled and not calls)

    def run_round(self) -> None:
        before = cpu_seconds(self.proxy.process)
        outcome = self.load(self.row.seconds, self.case.calls)
        cpu = cpu_seconds(self.proxy.process) - before
        self.rounds.append(
            Round(
                outcome.calls,
                cpu / outcome.calls * 1e6,
                outcome.calls / outcome.seconds,
                cpu / outcome.seconds,
            )
        )

    @property
    def cpu_us(self) -> float:
        return median(each.cpu_us_per_call for each in self.rounds)

    @property
    def rate(self) -> float:
        return median(each.calls_per_second for each in self.rounds)

    @property
    def busy(self) -> float:
        return median(each.busy for each in self.rounds)


class Testbed:
    """An upstream, and a warm gateway in front of it."""

    def __init__(self, workspace: Workspace, row: Row, case: Case) -> None:
        self._workspace, self._row = workspace, row
        self.case = case = _sized(case, row)
        self.upstream = Upstream(workspace, case)
        self.redis = Redis(workspace, LOAD_CPU) if case.redis else None
        if self.redis:
            case = replace(case, config={**case.config, "store": self.redis.url})
        self.gateway = Gateway(
            workspace, case, reserve_port(workspace) if case.upstream_down else self.upstream.client.port
        )
        self.callers = [case.caller(self.gateway.client, token) for token in case.tokens(case.agents)]
        self.ours = ProxyUnderTest(workspace, row, case, self.gateway, self.callers)
        self._warm_up_calls = min(case.calls or WARM_UP_CALLS, QUICK_CALLS if row.quick else WARM_UP_CALLS)
        self.ours.load(calls=max(self._warm_up_calls, 0 if case.fresh_tokens else case.agents))
        if case.probe:
            self.gateway.client.post(case.probe[0], self.callers[0], case.probe[1])

    def nginx(self) -> ProxyUnderTest:
        """nginx under the same traffic, all of which it forwards."""
        proxy = PlainProxy(self._workspace, self.case, self.upstream.client.port)
        self._workspace.callback(proxy.require_no_spill)
        nginx = ProxyUnderTest(
            self._workspace, self._row, replace(self.case, expect=None), proxy, self.callers
        )
        nginx.load(calls=self._warm_up_calls)
        return nginx


def _sized(case: Case, row: Row) -> Case:
    if row.quick:
        agents = min(case.agents, 2 * WARM_UP_CALLS if case.fresh_tokens else QUICK_AGENTS)
        case = replace(case, agents=agents, calls=case.calls and min(case.calls // 10 + 1, QUICK_CALLS))
    if case.fresh_tokens:
        # A run also spends the tokens of the calls that are in flight when it ends.
        spare = 2 * case.connections
        case = replace(case, calls=(case.agents - WARM_UP_CALLS - spare) // row.rounds - spare)
    return case


def alternate(row: Row, one: ProxyUnderTest, other: ProxyUnderTest) -> list[float]:
    """Returns, for each round, the CPU time of a call through `one` as a ratio to `other`."""
    for number in range(row.rounds):
        for proxy in (one, other) if number % 2 else (other, one):
            proxy.run_round()
    return [a.cpu_us_per_call / b.cpu_us_per_call for a, b in zip(one.rounds, other.rounds, strict=True)]
