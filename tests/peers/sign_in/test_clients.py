"""Each client goes from a bare URL to a call, with a provider that is as strict as Entra."""

import time

import pytest

from harness.clients import CLIENTS, ClientError, text_of
from harness.sign_in import sign_in_settings

SHORT_LIFETIME = 3
POLICY = {
    "rules": [
        {"name": "echo", "effect": "allow", "tools": ["echo"], "scopes": ["tools:read"]},
        {"name": "sum", "effect": "allow", "tools": ["get-sum"], "scopes": ["tools:write"]},
    ]
}


@pytest.fixture(scope="module")
def gateway(start_gateway, listen, provider, everything):
    server = {"url": everything, "policy": POLICY}
    servers = {"tools": server, "stepwise": server | {"scopes_supported": ["tools:read"]}}
    issuers = [{"issuer": provider.url}]
    return start_gateway(
        {"listen": listen, "issuers": issuers, "sign_in": sign_in_settings(), "servers": servers}
    )


@pytest.mark.parametrize("name", ["python1", "python2", "typescript2", "mcp-remote"])
def test_a_client_signs_in_and_steps_up(gateway, signed_in, person, name):
    client = signed_in(name, gateway.url("stepwise"), person)
    assert text_of(client.call("echo", message="hello")) == "Echo: hello"

    result = person.attend(client, lambda: client.call("get-sum", a=2, b=3), person.allow)
    assert "5" in text_of(result)
    # A client that had traded one scope for the other would now wait for a browser again.
    assert text_of(client.call("echo", message="again")) == "Echo: again"


def test_the_first_typescript_sdk_refreshes_where_it_should_step_up(gateway, provider, signed_in, person):
    client = signed_in("typescript1", gateway.url("stepwise"), person)
    with pytest.raises(ClientError, match="403 after trying upscoping"):
        client.call("get-sum", a=2, b=3)
    assert provider.grants(person.name, "refresh_token")
    assert text_of(client.call("echo", message="next")) == "Echo: next"


def test_a_client_that_asks_for_every_scope_gets_those_of_its_persons_role(gateway, signed_in, new_person):
    client = signed_in("typescript1", gateway.url("tools"), new_person("intern"))
    assert text_of(client.call("echo", message="hello")) == "Echo: hello"
    with pytest.raises(ClientError, match="403"):
        client.call("get-sum", a=2, b=3)


@pytest.mark.parametrize("name", [*CLIENTS, "mcp-remote"])
def test_a_client_refreshes_until_its_person_is_removed(gateway, provider, signed_in, person, name):
    with gateway.changed({"sign_in": {"token_lifetime": f"{SHORT_LIFETIME}s"}}):
        client = signed_in(name, gateway.url("tools"), person)
        time.sleep(SHORT_LIFETIME)
        assert "5" in text_of(client.call("get-sum", a=2, b=3))
        assert provider.grants(person.name, "refresh_token")

        provider.remove(person.name)
        person.page.context.clear_cookies()
        time.sleep(SHORT_LIFETIME)
        with pytest.raises(ClientError, match="access_denied"):
            person.attend(client, lambda: client.call("echo", message="too late"), person.sign_in)
