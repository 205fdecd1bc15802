"""Each SDK validates a result against its tool's `outputSchema`, and still accepts an edited one."""

import json
from contextlib import ExitStack

import pytest

from harness.clients import ClientError
from harness.gateway import ALLOW_ALL, open_server
from harness.servers import TYPED_SERVERS, Server

FIRST = {"id": 101, "tier": "gold", "ssn": "000-00-0001", "email": "one@example.com"}
SECOND = {"id": 102, "tier": "basic", "ssn": "000-00-0002", "email": "two@example.com"}
NOT_EXEMPT = {"not": {"caller.roles": {"contains": "exempt", "default": []}}}

# Each edit breaks the server's own schema: its `required`, types, `enum`, `minItems` or patterns.
EDITED_ROWS = {
    "remove": [{key: row[key] for key in ("id", "tier", "email")} for row in (FIRST, SECOND)],
    "mask": [FIRST | {"id": "***", "tier": "g***"}, SECOND | {"id": "***", "tier": "b****"}],
    "max_items": [FIRST],
    "keep": [SECOND],
    "redact": [row | {"email": "[REDACTED:email]"} for row in (FIRST, SECOND)],
}


def entry(action, tool, rows):
    """An entry of `results` for the tool whose list is at the path `rows`."""
    operands = {
        "remove": ["result..ssn"],
        "mask": [f"{rows}[*].id", f"{rows}[*].tier"],
        "max_items": {rows: 1},
        "keep": {rows: {"item.tier": {"eq": "basic"}}},
        "redact": ["email"],
    }
    return {"name": tool, "tools": [tool], "when": NOT_EXEMPT, action: operands[action]}


@pytest.fixture(scope="module")
def gateway(start_gateway, tmp_path_factory):
    """It serves each server once for each action, as `SERVER-ACTION`."""
    folder = tmp_path_factory.mktemp("typed")
    with ExitStack() as stack:
        running = [stack.enter_context(Server(name, folder)) for name in TYPED_SERVERS]
        servers = {}
        for name, server in zip(TYPED_SERVERS, running, strict=True):
            for action in EDITED_ROWS:
                results = [entry(action, "page", "result.rows"), entry(action, "customers", "result")]
                policy = {"rules": [ALLOW_ALL], "results": results}
                servers[f"{name}-{action}"] = open_server(server.url) | {"policy": policy}
        yield start_gateway({"servers": servers})


def json_blocks(result):
    """The blocks of text but the last one of `max_items`, which is a sentence."""
    return [json.loads(block["text"]) for block in result["content"] if block["text"].startswith("{")]


@pytest.mark.parametrize("action", EDITED_ROWS)
@pytest.mark.parametrize("server", TYPED_SERVERS)
def test_a_client_accepts_an_edited_result(client, server, action, gateway):
    name, rows = f"{server}-{action}", EDITED_ROWS[action]
    with client.connected(gateway.url(name), gateway.token(name)):
        tools = client.do("list", kind="tools")
        assert all("outputSchema" in tool for tool in tools)
        page = client.call("page")
        assert page["structuredContent"] == {"rows": rows}
        assert json_blocks(page) == [{"rows": rows}]
        if server.startswith("typed-python"):
            customers = client.call("customers")
            assert customers["structuredContent"] == {"result": rows}
            # No one block is the list, so an edit of the list puts the whole result in their place.
            edits_the_list = action in ("max_items", "keep")
            assert json_blocks(customers) == ([{"result": rows}] if edits_the_list else rows)


@pytest.mark.parametrize("action", EDITED_ROWS)
@pytest.mark.parametrize("server", TYPED_SERVERS)
def test_the_same_result_fails_against_the_servers_own_schema(client, server, action, gateway):
    """This is why the gateway edits the schema, and shows that the test above can fail."""
    name = f"{server}-{action}"
    with client.connected(gateway.url(name), gateway.token(name, roles=["exempt"])):
        client.do("list", kind="tools")
        assert client.call("page")["structuredContent"] == {"rows": [FIRST, SECOND]}
        client.do("use_token", token=gateway.token(name))
        with pytest.raises(ClientError, match=r"(?i)structured content"):
            client.call("page")
