"""CPU time and memory under saturating load."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median

from rig.case import Case
from rig.machine import CPUS
from rig.report import Figure
from rig.usage import cpu_seconds, peak_rss_mib
from testkit.errors import require
from testkit.workspace import Workspace

from .row import Measure, Row
from .testbed import ProxyUnderTest, Testbed, alternate


def _compared(row: Row, ours: ProxyUnderTest, other: ProxyUnderTest, name: str, scale: float = 1) -> Figure:
    ratios = [ratio / scale for ratio in alternate(row, ours, other)]
    spread = f"; rounds {min(ratios):.2f} to {max(ratios):.2f}" * (len(ratios) > 1)
    note = f"{ours.cpu_us:,.1f} µs a call; {name} {other.cpu_us:,.1f} µs{spread}"
    peak_mib = peak_rss_mib(ours.proxy.process)
    return row.figure(median(ratios), "×", note, ours=ours.rounds, other=other.rounds, peak_mib=peak_mib)


def against_nginx(workspace: Workspace, row: Row) -> list[Figure]:
    testbed = Testbed(workspace, row, row.case())
    figure = _compared(row, testbed.ours, testbed.nginx(), "nginx")
    if testbed.case.traced:
        calls = testbed.gateway.metric("mcp_pep_decisions_total")
        testbed.gateway.process.stop()
        require(testbed.upstream.span_bytes(), "no span reached the sink")
        exported = f"; {testbed.upstream.span_bytes() / calls:.0f} bytes of spans a call"
        figure = replace(figure, note=figure.note + exported)
    return [figure]


def against(name: str, baseline: Callable[[], Case], per_byte: bool = False) -> Measure:
    """Compares with another gateway, for each call or for each byte of the request and its answer."""

    def measure(workspace: Workspace, row: Row) -> list[Figure]:
        ours, other = (Testbed(workspace, row, case()).ours for case in (row.case, baseline))
        size, other_size = (len(each.case.request.body) + len(each.case.answer) for each in (ours, other))
        return [_compared(row, ours, other, name, size / other_size if per_byte else 1)]

    return measure


def against_small_call(workspace: Workspace, row: Row) -> list[Figure]:
    """Also tells the rate, and counts what a call asks of Redis or of the issuer."""
    plain, testbed = Testbed(workspace, row, Case()).ours, Testbed(workspace, row, row.case())
    ours, redis = testbed.ours, testbed.redis

    def counts() -> tuple[int, int, float]:
        if redis:
            return ours.wrk.sent, redis.scripts_run(), cpu_seconds(redis.process)
        return ours.wrk.sent, testbed.upstream.introspections(), 0

    before = counts()
    figure = _compared(row, ours, plain, "the small call")
    sent, asked, redis_seconds = (now - then for now, then in zip(counts(), before, strict=True))
    answered = sum(each.calls for each in ours.rounds)
    rates = f"; {ours.rate:,.0f} calls/s against {plain.rate:,.0f}, on {ours.busy:.0%} of its core"
    figure = replace(figure, title=f"{row.title}, against the small call", note=figure.note + rates)
    if testbed.case.introspected:
        # The warm-up hangs up on its last calls, whose tokens may be asked about again.
        is_right = asked >= answered if testbed.case.fresh_tokens else asked <= testbed.case.connections
        require(is_right, f"the issuer was asked {asked} times in {answered} calls")
    if not redis:
        return [figure]
    require(asked >= answered, f"only {asked} of {answered} calls reached Redis")
    # Two decimals leave out the list of blocks, which a gateway reads four times a second.
    trips = round(asked / sent, 2)
    note = f"{asked:,} scripts for {sent:,} calls; Redis spends {redis_seconds / sent * 1e6:,.1f} µs a call"
    return [figure, Figure(f"{row.title}: round trips a call", trips, target=1, note=note)]


def against_one_thread(workspace: Workspace, row: Row) -> list[Figure]:
    case = row.case()
    ours, single = (Testbed(workspace, row, each).ours for each in (case, replace(case, workers=1)))
    figure = _compared(row, ours, single, "one thread")
    rates = f"; {ours.rate:,.0f} calls/s against {single.rate:,.0f}"
    shared = ", sharing a core with the load" * (len(CPUS) <= case.workers)
    return [replace(figure, note=figure.note + rates + shared)]


def peak_memory(workspace: Workspace, row: Row) -> list[Figure]:
    testbed = Testbed(workspace, row, row.case())
    nginx = testbed.nginx()
    alternate(row, testbed.ours, nginx)
    note = f"nginx {peak_rss_mib(nginx.proxy.process):.1f} MiB"
    return [row.figure(peak_rss_mib(testbed.gateway.process), "MiB", note, ours=testbed.ours.rounds)]
