"""Calls over a delayed link to an nginx that ends each HTTP/2 connection after 1,000 requests."""

import asyncio
import re
import time
from collections.abc import Iterator

from rig import issuer
from rig.case import Case
from rig.delayed_link import start_delayed_link
from rig.gateway import Gateway
from rig.nginx import Http2Ingress
from rig.raw_http import raw_request
from rig.report import Figure
from testkit.client import bearer
from testkit.errors import require
from testkit.ports import LOOPBACK, reserve_port
from testkit.workspace import Workspace

CONNECTIONS = 32
ROUND_TRIP_SECONDS = 0.010
# nginx's default for `keepalive_requests`.
REQUESTS_BEFORE_GOAWAY = 1000
# A health check would reach the server with no serial number.
SERVER = {"http2": True, "pass_headers": ["X-Serial"], "timeout": "30s", "health_interval": "never"}
CASE = Case(server=SERVER, workers=2)


async def _call_in_turn(port: int, serials: Iterator[int]) -> list[bytes]:
    """Makes a call for each number that it can take from `serials`, and returns the wrong answers."""
    caller = bearer(issuer.token(0))
    reader, writer = await asyncio.open_connection(LOOPBACK, port)
    wrong = []
    for serial in serials:
        writer.write(raw_request(CASE.request, {**caller, "X-Serial": str(serial)}))
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        if not head.startswith(b"HTTP/1.1 200") or body != CASE.answer:
            wrong.append(body)
    writer.close()
    return wrong


async def _load(gateway_port: int, link_port: int, ingress_port: int, calls: int) -> list[bytes]:
    link = await start_delayed_link(link_port, ingress_port, ROUND_TRIP_SECONDS)
    serials = iter(range(calls))
    wrong = await asyncio.gather(*(_call_in_turn(gateway_port, serials) for _ in range(CONNECTIONS)))
    link.close()
    return [body for bodies in wrong for body in bodies]


def calls_across_goaways(workspace: Workspace, is_quick: bool) -> list[Figure]:
    calls = 5000 if is_quick else 100_000
    ingress, link_port = Http2Ingress(workspace, CASE.answer), reserve_port(workspace)
    gateway = Gateway(workspace, CASE, link_port)
    started = time.monotonic()
    wrong = asyncio.run(_load(gateway.client.port, link_port, ingress.port, calls))
    seconds = time.monotonic() - started

    ingress.process.stop()
    serials = ingress.serials()
    repeated, missing = len(serials) - len(set(serials)), calls - len(set(serials))
    goaways = list(ingress.calls_by_connection().values()).count(REQUESTS_BEFORE_GOAWAY)
    require(goaways > 0, "no connection reached nginx's limit")
    require(missing <= len(wrong), f"{missing} calls did not run, but only {len(wrong)} failed")
    note = f"in {seconds:.0f} s, with {goaways} GOAWAYs; {len(wrong)} failed and {repeated} ran twice"
    if wrong:
        note += f", such as {wrong[0][:300]!r}"
    title = f"Failed or repeated calls in {calls:,}, to nginx on HTTP/2 with a 10 ms round trip"
    return [Figure(title, len(wrong) + repeated, target=0, note=note)]
