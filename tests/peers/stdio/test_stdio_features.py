"""The interop scenarios again: a server behind `command:` does what it does directly over HTTP."""

import pytest

from harness.gateway import ALLOW_ALL
from harness.servers import SERVERS, stdio_server
from interop import test_features

both_ways = test_features.both_ways
# Only an HTTP server has streams to resume.
globals().update(
    (name, test)
    for name, test in vars(test_features).items()
    if name.startswith("test_") and name != "test_resumption"
)


@pytest.fixture(scope="module")
def gateway(start_gateway):
    servers = {name: stdio_server(name) | {"policy": {"rules": [ALLOW_ALL]}} for name in SERVERS}
    return start_gateway({"servers": servers})
