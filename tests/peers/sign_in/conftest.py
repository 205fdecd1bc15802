"""People with browsers, clients that they sign in, and a gateway with a provider."""

import os
from contextlib import ExitStack
from functools import partial

import pytest

from harness.remote import Remote
from harness.servers import Server
from harness.sign_in import PROVIDER_HOST, Person, Provider, application_at
from testkit.ports import LOOPBACK, reserve_port
from testkit.waiting import LONG_TIMEOUT


@pytest.fixture(scope="session")
def everything(tmp_path_factory):
    with Server("everything", tmp_path_factory.mktemp("server")) as server:
        yield server.url


@pytest.fixture(scope="module")
def listen():
    """The gateway's address, which the provider must know before the gateway starts."""
    with ExitStack() as stack:
        yield f"{LOOPBACK}:{reserve_port(stack)}"


@pytest.fixture(scope="module")
def provider(listen, tmp_path_factory):
    application = application_at(f"http://{listen}")
    with Provider(tmp_path_factory.mktemp("provider"), host=PROVIDER_HOST, client=application) as provider:
        yield provider


@pytest.fixture
def new_person(chromium):
    """`new_person(role)` has a fresh browser. The test fails if a page breaches its content policy."""
    breaches = []
    with ExitStack() as stack:

        def new(role="engineer"):
            context = stack.enter_context(chromium.new_context(ignore_https_errors=True))
            context.set_default_timeout(LONG_TIMEOUT * 1000)
            page = context.new_page()
            page.on("console", lambda said: "Content Security" in said.text and breaches.append(said.text))
            return Person(page, role)

        yield new
    assert breaches == []


@pytest.fixture
def person(new_person):
    return new_person()


@pytest.fixture
def signed_in(clients, tmp_path_factory):
    """`signed_in(name, url, person, visit)` is that client, given only the URL, once it has connected."""
    with ExitStack() as stack:

        def connect(name, url, person, visit=None):
            if name == "mcp-remote":
                environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home"))}
                client = stack.enter_context(Remote(url, environment))
                work = client.initialize
            else:
                client = clients(name)
                work = partial(stack.enter_context, client.connected(url, signs_in=True))
            person.attend(client, work, visit or person.sign_in)
            return client

        yield connect
