"""The README's set-up works with no pasted token, and its approval links lead somewhere."""

import json
from pathlib import Path

import pytest

from harness.clients import CLIENTS, ClientError, text_of
from harness.first_run import mcp_pep
from testkit.paths import BINARY
from testkit.process import Process

APPROVAL_RULE = """rules:
  - { name: sums-need-a-manager, effect: require_approval, tools: [get-sum], approvers: { roles: [manager] } }
"""


@pytest.fixture(scope="module")
def url(listen, everything, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        mcp_pep("init", "--listen", listen, "--upstream", everything)
        policy = Path("server.yaml")
        policy.write_text(policy.read_text().replace("rules:\n", APPROVAL_RULE, 1))
        with Process([BINARY, "run"], folder / "gateway.log") as gateway:
            gateway.wait_for_event("listening")
            yield f"http://{listen}/server/mcp"


def choose_user(person, role=None):
    person.sees("Choose a user")
    person.page.get_by_label("User").fill(person.name)
    if role:
        person.page.get_by_label(role, exact=True).check()
    person.press("Sign in")


def choosing(person):
    def visit(link):
        person.allow(link)
        choose_user(person)

    return visit


@pytest.mark.parametrize("name", [*CLIENTS, "mcp-remote"])
def test_a_client_needs_only_the_url(url, signed_in, person, name):
    client = signed_in(name, url, person, choosing(person))
    assert text_of(client.call("echo", message="hello")) == "Echo: hello"
    records = [json.loads(line) for line in mcp_pep("audit", "search", "--json").splitlines()]
    assert person.name in {record["user"] for record in records if record.get("tool") == "echo"}


def test_an_approval_link_leads_to_the_request(url, signed_in, person, new_person):
    client = signed_in("typescript2", url, person, choosing(person))
    with pytest.raises(ClientError, match="approval_pending") as raised:
        client.call("get-sum", a=2, b=3)

    manager = new_person("manager")
    manager.page.goto(raised.value.data["approval_url"])
    manager.press("Sign in", role="link")
    choose_user(manager, "manager")
    manager.press("Approve")
    manager.sees("This call was approved")
    assert "5" in text_of(client.call("get-sum", a=2, b=3))
