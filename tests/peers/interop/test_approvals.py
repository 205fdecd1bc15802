"""A call that its own user must approve goes on by itself, with each client and server."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.clients import ClientError, text_of
from harness.gateway import ALLOW_ALL, open_server
from harness.servers import SERVERS, stdio_server
from testkit.fetch import fetch
from testkit.waiting import eventually

TICKED = {"action": "accept", "content": {"approve": True}}


def held(word, **approvers):
    return {
        "name": word,
        "effect": "require_approval",
        "tools": ["echo"],
        "when": {"args.message": {"prefix": word}},
        "approvers": {"self": True, **approvers},
    }


POLICY = {"rules": [ALLOW_ALL, held("form", in_client=True), held("link")]}


@pytest.fixture(scope="module")
def gateway(start_gateway, upstreams):
    servers = {name: open_server(url) | {"policy": POLICY} for name, url in upstreams.items()}
    servers["stdio"] = stdio_server("python1") | {"policy": POLICY}
    return start_gateway({"servers": servers})


@pytest.fixture(params=[*SERVERS, "stdio"])
def server(request):
    return request.param


@pytest.fixture
def user(client, gateway, server):
    """Connects the client to each server in turn, for a new user, and returns that user's name."""
    name = str(uuid.uuid4())
    with client.connected(gateway.url(server), gateway.token(server, sub=name)):
        yield name
        assert text_of(client.call("echo", message="next")) == "Echo: next"


def console(gateway, user, path, body=None):
    url = f"{gateway.public_url}/console"
    token = gateway.issuer.token(url, sub=user, client_id="terminal")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    status, text = fetch(f"{url}/api/{path}", body, headers)
    assert status == 200, text
    return json.loads(text)


def test_a_form_confirms_one_call(client, user):
    client.do("answer_with", result=TICKED)
    for count in (1, 2):
        assert text_of(client.call("echo", message="form one")) == "Echo: form one"
        forms = client.do("elicited")
        assert len(forms) == count
        assert '"message": "form one"' in forms[-1]["message"]


@pytest.mark.parametrize(
    ("message", "action", "reason"),
    [
        ("form", "decline", "approval_rejected"),
        ("form", "cancel", "approval_pending"),
        ("link", "decline", "approval_pending"),
    ],
)
def test_a_user_who_does_not_agree(client, user, message, action, reason):
    client.do("answer_with", result={"action": action})
    with pytest.raises(ClientError) as raised:
        client.call("echo", message=message)
    assert raised.value.data["reason"] == reason
    assert f"(Call id: {raised.value.data['call_id']})" in raised.value.text
    assert len(client.do("elicited")) == 1


def test_a_link_is_opened_and_the_call_goes_on(client, gateway, user):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.call, "echo", message="link")
        [request] = eventually(lambda: console(gateway, user, "approvals"), "a request for approval")
        console(gateway, user, f"approvals/{request['id']}/approve", b"{}")
        assert text_of(call.result()) == "Echo: link"
    [link] = client.do("elicited")
    assert link["url"] == f"{gateway.public_url}/console/approvals/{request['id']}"
