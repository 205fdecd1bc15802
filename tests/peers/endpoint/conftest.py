"""The interop scenarios run here against one endpoint, with one of its members as their `server`.

python1 has sessions, python2 refuses `initialize`, and server-everything runs over stdio. The 2.x clients
speak 2026-07-28 to the endpoint, so each client is translated for at least one member.
"""

from contextlib import ExitStack

import pytest

from endpoint.left_out import reason_left_out
from harness.endpoint import SCHEMES, EndpointGateway, MemberClient
from harness.servers import Server, stdio_server


@pytest.fixture(scope="session")
def members(tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    with (
        Server("python1", folder, URI_SCHEME=SCHEMES["python1"]) as with_sessions,
        Server("python2", folder, "--stateless-only", URI_SCHEME=SCHEMES["python2"]) as stateless,
    ):
        yield {
            "python1": {"url": with_sessions.url, "credential": "none"},
            "python2": {"url": stateless.url, "credential": "none"},
            "everything": stdio_server("everything"),
        }


@pytest.fixture(scope="module")
def start_endpoint(members, tmp_path_factory):
    """`start_endpoint(policy)` is a gateway whose members all have that policy.

    Where each test has a new user, `share=True` spares starting a stdio process for each.
    """
    with ExitStack() as stack:

        def start(policy, share=False):
            servers = {
                name: settings | {"processes": {"share": share}} if "command" in settings else settings
                for name, settings in members.items()
            }
            return stack.enter_context(EndpointGateway(tmp_path_factory.mktemp("gateway"), servers, policy))

        yield start


@pytest.fixture
def client(client, server, request):
    # A scenario that is left out still runs, and must fail, so that the list stays true.
    if reason := reason_left_out(request.node.originalname, client.name, server):
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    return MemberClient(client, server)
