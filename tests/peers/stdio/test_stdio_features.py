"""The interop scenarios again: a server behind `command:` does what it does directly over HTTP."""

import pytest

from harness.gateway import ALLOW_ALL
from harness.programs import PEERS
from harness.servers import SERVERS
from interop import test_features

EVERYTHING = PEERS / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
COMMANDS = {
    "python1": [*SERVERS["python1"], "--stdio"],
    "python2": [*SERVERS["python2"], "--stdio"],
    "everything": ["node", EVERYTHING, "stdio"],
}
# One of server-everything's tools downloads any URL, unless given a list of hosts.
ENVIRONMENT = {"GZIP_ALLOWED_DOMAINS": "none.invalid"}

both_ways = test_features.both_ways
# Only an HTTP server has streams to resume.
globals().update(
    (name, test)
    for name, test in vars(test_features).items()
    if name.startswith("test_") and name != "test_resumption"
)


@pytest.fixture(scope="module")
def gateway(start_gateway):
    settings = {"env": ENVIRONMENT, "stderr": True, "policy": {"rules": [ALLOW_ALL]}}
    servers = {name: {"command": list(map(str, command))} | settings for name, command in COMMANDS.items()}
    return start_gateway({"servers": servers})
