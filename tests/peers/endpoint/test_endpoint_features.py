"""What a client and a server can do directly, they do alike through an endpoint."""

import pytest

from endpoint.left_out import SESSION_TO_STATELESS, STATELESS_CLIENTS, STATELESS_TO_SESSION
from harness.clients import ClientError, text_of
from harness.endpoint import scenarios_of
from harness.gateway import ALLOW_ALL
from interop import test_features, test_reload
from interop.test_features import pairs

SERVER_INFO = "io.modelcontextprotocol/serverInfo"
# server-everything lists these only for a client that it may send requests to.
ASKING_TOOLS = {"trigger-sampling-request", "trigger-elicitation-request", "trigger-url-elicitation"}

globals().update(scenarios_of(test_features) | scenarios_of(test_reload))


@pytest.fixture(scope="module")
def gateway(start_endpoint):
    return start_endpoint({"rules": [ALLOW_ALL]})


@pytest.fixture
def through_endpoint(client, server, gateway):
    def run(scenario):
        with client.connected(gateway.url(server), gateway.token(server)) as version:
            assert version == ("2026-07-28" if client.name in STATELESS_CLIENTS else "2025-11-25")
            return scenario()

    return run


@pytest.fixture
def both_ways(client, server, upstreams, through_endpoint):
    """The direct run is over HTTP, and there python2 speaks both revisions."""

    def run(scenario):
        with client.connected(upstreams[server]):
            direct = scenario()
        through = through_endpoint(scenario)
        if (client.name, server) in STATELESS_TO_SESSION + SESSION_TO_STATELESS:
            assert in_either_revision(through) == in_either_revision(direct)
        else:
            assert through == direct
        return through

    return run


def in_either_revision(value):
    """Takes out a tool's support of tasks, a 2026-07-28 result's `serverInfo`, and the ASKING_TOOLS."""
    if isinstance(value, dict):
        if list(value.get("_meta", {})) == [SERVER_INFO]:
            value = {key: member for key, member in value.items() if key != "_meta"}
        return {key: in_either_revision(member) for key, member in value.items() if key != "execution"}
    if isinstance(value, list | tuple):
        return [in_either_revision(element) for element in value if not is_asking_tool(element)]
    return value


def is_asking_tool(value):
    return isinstance(value, dict) and value.get("name") in ASKING_TOOLS


@pairs(SESSION_TO_STATELESS)
def test_the_stateless_member_refuses_a_session(client, server, members):
    with pytest.raises(ClientError, match="Unsupported protocol version"):
        client.do("connect", url=members[server]["url"], token=None)


@pairs(SESSION_TO_STATELESS)
@pytest.mark.parametrize(
    "scenario",
    [test_features.test_three_round_trips_with_state, test_features.test_arguments_mirrored_in_headers],
)
def test_a_client_with_a_session_gains_what_only_2026_has(client, through_endpoint, scenario):
    scenario(client, through_endpoint)


@pairs(SESSION_TO_STATELESS)
def test_arguments_are_mirrored_before_any_list(client, server, start_endpoint):
    gateway = start_endpoint({"rules": [ALLOW_ALL]})
    with client.connected(gateway.url(server), gateway.token(server)):
        assert text_of(client.call("route", region="north")) == "Routed to north"


@pairs(SESSION_TO_STATELESS)
def test_a_call_may_take_32_rounds(client, through_endpoint):
    assert text_of(through_endpoint(lambda: client.call("ask-repeatedly", rounds=32))) == "Done."
    with pytest.raises(ClientError, match="upstream_unavailable"):
        through_endpoint(lambda: client.call("ask-repeatedly", rounds=33))


@pairs([("typescript1", "everything")])
def test_a_cancelled_calls_progress_reaches_no_later_session(client, through_endpoint):
    # One process serves both sessions, and goes on after a cancellation. Both calls have the token 1.
    slow = "trigger-long-running-operation"
    through_endpoint(lambda: client.do("cancel", tool=slow, arguments={"duration": 10, "steps": 100}))
    called = through_endpoint(lambda: client.do("call", tool=slow, arguments={"duration": 1, "steps": 1}))
    assert called["progress"] in ([], [1])
