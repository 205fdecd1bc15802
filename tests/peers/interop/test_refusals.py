"""After each kind of refusal, a client has the reason and its next call works."""

import uuid

import pytest

from harness.clients import ClientError, text_of
from harness.gateway import open_server
from harness.servers import SERVERS, broken_upstream

SLOW = "trigger-long-running-operation"
POLICY = {
    "rules": [
        {"name": "open", "effect": "allow", "tools": ["echo", "simulate-research-query"]},
        {"name": "some-prompt", "effect": "allow", "prompts": ["simple-prompt"]},
        {"name": "hurried", "effect": "allow", "tools": [SLOW], "timeout": "300ms"},
        {"name": "sums", "effect": "allow", "tools": ["get-sum"], "scopes": ["sum"]},
        {
            "name": "ceiling",
            "effect": "deny",
            "tools": ["get-sum"],
            "when": {"args.a": {"gt": 100}},
            "message": "Too much.",
        },
    ],
    "rate_limits": [{"name": "one-sum", "rate": "1/day", "tools": ["get-sum"]}],
}


@pytest.fixture(scope="module")
def gateway(start_gateway, upstreams):
    servers = {name: open_server(url) | {"policy": POLICY} for name, url in upstreams.items()}
    return start_gateway({"servers": servers})


@pytest.fixture(params=SERVERS)
def server(request):
    return request.param


@pytest.fixture
def token(gateway, server):
    """Mints tokens for one new user, who has rate limits of their own."""
    user = str(uuid.uuid4())
    return lambda **claims: gateway.token(server, **{"sub": user, "scope": "sum"} | claims)


@pytest.fixture(autouse=True)
def next_call_works(client, gateway, server, token):
    with client.connected(gateway.url(server), token()):
        # Also lets the SDK finish its handshake, and fetch whatever it does before a first call.
        client.call("echo", message="first")
        yield
        assert text_of(client.call("echo", message="next")) == "Echo: next"


def refused(action, *positional, **named):
    with pytest.raises(ClientError) as raised:
        action(*positional, **named)
    return raised.value


def assert_refusal(error, code, reason, action):
    assert (error.code, error.data.get("reason"), error.data.get("action")) == (code, reason, action), error
    assert error.data["call_id"]


def test_policy_denied(client):
    error = refused(client.call, "get-sum", a=101, b=1)
    assert_refusal(error, -31403, "policy_denied", "stop")
    assert "Too much." in error.text
    assert error.data["rule"] == "ceiling"
    for command, arguments in [
        ("read", {"uri": "demo://note/1"}),
        ("subscribe", {"uri": "demo://note/1"}),
        ("prompt", {"name": "completable-prompt", "arguments": {}}),
    ]:
        assert_refusal(refused(client.do, command, **arguments), -31403, "policy_denied", "stop")


def test_invalid_arguments(client):
    result = client.call("get-sum", a="101", b=1)
    assert result["isError"]
    assert "must be a number" in text_of(result)
    assert result["_meta"]["mcp-pep/refusal"]["reason"] == "invalid_arguments"


def test_rate_limited(client):
    assert "3" in text_of(client.call("get-sum", a=1, b=2))
    error = refused(client.call, "get-sum", a=1, b=2)
    assert_refusal(error, -31429, "rate_limited", "retry")
    assert error.data["retry_after_ms"] > 0


def test_upstream_timeout_in_the_middle_of_a_stream(client):
    error = refused(client.call, SLOW, duration=100, steps=1000)
    assert_refusal(error, -31504, "upstream_timeout", "verify")


@pytest.mark.parametrize(
    ("fault", "code", "reason", "action"),
    [
        ("down", -31502, "upstream_unavailable", "retry"),
        ("locked", -31502, "upstream_auth_failed", "stop"),
        ("silent", -31504, "upstream_timeout", "verify"),
    ],
    ids=["down", "locked", "silent"],
)
def test_a_broken_upstream(client, gateway, server, fault, code, reason, action):
    tool = SLOW if fault == "silent" else "echo"
    with broken_upstream(fault) as url, gateway.changed({"servers": {server: {"url": url}}}):
        assert_refusal(refused(client.call, tool), code, reason, action)


def test_answer_too_large(client, gateway):
    with gateway.changed({"limits": {"answer_size": 100}}):
        assert_refusal(refused(client.do, "list", kind="prompts"), -31502, "answer_too_large", "stop")


@pytest.mark.parametrize(
    ("client", "server"),
    [("python1", "everything"), ("typescript1", "python1"), ("typescript2", "python2")],
    indirect=True,
)
def test_unknown_task(client):
    assert_refusal(refused(client.do, "finish_task", id="made-up"), -32602, "unknown_task", "stop")


@pytest.fixture
def recover(client, gateway, server, token):
    """Goes on after a refusal with an HTTP error status. On any of those, Python 1.27 hangs up."""

    def go_on(error):
        assert error.lost_connection == (client.name == "python1")
        if error.lost_connection:
            client.do("connect", url=gateway.url(server), token=token())
        else:
            client.do("use_token", token=token())

    return go_on


def test_insufficient_scope(client, token, recover):
    client.do("use_token", token=token(scope="other"))
    error = refused(client.call, "get-sum", a=1, b=2)
    recover(error)
    assert "scope" in error.text
    assert "sum" in error.text


def test_unauthenticated(client, token, recover):
    client.do("use_token", token=token(exp=1))
    error = refused(client.call, "echo", message="late")
    recover(error)
    assert ("invalid_token" if client.name == "python1" else "unauthenticated") in error.text


def test_too_large(client, gateway, recover):
    with gateway.changed({"limits": {"request_size": 2000}}):
        error = refused(client.call, "echo", message="long " * 1000)
    recover(error)
    assert ("413" if client.name == "python1" else "too_large") in error.text


def test_gateway_unavailable(client, gateway, recover):
    with broken_upstream("down") as url:
        keyless = {"issuers": [{"issuer": gateway.issuer.name, "jwks_url": url}]}
        with gateway.changed(keyless):
            error = refused(client.call, "echo", message="unverifiable")
    recover(error)
    assert ("503" if client.name == "python1" else "gateway_unavailable") in error.text
