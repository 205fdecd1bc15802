"""After each kind of refusal at an endpoint, a client has the reason and its next call works."""

import pytest

from endpoint.left_out import SESSION_CLIENTS
from harness.endpoint import scenarios_of
from interop import test_refusals

globals().update(scenarios_of(test_refusals))
server = test_refusals.server
token = test_refusals.token
recover = test_refusals.recover
next_call_works = test_refusals.next_call_works


@pytest.fixture(scope="module")
def gateway(start_endpoint):
    return start_endpoint(test_refusals.POLICY, share=True)


@pytest.mark.parametrize("server", ["python1", "python2"])
@pytest.mark.parametrize(
    ("fault", "code", "reason", "action"),
    [
        ("down", -31502, "upstream_unavailable", "retry"),
        ("locked", -31502, "upstream_auth_failed", "stop"),
        ("silent", -31504, "upstream_timeout", "retry"),
    ],
    ids=["down", "locked", "silent"],
)
def test_a_broken_upstream(client, gateway, server, fault, code, reason, action):
    """The scenario changes a `url`, which the stdio member does not have.

    The gateway opens with a handshake at the new address, unless the client has a session of its own
    with the member. A silent member then never gets the call, which is safe to repeat.
    """
    if fault == "silent" and client.name in SESSION_CLIENTS and server == "python1":
        action = "verify"
    with gateway.changed({"servers": {server: {"timeout": "1s"}}}):
        test_refusals.test_a_broken_upstream(client, gateway, server, fault, code, reason, action)
