"""How long a start and a reload take, and what a reload does to traffic."""

import time
from statistics import median

from rig.gateway import Gateway
from rig.nginx import Upstream
from rig.report import Figure
from testkit.workspace import Workspace

from .latency import FIRST_CALLS, first_call, first_calls_ms
from .row import Row
from .testbed import Testbed

# A call slower than this during a reload counts as a stall.
STALL_MS = 25


def start_to_ready(workspace: Workspace, row: Row) -> list[Figure]:
    case = row.case()
    # Signed now, so that the first call follows /readyz at once.
    case.tokens(FIRST_CALLS)
    upstream, times, calls = Upstream(workspace, case), [], []
    for _ in range(row.rounds):
        gateway = Gateway(workspace, case, upstream.client.port)
        times.append(gateway.seconds_to_ready * 1e3)
        calls.append(first_calls_ms(gateway.client, case))
        gateway.process.stop()
    note = f"from exec to /readyz, with an empty state folder; slowest {max(times):,.0f} ms"
    return [
        row.figure(median(times), "ms", note, milliseconds=times),
        first_call(f"{row.title}: the first call", calls),
    ]


def reload(workspace: Workspace, row: Row) -> list[Figure]:
    testbed = Testbed(workspace, row, row.case())

    def reloads(label: str) -> list[float]:
        times = []
        for number in range(row.rounds):
            time.sleep(row.seconds / row.rounds)
            # Each text is new, so that nothing of the last load can be used again.
            changed = f'  - {{ name: changed, effect: deny, tools: ["{label}_{number}"] }}\n'
            times.append(testbed.gateway.reload(testbed.case.policy + changed) * 1e3)
        time.sleep(row.seconds / row.rounds)
        return times

    idle = reloads("idle")
    wrk = testbed.ours.wrk.start()
    busy = reloads("busy")
    during = testbed.ours.wrk.finish(wrk)
    baseline = testbed.ours.load(row.seconds)
    note = f"from SIGHUP to in force; {median(busy):,.0f} ms while traffic saturates its core"
    stall_note = f"{baseline.slowest_ms:,.1f} ms with no reload"
    return [
        row.figure(median(idle), "ms", note, idle_ms=idle, busy_ms=busy),
        Figure(f"{row.title}: slowest call meanwhile", during.slowest_ms, "ms", STALL_MS, note=stall_note),
    ]
