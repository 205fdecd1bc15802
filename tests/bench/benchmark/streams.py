"""Many event streams open at once. This process is both their clients and their upstream."""

import socket

from rig import issuer
from rig.case import Case
from rig.gateway import Gateway
from rig.load import H2load
from rig.machine import raise_open_file_limit
from rig.payloads import text_result
from rig.raw_http import chunk, raw_request
from rig.report import Figure
from rig.usage import peak_rss_mib, rss_mib
from testkit.client import bearer
from testkit.errors import require
from testkit.messages import event, notification_event
from testkit.ports import LOOPBACK
from testkit.waiting import TIMEOUT
from testkit.workspace import Workspace

MAX_MEMORY_MIB = 250
AIMED_MEMORY_MIB = 150
# A stream over HTTP/1.1 takes two open files. A few go over HTTP/2, so that all fit in this limit.
OPEN_FILES = 20_000
HTTP2_STREAMS = 100
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def _progress(stream: int) -> bytes:
    params = {"progressToken": f"{stream:05}", "progress": 1, "total": 2}
    return notification_event("notifications/progress", params)


def _result(stream: int) -> bytes:
    return event(text_result(f"Stream {stream:05} is done."))


def _read_until(connection: socket.socket, text: bytes) -> None:
    received = b""
    while text not in received:
        more = connection.recv(4096)
        require(more, f"a stream ended before {text!r}: {received[:400]!r}")
        received += more


def open_streams(workspace: Workspace, is_quick: bool) -> list[Figure]:
    streams, agents = (300, 50) if is_quick else (10_000, 1000)
    raise_open_file_limit(0 if is_quick else OPEN_FILES)
    listener = workspace.enter_context(socket.create_server((LOOPBACK, 0), backlog=2 * HTTP2_STREAMS))
    listener.settimeout(TIMEOUT)
    # Comments that keep a stream alive would upset h2load's count of bytes.
    config = {"limits": {"keep_alive": "5m"}}
    # A health check would be taken for a stream's request.
    case = Case(workers=2, config=config, server={"health_interval": "never"})
    gateway = Gateway(workspace, case, listener.getsockname()[1])
    callers = [bearer(token) for token in issuer.tokens(agents)]
    idle_mib, clients, upstreams = rss_mib(gateway.process), [], []

    def answer(stream: int) -> None:
        upstream = workspace.enter_context(listener.accept()[0])
        upstream.settimeout(TIMEOUT)
        _read_until(upstream, case.request.body)
        upstream.sendall(HEAD + chunk(_progress(stream)))
        upstreams.append(upstream)

    for stream in range(streams - HTTP2_STREAMS):
        client = workspace.enter_context(socket.create_connection((LOOPBACK, gateway.client.port), TIMEOUT))
        client.sendall(raw_request(case.request, callers[stream % agents]))
        answer(stream)
        _read_until(client, _progress(stream))
        clients.append(client)
    http2 = H2load(workspace, gateway.client, case.request, callers[0], len(_progress(0) + _result(0)))
    h2load = http2.start(HTTP2_STREAMS, 1, HTTP2_STREAMS)
    for stream in range(len(clients), streams):
        answer(stream)
    gateway.process.wait_for(
        "all streams were open", lambda: gateway.metric("mcp_pep_open_streams") == streams
    )
    open_mib = rss_mib(gateway.process)

    for stream, upstream in enumerate(upstreams):
        upstream.sendall(chunk(_result(stream)) + chunk(b""))
    for stream, client in enumerate(clients):
        _read_until(client, _result(stream))
    http2.finish(h2load, HTTP2_STREAMS)
    gateway.process.wait_for("all streams were closed", lambda: gateway.metric("mcp_pep_open_streams") == 0)
    gateway.require_clean_log()
    note = (
        f"{(open_mib - idle_mib) * 1024 / streams:.1f} KiB a stream; {len(clients):,} over HTTP/1.1 and "
        f"{HTTP2_STREAMS} over HTTP/2; each then got its result"
    )
    return [
        Figure(
            f"Peak memory, {streams:,} open streams",
            peak_rss_mib(gateway.process),
            "MiB",
            MAX_MEMORY_MIB,
            AIMED_MEMORY_MIB,
            note=note,
        )
    ]
