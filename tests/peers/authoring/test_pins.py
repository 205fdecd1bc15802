"""Real clients of both eras see all of a pinned server, and nothing is taken for a change."""

import json
import subprocess

import pytest

from harness.clients import text_of
from harness.gateway import open_server
from harness.programs import PEERS
from harness.servers import SERVERS
from testkit.client import bearer
from testkit.fetch import open_url
from testkit.messages import POST_HEADERS, SESSION_HEADER, initialize_params, message
from testkit.paths import BINARY

STDIO = {
    "command": [str(PEERS / "node_modules/.bin/mcp-server-everything")],
    "env": {"PATH": "${PATH}"},
    # The gateway's own look must not need the only place.
    "processes": {"max": 1},
}
KINDS = ["tools", "prompts", "resourceTemplates"]


@pytest.fixture(scope="module")
def gateway(start_gateway, upstreams):
    """Each server is there twice: with pins, and as `NAME-open` without."""
    servers = {name: open_server(url) for name, url in upstreams.items()}
    servers["stdio"] = STDIO | {"policy": servers["everything"]["policy"]}
    gateway = start_gateway({"servers": {f"{name}-open": server for name, server in servers.items()}})
    pinned = {name: server | {"pins": f"{name}.lock.json"} for name, server in servers.items()}
    to_pin = gateway.folder / "to-pin.yaml"
    to_pin.write_text(json.dumps(gateway.config | {"servers": pinned}))
    subprocess.run([BINARY, "pin", "--yes", "--config", to_pin], stdout=subprocess.DEVNULL, check=True)
    gateway.reload(gateway.config | {"servers": gateway.config["servers"] | pinned})
    return gateway


def assert_nothing_changed(gateway):
    assert "not as pinned" not in gateway.process.output()
    with open_url(f"{gateway.admin_url}/metrics") as answer:
        assert "mcp_pep_changed_definitions_total{" not in answer.read().decode()


def lists_and_a_call(client, gateway, server):
    with client.connected(gateway.url(server), gateway.token(server)) as version:
        assert text_of(client.call("echo", message="hello")) == "Echo: hello"
        return version, [client.do("list", kind=kind) for kind in KINDS]


@pytest.mark.parametrize("server", [*SERVERS, "stdio"])
def test_pins_hide_nothing_that_is_unchanged(client, gateway, server):
    version, lists = lists_and_a_call(client, gateway, server)
    assert all(lists)
    assert (version, lists) == lists_and_a_call(client, gateway, f"{server}-open")
    assert_nothing_changed(gateway)


@pytest.mark.parametrize("client", ["python2", "typescript2"], indirect=True)
def test_a_client_that_mirrors_an_argument_in_a_header(client, gateway):
    with client.connected(gateway.url("python2"), gateway.token("python2")) as version:
        assert version == "2026-07-28"
        client.do("list", kind="tools")
        assert not client.call("route", region="café").get("isError")


def test_tools_that_only_a_client_with_tasks_is_offered(gateway):
    headers = bearer(gateway.token("everything")) | POST_HEADERS

    def post(**members):
        with open_url(gateway.url("everything"), message(**members), headers) as answer:
            if session := answer.headers[SESSION_HEADER]:
                headers[SESSION_HEADER] = session
            return answer.read().decode()

    hello = initialize_params(sampling={}, tasks={"requests": {"sampling": {"createMessage": {}}}})
    post(id=1, method="initialize", params=hello)
    post(method="notifications/initialized")
    assert "trigger-sampling-request-async" in post(id=2, method="tools/list")
    assert_nothing_changed(gateway)
