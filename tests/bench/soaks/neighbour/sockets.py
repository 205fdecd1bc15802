"""The hostile caller's streams and connections. Each function keeps them open until the soak stops."""

import re
import select
import socket
import struct
from collections import Counter
from contextlib import ExitStack, suppress

from rig.payloads import KIB, MIB, call
from rig.raw_http import raw_request
from testkit.messages import request, tool_call
from testkit.ports import LOOPBACK

from .hostile import HostileCaller
from .scenario import STREAMING_TOOL

TIMEOUT = 5.0
# A message of this size would take too long to send in small segments.
LARGE_MESSAGE = 64 * KIB
# With the subscriptions and the floods, these stay under the default `limits.calls_per_caller`.
# Past that limit every call would be refused early, and the other activities would test nothing.
STALLED_STREAMS = 800
LARGE_SUBSCRIPTIONS = 48
SMALLER_SUBSCRIPTIONS = 48
CONNECTIONS_WITH_TOKEN = 10_000

# The gateway is given this limit on open files, and accepts about half as many connections.
OPEN_FILES = 20_000
TOKENLESS_CONNECTIONS = OPEN_FILES // 2
HEALTH_CHECK = f"GET /healthz HTTP/1.1\r\nHost: {LOOPBACK}\r\n\r\n".encode()
# Connections are opened this many at a time, which stays within the gateway's listen backlog.
BATCH = 64
INTERVAL = 0.01


def _send(hostile: HostileCaller, message: bytes) -> socket.socket:
    """Opens a connection that buffers little of its answer. A failure shows when the answer is read."""
    connection = socket.socket()
    connection.settimeout(TIMEOUT)
    # With a small window and small segments, the backlog stays in the gateway instead of the kernel.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * KIB)
    if len(message) < LARGE_MESSAGE:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
    # Closing with a reset leaves no port in TIME_WAIT, so the machine does not run out of them.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with suppress(OSError):
        connection.connect((LOOPBACK, hostile.port))
        connection.sendall(message)
    return connection


def _reaction(connection: socket.socket) -> str:
    """Names the start of the answer, which is left unread."""
    try:
        start = connection.recv(4 * KIB, socket.MSG_PEEK)
    except TimeoutError:
        return "unanswered"
    except OSError:
        return "closed"
    if not start:
        return "closed"
    if b"text/event-stream" in start:
        return "opened"
    if reason := re.search(rb'"reason":"(\w+)"', start):
        return reason[1].decode()
    return f"http_{start.split()[1].decode()}"


def _open_and_hold(hostile: HostileCaller, messages: list[bytes]) -> Counter[str]:
    reactions: Counter[str] = Counter()
    with ExitStack() as held:
        for message in messages:
            if hostile.stop.is_set():
                break
            reactions[_reaction(held.enter_context(_send(hostile, message)))] += 1
        hostile.stop.wait()
    return reactions


def stall_streams(hostile: HostileCaller) -> Counter[str]:
    streaming = tool_call(STREAMING_TOOL, {})
    return _open_and_hold(hostile, [raw_request(streaming, hostile.caller)] * STALLED_STREAMS)


def open_subscriptions(hostile: HostileCaller) -> Counter[str]:
    def subscription(size: int) -> bytes:
        uris = [f"file:///documents/{number:0230}" for number in range(size // 256)]
        listen = request("subscriptions/listen", {"notifications": {"resourceSubscriptions": uris}})
        return raw_request(listen, hostile.caller)

    # The smaller ones can use up what is left of the caller's memory once the large ones are refused.
    messages = [subscription(15 * MIB)] * LARGE_SUBSCRIPTIONS + [subscription(MIB)] * SMALLER_SUBSCRIPTIONS
    return _open_and_hold(hostile, messages)


def hold_connections_with_token(hostile: HostileCaller) -> Counter[str]:
    return _keep_connections(hostile, raw_request(call(), hostile.caller), CONNECTIONS_WITH_TOKEN)


def hold_tokenless_connections(hostile: HostileCaller) -> Counter[str]:
    return _keep_connections(hostile, HEALTH_CHECK, TOKENLESS_CONNECTIONS)


def _keep_connections(hostile: HostileCaller, message: bytes, count: int) -> Counter[str]:
    """Keeps `count` idle connections that have each sent `message`, and replaces any that is closed."""
    reactions: Counter[str] = Counter()
    held: dict[int, socket.socket] = {}
    with select.epoll() as closures:
        while not hostile.stop.wait(INTERVAL):
            for descriptor, _ in closures.poll(0, count):
                held.pop(descriptor).close()
                reactions["closed_by_gateway"] += 1
            batch: list[socket.socket] = []
            while len(batch) < min(BATCH, count - len(held)) and not hostile.stop.is_set():
                batch.append(_send(hostile, message))
            for connection in batch:
                if not hostile.stop.is_set():
                    reactions[_reaction(connection)] += 1
                held[connection.fileno()] = connection
                closures.register(connection, select.EPOLLRDHUP)
    for connection in held.values():
        connection.close()
    return reactions
