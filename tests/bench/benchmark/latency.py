"""The time that a proxy adds to a call, at a fixed rate. wrk cannot hold a rate, so this is a bare socket."""

import gc
import itertools
import socket
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import median, quantiles

from rig.case import Case
from rig.gateway import Gateway
from rig.nginx import PlainProxy
from rig.raw_http import raw_request
from rig.report import Figure
from testkit.client import Client
from testkit.errors import require
from testkit.ports import LOOPBACK
from testkit.waiting import TIMEOUT
from testkit.workspace import Workspace

from .row import Row
from .testbed import Testbed

CALLS_PER_SECOND = 1000
FIRST_CALLS = 20
SLOW_FIRST_CALL_MS = 5


def _connect(port: int) -> socket.socket:
    connection = socket.create_connection((LOOPBACK, port), TIMEOUT)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _seconds(connection: socket.socket, request: bytes, answer: bytes) -> float:
    received, sent = b"", time.perf_counter()
    connection.sendall(request)
    while len(received.partition(b"\r\n\r\n")[2]) < len(answer) and (more := connection.recv(4096)):
        received += more
    seconds = time.perf_counter() - sent
    is_right = received.startswith(b"HTTP/1.1 200") and received.endswith(b"\r\n\r\n" + answer)
    require(is_right, f"a wrong answer: {received[:400]!r}")
    return seconds


def first_calls_ms(proxy: Client, case: Case) -> list[float]:
    """Each call brings a new token on a new connection, so the first differs only in being first."""
    times = []
    for token in case.tokens(FIRST_CALLS):
        request = raw_request(case.request, case.caller(proxy, token))
        with _connect(proxy.port) as connection:
            times.append(_seconds(connection, request, case.answer) * 1e3)
    return times


def first_call(title: str, starts: Sequence[Sequence[float]], remark: str = "") -> Figure:
    firsts = [times[0] for times in starts]
    later = median(each for times in starts for each in times[1:])
    note = f"slowest {max(firsts):,.2f} ms; a later agent's first call takes {later:,.2f} ms{remark}"
    return Figure(
        title, median(firsts), "ms", SLOW_FIRST_CALL_MS, note=note, samples={"milliseconds": starts}
    )


def call_microseconds(port: int, requests: Sequence[bytes], answer: bytes, seconds: float) -> list[float]:
    times = []
    with _connect(port) as connection:
        due = answered = time.perf_counter()
        for request in itertools.islice(itertools.cycle(requests), round(seconds * CALLS_PER_SECOND)):
            due += 1 / CALLS_PER_SECOND
            time.sleep(max(0, due - time.perf_counter()))
            # A call that was due while the last one stalled has waited too.
            queued = max(0, answered - due)
            times.append((_seconds(connection, request, answer) + queued) * 1e6)
            answered = time.perf_counter()
    return times


def added_latency(workspace: Workspace, row: Row) -> list[Figure]:
    testbed = Testbed(workspace, row, row.case())
    requests = [raw_request(testbed.case.request, caller) for caller in testbed.callers]
    ports = {"direct": testbed.upstream.client.port, "nginx": testbed.nginx().proxy.client.port}
    ports["ours"] = testbed.gateway.client.port
    percentiles: dict[str, list[list[float]]] = {name: [] for name in ports}
    gc.disable()
    workspace.callback(gc.enable)
    for _, (name, port) in itertools.product(range(row.rounds), ports.items()):
        times = call_microseconds(port, requests, testbed.case.answer, row.seconds)
        percentiles[name].append(quantiles(times, n=100, method="inclusive"))

    def figure(percentile: int) -> Figure:
        rounds = {name: [cuts[percentile - 1] for cuts in each] for name, each in percentiles.items()}
        direct = median(rounds["direct"])
        nginx, ours = (median(rounds[name]) - direct for name in ("nginx", "ours"))
        note = f"adds {ours:,.0f} µs to {direct:,.0f} µs; nginx adds {nginx:,.0f} µs"
        title = f"{row.title}, p{percentile}, {CALLS_PER_SECOND:,} calls/s"
        if min(nginx, ours) <= 0:
            return Figure(title, None, note=f"too noisy to tell: {note}")
        return replace(row.figure(ours / nginx, "×", note, microseconds=rounds), title=title)

    def cold(proxy: Gateway | PlainProxy) -> list[float]:
        times = first_calls_ms(proxy.client, testbed.case)
        proxy.process.stop()
        return times

    starts = [cold(Gateway(workspace, testbed.case, ports["direct"])) for _ in range(row.rounds)]
    nginx_first = median(
        cold(PlainProxy(workspace, testbed.case, ports["direct"]))[0] for _ in range(row.rounds)
    )
    remark = f"; nginx's very first {nginx_first:,.2f} ms"
    return [figure(50), figure(99), first_call("Latency of the very first call", starts, remark)]
