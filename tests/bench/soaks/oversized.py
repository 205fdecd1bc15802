"""Many requests over the size limit at once, half with a declared length and half in chunks."""

import http.client
import select
import shutil
import socket
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from rig import issuer
from rig.case import Case
from rig.gateway import Gateway
from rig.nginx import Upstream
from rig.payloads import KIB, MIB, call, prose
from rig.raw_http import chunk, head
from rig.report import Figure
from rig.usage import peak_rss_mib
from testkit.client import bearer
from testkit.errors import require
from testkit.expect import Expect, refusal
from testkit.ports import LOOPBACK
from testkit.waiting import TIMEOUT
from testkit.workspace import Workspace

CAP_MIB = 512
SIZE = 24 * MIB
PIECE = 64 * KIB
CGROUP = ["systemd-run", "--user", "--scope", "--quiet", f"-pMemoryMax={CAP_MIB}M", "-pMemorySwapMax=0"]
TOO_LARGE = refusal("too_large", 413)
# A chunked body has no known size, so it may use up the room for buffers before it is too large.
BUFFERS_FULL = refusal("gateway_unavailable", 503)


def _can_cap() -> bool:
    """Whether systemd makes a cgroup here whose limit is really in force."""
    show_limit = ["sh", "-c", 'cat "/sys/fs/cgroup$(sed -n s/^0:://p /proc/self/cgroup)/memory.max"']
    if not shutil.which(CGROUP[0]):
        return False
    probe = subprocess.run([*CGROUP, *show_limit], capture_output=True, text=True, check=False)
    return probe.stdout.strip() == str(CAP_MIB * MIB)


def oversized_requests(workspace: Workspace, is_quick: bool) -> list[Figure]:
    count, is_capped = 6 if is_quick else 200, _can_cap()
    case, request = Case(workers=2), call(memo=prose(SIZE))
    gateway = Gateway(workspace, case, Upstream(workspace, case).client.port, CGROUP if is_capped else ())
    callers = [bearer(token) for token in issuer.tokens(count)]
    pieces = [request.body[start : start + PIECE] for start in range(0, len(request.body), PIECE)]
    chunks = [chunk(piece) for piece in [*pieces, b""]]
    together = threading.Barrier(count, timeout=TIMEOUT)

    def send(number: int) -> str:
        is_chunked = number % 2 == 1
        framing = (
            {"Transfer-Encoding": "chunked"} if is_chunked else {"Content-Length": str(len(request.body))}
        )
        with socket.create_connection((LOOPBACK, gateway.client.port), TIMEOUT) as connection:
            answered = select.poll()
            answered.register(connection, select.POLLIN)
            together.wait()
            connection.sendall(head({**request.headers, **callers[number], **framing}) + b"\r\n")
            with suppress(ConnectionError):
                for part in chunks if is_chunked else pieces:
                    connection.sendall(part)
                    if answered.poll(0):
                        break
            with http.client.HTTPResponse(connection) as answer:
                answer.begin()
                status, body = answer.status, answer.read()
        is_right = TOO_LARGE.is_met(status, body) or (is_chunked and BUFFERS_FULL.is_met(status, body))
        require(is_right, f"a wrong answer: {status} {body[:400]!r}")
        return f"{'chunked' if is_chunked else 'declared'} got {status}"

    with ThreadPoolExecutor(count) as pool:
        outcomes = Counter(pool.map(send, range(count)))
    gateway.client.post(case.request, callers[0], Expect(case.answer))
    cap = f"in a cgroup of {CAP_MIB} MiB" if is_capped else "no cgroup could be made, so judged by peak RSS"
    note = ", ".join(f"{times} {outcome}" for outcome, times in sorted(outcomes.items())) + f"; {cap}"
    title = f"Peak memory, {count} requests of {SIZE // MIB} MiB at once"
    return [Figure(title, peak_rss_mib(gateway.process), "MiB", CAP_MIB, note=note)]
