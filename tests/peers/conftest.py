"""Fixtures for every suite in this folder. Servers and clients start once a run."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.clients import CLIENTS, Client
from harness.gateway import Gateway
from harness.servers import SERVERS, Server
from testkit.waiting import LONG_TIMEOUT

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def upstreams(tmp_path_factory):
    """Each real server's URL, by name."""
    folder = tmp_path_factory.mktemp("servers")
    with ExitStack() as stack:
        servers = {name: stack.enter_context(Server(name, folder)) for name in SERVERS}
        yield {name: server.url for name, server in servers.items()}


@pytest.fixture(scope="session")
def clients(tmp_path_factory):
    """`clients(name)` is that SDK's client. One that has died is replaced."""
    running = {}
    with ExitStack() as stack:

        def get(name):
            if name not in running or not running[name].is_running():
                running[name] = stack.enter_context(Client(name, tmp_path_factory.mktemp("client")))
            return running[name]

        yield get


@pytest.fixture(params=CLIENTS)
def client(request, clients):
    """Each SDK's client in turn. Narrow it with `parametrize("client", [...], indirect=True)`."""
    return clients(request.param)


@pytest.fixture(scope="module")
def start_gateway(tmp_path_factory):
    """`start_gateway(config)` is a gateway that runs until the module's tests are over."""
    with ExitStack() as stack:
        yield lambda config: stack.enter_context(Gateway(tmp_path_factory.mktemp("gateway"), config))


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium")
    assert program, "these tests need `chromium` on PATH"
    expect.set_options(timeout=LONG_TIMEOUT * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=CHROMIUM_FLAGS)
