"""docs/guides/one-url.md, with oidc-provider as the company's provider and as the hosted service's.

The official TypeScript client stands in for Claude Code, and Chromium is each person's browser.
"""

import json
import shlex
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from harness.clients import Client, ClientError, text_of
from harness.programs import python
from harness.sign_in import APPLICATION, PROVIDER_HOST, Provider, application_at
from runner.browser import open_browser, person_in
from testkit.ports import reserve_port
from testkit.process import Process

GATEWAY_URL = "http://127.0.0.1:8080"
NOTES_HOST = "127.0.0.4"


@pytest.fixture
def provider(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    with Provider(folder, host=PROVIDER_HOST, client=application_at(GATEWAY_URL)) as provider:
        yield provider.url


@pytest.fixture
def notes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notes")
    with ExitStack() as stack:
        issuer = stack.enter_context(Provider(folder, host=NOTES_HOST))
        port = reserve_port(stack, NOTES_HOST)
        command = [*python("mcp2", "servers/notes.py"), NOTES_HOST, str(port), issuer.url]
        server = stack.enter_context(Process(command, folder / "notes.log"))
        server.wait_for("it listened", lambda: "Uvicorn running" in server.output())
        yield f"http://{NOTES_HOST}:{port}/mcp"


@pytest.fixture
def sign_in(tmp_path_factory):
    """`sign_in(name, url)` is a person, and their client once it has connected with only that URL."""
    with ExitStack() as stack:
        browser = stack.enter_context(open_browser())

        def connect(name, url):
            person = person_in(browser, name)
            client = stack.enter_context(Client("typescript2", tmp_path_factory.mktemp("client")))
            person.attend(client, lambda: client.do("connect", url=url, signs_in=True), person.sign_in)
            return person, client

        yield connect


def tool_names(client):
    return {tool["name"] for tool in client.do("list", kind="tools")}


def servers_seen_by(client):
    return {name.partition("__")[0] for name in tool_names(client)}


def connect_notes(person, link):
    person.page.goto(link)
    person.press("Connect")
    person.log_in(person.account_at_notes)
    expect(person.page.get_by_role("status")).to_contain_text("notes is connected")


def test_the_guide(guide, provider, notes, sign_in):
    guide.substitute("https://login.example.com", provider)
    guide.substitute("https://notes.example.com/mcp", notes)
    guide.substitute("'PASTE THE SECRET HERE'", shlex.quote(APPLICATION["client_secret"]))

    guide.run_through('"mcpServers"')
    url = json.loads((guide.home / "company/project/.mcp.json").read_text())["mcpServers"]["all"]["url"]
    engineer, engineers_client = sign_in("engineer-1", url)
    assert servers_seen_by(engineers_client) == {"handbook", "runbooks"}
    assert "25 days" in text_of(engineers_client.call("handbook__read_text_file", path="leave.txt"))
    assert "queue" in text_of(engineers_client.call("runbooks__read_text_file", path="outage.txt"))

    staff, staffs_client = sign_in("staff-1", url)
    assert servers_seen_by(staffs_client) == {"handbook"}
    with pytest.raises(ClientError, match="policy_denied"):
        staffs_client.call("runbooks__read_text_file", path="outage.txt")

    guide.run_through("kill -HUP")
    assert "notes__connect_to_notes" in tool_names(engineers_client)
    with pytest.raises(ClientError, match="connect_required") as raised:
        engineers_client.call("notes__connect_to_notes")
    connect_notes(engineer, raised.value.data["connect_url"])
    assert text_of(engineers_client.call("notes__whoami")) == engineer.account_at_notes

    guide.run_through("MCP_PEP_UPSTREAM_USER")
    assert text_of(engineers_client.call("notes__whoami")) == engineer.account_at_notes
    # Another person's call gets a link of their own, and then runs under their own account.
    answer = staff.attend(
        staffs_client, lambda: staffs_client.call("notes__whoami"), lambda link: connect_notes(staff, link)
    )
    assert text_of(answer) == staff.account_at_notes
    engineer.page.goto(f"{GATEWAY_URL}/console/connections")
    expect(engineer.page.get_by_role("button", name="Disconnect")).to_be_visible()

    guide.run()
