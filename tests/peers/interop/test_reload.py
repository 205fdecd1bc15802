"""An SDK that follows a list learns of a reload, whether or not the server tells of changes itself."""

import pytest

from harness.gateway import open_server
from harness.servers import SERVERS
from testkit.waiting import eventually

ONLY_ECHO = {"rules": [{"name": "echo", "effect": "allow", "tools": ["echo"]}]}


@pytest.fixture(scope="module")
def gateway(start_gateway, upstreams):
    return start_gateway({"servers": {name: open_server(url) for name, url in upstreams.items()}})


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("client", ["typescript1", "typescript2"], indirect=True)
def test_a_client_fetches_its_tools_again(client, server, gateway):
    with client.connected(gateway.url(server), gateway.token(server), follows_tools=True):
        assert len(client.do("list", kind="tools")) > 1
        eventually(lambda: client.do("is_listening"), "the client's stream")
        with gateway.changed({"servers": {server: {"policy": ONLY_ECHO}}}):
            eventually(lambda: client.do("followed_tools") == ["echo"], "the new list")
