"""The Python SDK keeps the events of all sessions in one store, under each request's id."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from harness.gateway import open_server

VERSION = "2025-11-25"
SERVERS = ["python1", "python2"]


class Session:
    """A client of plain HTTP, since the SDKs choose their own ids."""

    def __init__(self, gateway, server, user):
        self.url = gateway.url(server)
        self.headers = {
            "Authorization": f"Bearer {gateway.token(server, sub=user)}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": VERSION,
        }
        client = {"name": "plain", "version": "1"}
        params = {"protocolVersion": VERSION, "capabilities": {}, "clientInfo": client}
        with self.send({"id": 1, "method": "initialize", "params": params}) as response:
            self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
            response.read()
        self.send({"method": "notifications/initialized"}).close()

    def send(self, message=None, **headers):
        body = message and json.dumps({"jsonrpc": "2.0", **message}).encode()
        return build_opener(ProxyHandler({})).open(
            Request(self.url, body, self.headers | headers), timeout=20
        )

    def call(self, tool, **arguments):
        message = {"id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        with self.send(message) as response:
            return response.read().decode()

    def resume(self, event_id):
        """All that comes until the stream ends or falls silent."""
        lines = []
        with self.send(**{"Last-Event-ID": event_id}) as response:
            response.fp.raw._sock.settimeout(2)
            with suppress(TimeoutError):
                lines.extend(line.decode() for line in response)
        return "".join(lines)


@pytest.fixture(scope="module")
def gateway(start_gateway, upstreams):
    return start_gateway({"servers": {name: open_server(upstreams[name]) for name in SERVERS}})


@pytest.mark.parametrize("server", SERVERS)
def test_resuming_ones_own_stream_gives_no_other_users_result(gateway, server):
    first, second = (Session(gateway, server, user) for user in ("first", "second"))
    events = first.call("echo", message="for-first")
    assert "for-second" in second.call("echo", message="for-second")
    priming_id = next(line for line in events.splitlines() if line.startswith("id: ")).removeprefix("id: ")
    resumed = first.resume(priming_id)
    assert "for-first" in resumed
    assert "for-second" not in resumed


@pytest.mark.parametrize("server", SERVERS)
def test_two_calls_at_once_with_one_id_each_get_their_own_answer(gateway, server):
    session = Session(gateway, server, "user")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(session.call, "trigger-long-running-operation", duration=1, steps=1)
        while not slow.done():
            assert "Echo: quick" in session.call("echo", message="quick")
    assert '"result"' in slow.result()
    assert "Echo" not in slow.result()
