"""The calls that are counted, and how one kind is measured."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

from benchmark.endpoints import direct_in_session, in_session, small_call
from benchmark.rows import half_hidden_list, large_answer
from rig.case import Case
from rig.machine import new_workspace
from rig.nginx import Upstream
from testkit.client import Connection
from testkit.expect import Expect

from .callgrind import ProfiledGateway, total_instructions

AGENTS = 50
WARM_UP_CALLS = 2 * AGENTS
# Each process seeds its hash tables anew, which moves the count a little. A median evens that out.
PROCESSES = 5


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    case: Callable[[], Case]
    calls: int


WORKLOADS = [
    Workload("small", "Small call", Case, calls=1500),
    Workload("endpoint", "Small call through an endpoint", small_call, calls=1500),
    Workload("session", "Small call in a session", direct_in_session, calls=1500),
    Workload("endpoint-session", "Small call in an endpoint's session", in_session, calls=1500),
    Workload("large-answer", "256 KiB answer", large_answer, calls=600),
    Workload("list", "List of 200 tools, half hidden", half_hidden_list, calls=250),
]


@dataclass(frozen=True)
class Measurement:
    instructions_per_call: float
    profile: bytes


def measure(binary: Path, workload: Workload) -> Measurement:
    """Returns the measurement of the process whose count is the median."""
    measurements = [_measure_one_process(binary, workload) for _ in range(PROCESSES)]
    measurements.sort(key=lambda each: each.instructions_per_call)
    return measurements[PROCESSES // 2]


def _measure_one_process(binary: Path, workload: Workload) -> Measurement:
    case = workload.case()
    expect = case.expect or Expect(case.answer)
    with new_workspace(binary) as workspace:
        gateway = ProfiledGateway(workspace, case, Upstream(workspace, case).client.port)
        callers = [case.caller(gateway.client, token) for token in case.tokens(AGENTS)]
        connection = workspace.enter_context(closing(Connection(gateway.client.port)))

        def send(calls: int) -> None:
            # Calls go one at a time, because those that overlap share wake-ups and writes by chance.
            for caller in islice(cycle(callers), calls):
                connection.post(case.request, caller, expect)

        send(WARM_UP_CALLS)
        gateway.start_counting()
        # Valgrind now translates the code anew, which is slow enough for extra timers to fire.
        send(WARM_UP_CALLS)
        gateway.zero_counters()
        send(workload.calls)
        profile = gateway.dump()
        gateway.require_clean_log()
        return Measurement(total_instructions(profile) / workload.calls, profile.read_bytes())
