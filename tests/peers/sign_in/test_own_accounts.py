"""People reach an OAuth-protected server as themselves. It has an authorization server of its own."""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from harness.clients import CLIENTS, ClientError, text_of
from harness.gateway import open_server
from harness.programs import python
from harness.sign_in import Provider, sign_in_settings
from testkit.paths import BINARY
from testkit.ports import reserve_port
from testkit.process import Process

NOTES_HOST = "127.0.0.4"
URL_ELICITATION_REQUIRED = -32042
# These speak 2026-07-28, and the others 2025-11-25.
STATELESS_CLIENTS = ("python2", "typescript2")
# The seconds for which a gateway may go on using a credential that it has read.
DISCONNECT_DELAY = 2
PINS_FILE = "notes.lock.json"


@pytest.fixture(scope="module")
def notes_provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider"), host=NOTES_HOST) as provider:
        yield provider


@pytest.fixture(scope="module")
def notes(notes_provider, tmp_path_factory):
    with ExitStack() as stack:
        port = reserve_port(stack, NOTES_HOST)
        command = [*python("mcp2", "servers/notes.py"), NOTES_HOST, str(port), notes_provider.url]
        server = stack.enter_context(Process(command, tmp_path_factory.mktemp("notes") / "notes.log"))
        server.wait_for("it listened", lambda: "Uvicorn running" in server.output())
        yield f"http://{NOTES_HOST}:{port}/mcp"


@pytest.fixture(scope="module")
def gateway(start_gateway, listen, provider, everything, notes):
    config = {
        "listen": listen,
        "issuers": [{"issuer": provider.url}],
        "sign_in": sign_in_settings(),
        "servers": {
            "tools": open_server(everything),
            "notes": open_server(notes) | {"credential": "user_oauth"},
        },
        "endpoints": {"all": {"servers": ["tools", "notes"], "list_timeout": "30s"}},
    }
    return start_gateway(config)


def connect_notes(person):
    person.sees("Connect notes")
    person.press("Connect")
    person.log_in(person.account_at_notes)


def connecting(person):
    def visit(url):
        person.sign_in(url)
        person.press("Connect", role="link")
        connect_notes(person)

    return visit


def skipping(person):
    def visit(url):
        person.sign_in(url)
        person.press("Skip for now", role="link")

    return visit


def follow(person, link):
    person.page.goto(link)
    connect_notes(person)
    expect(person.page.get_by_role("status")).to_contain_text("notes is connected")


def tool_names(client):
    return {tool["name"] for tool in client.do("list", kind="tools")}


@pytest.mark.parametrize("names", [("python1", "typescript2"), ("python2", "mcp-remote")], ids="+".join)
def test_two_people_connect_while_they_sign_in(gateway, signed_in, new_person, names):
    people = [new_person(), new_person()]
    clients = [
        signed_in(name, gateway.url("notes"), person, connecting(person))
        for name, person in zip(names, people, strict=True)
    ]
    for client, person in zip(clients, people, strict=True):
        assert text_of(client.call("whoami")) == person.account_at_notes


def test_two_people_connect_by_their_own_links_while_an_endpoint_serves(gateway, signed_in, new_person):
    people = [new_person(), new_person()]
    clients, links = [], []
    for name, person in zip(["typescript1", "python2"], people, strict=True):
        client = signed_in(name, gateway.url("all"), person, skipping(person))
        assert {"tools__echo", "notes__connect_to_notes"} <= tool_names(client)
        with pytest.raises(ClientError, match="connect_required") as raised:
            client.call("notes__connect_to_notes")
        assert raised.value.data["connect_url"] in raised.value.text
        assert text_of(client.call("tools__echo", message="meanwhile")) == "Echo: meanwhile"
        clients.append(client)
        links.append(raised.value.data["connect_url"])

    people[1].page.goto(links[0])
    expect(people[1].page.get_by_role("main")).to_contain_text("made for another user")

    for client, person, link in zip(clients, people, links, strict=True):
        follow(person, link)
        assert {name for name in tool_names(client) if name.startswith("notes__")} == {"notes__whoami"}
    for client, person in zip(clients, people, strict=True):
        assert text_of(client.call("notes__whoami")) == person.account_at_notes


def test_a_handshake_with_the_server_itself_brings_the_link(gateway, signed_in, person):
    with pytest.raises(ClientError, match="connect_required") as raised:
        signed_in("typescript1", gateway.url("notes"), person, skipping(person))
    follow(person, raised.value.data["connect_url"])
    client = signed_in("typescript1", gateway.url("notes"), person, person.allow)
    assert text_of(client.call("whoami")) == person.account_at_notes


def call_and_connect(client, person, tool):
    """Makes a call, and follows the link in the elicitation that it brings."""
    if client.name in STATELESS_CLIENTS:
        # The call waits for the person, and the SDK repeats it by itself.
        return person.attend(client, lambda: client.call(tool), lambda link: follow(person, link))
    with pytest.raises(ClientError) as raised:
        client.call(tool)
    assert raised.value.code == URL_ELICITATION_REQUIRED
    [elicitation] = raised.value.data["elicitations"]
    follow(person, elicitation["url"])
    return client.call(tool)


@pytest.mark.parametrize("name", STATELESS_CLIENTS)
def test_a_person_who_disconnected_is_asked_by_elicitation(gateway, signed_in, person, name):
    client = signed_in(name, gateway.url("notes"), person, connecting(person))
    person.page.goto(f"{gateway.public_url}/console")
    person.press("Connections", role="link")
    person.press("Disconnect")
    expect(person.page.get_by_text("Not connected")).to_be_visible()
    time.sleep(DISCONNECT_DELAY)

    person.page.context.clear_cookies(domain=NOTES_HOST)
    person.account_at_notes += "-second"
    assert text_of(call_and_connect(client, person, "whoami")) == person.account_at_notes


def pin_notes(gateway, person):
    """A gateway cannot load a file that names pins before they exist, so this works on a copy."""
    config = json.loads(gateway.config_file.read_text())
    config["servers"]["notes"]["pins"] = PINS_FILE
    copy = gateway.folder / "pinning.yaml"
    copy.write_text(json.dumps(config))
    command = [BINARY, "pin", "--yes", "--config", copy]
    subprocess.run(command, env={"MCP_PEP_UPSTREAM_USER": person.name}, check=True)


def test_the_first_call_of_a_pinned_tool_asks_by_elicitation(gateway, signed_in, new_person):
    operator = new_person()
    signed_in("mcp-remote", gateway.url("notes"), operator, connecting(operator))
    pin_notes(gateway, operator)

    with gateway.changed({"servers": {"notes": {"pins": PINS_FILE}}}):
        for name in CLIENTS:
            person = new_person()
            client = signed_in(name, gateway.url("all"), person, skipping(person))
            assert {"tools__echo", "notes__whoami"} <= tool_names(client)
            assert text_of(call_and_connect(client, person, "notes__whoami")) == person.account_at_notes
