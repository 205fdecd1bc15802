"""The Python SDK keeps the events of all sessions in one store, under each request's id."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness.gateway import open_server
from testkit.client import bearer
from testkit.fetch import open_url
from testkit.messages import LEGACY, SESSION_HEADER, initialize, message, tool_call

SERVERS = ["python1", "python2"]


class Session:
    """A client of plain HTTP, since the SDKs choose their own ids."""

    def __init__(self, gateway, server, user):
        self.url = gateway.url(server)
        self.headers = bearer(gateway.token(server, sub=user)) | initialize().headers
        with self.send(initialize().body) as response:
            self.headers[SESSION_HEADER] = response.headers[SESSION_HEADER]
            response.read()
        self.send(message(method="notifications/initialized")).close()

    def send(self, body=None, **headers):
        return open_url(self.url, body, self.headers | headers, timeout=20)

    def call(self, tool, **arguments):
        with self.send(tool_call(tool, arguments, LEGACY, call_id=2).body) as response:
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
