"""A call that its own user must approve goes on by itself at an endpoint too."""

import pytest

from endpoint.left_out import STATELESS_TO_SESSION
from harness.clients import ClientError, text_of
from harness.endpoint import scenarios_of
from harness.servers import SERVERS
from interop import test_approvals

globals().update(scenarios_of(test_approvals))
user = test_approvals.user


@pytest.fixture(scope="module")
def gateway(start_endpoint):
    return start_endpoint(test_approvals.POLICY, share=True)


@pytest.fixture(params=SERVERS)
def server(request):
    return request.param


@pytest.mark.parametrize(("client", "server"), STATELESS_TO_SESSION, indirect=True)
def test_a_client_that_cannot_be_asked_gets_the_link_as_text(client, gateway, user):
    with pytest.raises(ClientError) as raised:
        client.call("echo", message="link")
    [request] = test_approvals.console(gateway, user, "approvals")
    assert f"{gateway.public_url}/console/approvals/{request['id']}" in raised.value.text

    test_approvals.console(gateway, user, f"approvals/{request['id']}/approve", b"{}")
    assert text_of(client.call("echo", message="link")) == "Echo: link"
