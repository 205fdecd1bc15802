"""A client that detects the era connects to a server that exits on `server/discover`, or ignores it."""

import pytest

from harness.clients import text_of
from harness.gateway import ALLOW_ALL
from harness.servers import SERVERS

# This runs `$0` if the first message is the probe, and otherwise hands all input to the server.
WRAPPER = """
IFS= read -r first
case $first in *server/discover*) eval "$0" ;; esac
{ printf '%s\\n' "$first"; cat; } | "$@"
"""
REACTIONS = {"exits": "exit 1", "ignores": "exec sleep 600"}


@pytest.fixture(scope="module")
def gateway(start_gateway):
    server = [*map(str, SERVERS["python1"]), "--stdio"]
    settings = {"env": {"PATH": "${PATH}"}, "policy": {"rules": [ALLOW_ALL]}}
    servers = {
        name: {"command": ["sh", "-c", WRAPPER, reaction, *server]} | settings
        for name, reaction in REACTIONS.items()
    }
    return start_gateway({"servers": servers})


@pytest.mark.parametrize("server", REACTIONS)
@pytest.mark.parametrize("client", ["python2", "typescript2"], indirect=True)
def test_the_client_falls_back(client, gateway, server):
    with client.connected(gateway.url(server), gateway.token(server)) as version:
        assert version == "2025-11-25"
        assert "hello" in text_of(client.call("echo", message="hello"))
