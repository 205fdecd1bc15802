"""Cerbos, unmodified, as the authorizer of a real server. Its policies are in policies/."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.clients import ClientError, text_of
from harness.gateway import ALLOW_ALL, Gateway
from harness.programs import PEERS
from testkit.client import Client
from testkit.paths import BINARY
from testkit.ports import LOOPBACK, free_ports
from testkit.process import Process

DOCUMENT = "demo://resource/static/document/features.md"
CLERK = {"roles": ["clerk"], "team": "north", "documents": [DOCUMENT]}
POLICY = {
    "rules": [
        ALLOW_ALL,
        {
            "name": "entitled",
            "effect": "external_authz",
            "authorizer": "cerbos",
            "tools": ["*"],
            "resources": ["*"],
        },
    ],
    "results": [{"name": "may-see", "tools": ["echo"], "authorizer": "cerbos"}],
}

one_client = pytest.mark.parametrize("client", ["typescript1"], indirect=True)


@contextmanager
def gateway_with_cerbos(folder, upstream):
    """Yields the gateway and Cerbos's process."""
    http_port, grpc_port = free_ports(2)
    settings = {
        "server": {"httpListenAddr": f"{LOOPBACK}:{http_port}", "grpcListenAddr": f"{LOOPBACK}:{grpc_port}"},
        "storage": {"driver": "disk", "disk": {"directory": str(Path(__file__).with_name("policies"))}},
        "telemetry": {"disabled": True},
    }
    (folder / "cerbos.yaml").write_text(json.dumps(settings))
    [program] = PEERS.glob("installed/cerbos/node_modules/@cerbos/*/cerbos-*")
    authorizer = {
        "url": f"http://{LOOPBACK}:{http_port}",
        "timeout": "60s",
        "context": {"cerbos.includeMeta": True},
    }
    config = {
        "authorizers": {"cerbos": authorizer},
        "servers": {"s": {"url": upstream, "credential": "none", "policy": POLICY}},
    }
    with Process([program, "server", "--config", folder / "cerbos.yaml"], folder / "cerbos.log") as cerbos:
        cerbos.wait_for("it was healthy", lambda: is_healthy(http_port))
        with Gateway(folder, config) as gateway:
            yield gateway, cerbos


def is_healthy(port):
    try:
        return Client(port).get("/_cerbos/health")
    except ConnectionError:
        return False


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, upstreams):
    with gateway_with_cerbos(tmp_path_factory.mktemp("cerbos"), upstreams["python2"]) as (gateway, _):
        yield gateway


def connected(client, gateway, claims):
    return client.connected(gateway.url("s"), gateway.token("s", **claims))


def refusal(action, *arguments, **keywords):
    with pytest.raises(ClientError) as raised:
        action(*arguments, **keywords)
    return raised.value.data


def test_it_decides_calls_by_the_caller_and_the_arguments(client, gateway):
    with connected(client, gateway, CLERK):
        assert "north wing" in text_of(client.call("echo", message="north wing"))
        refusals = [
            refusal(client.call, "echo", message="south wing"),
            refusal(client.call, "echo", message=7),
            refusal(client.call, "get-sum", a=1, b=2),
        ]
    for claims in [CLERK | {"roles": ["guest"]}, {"team": "north"}]:
        with connected(client, gateway, claims):
            refusals.append(refusal(client.call, "echo", message="north wing"))
    assert {(data["reason"], data["rule"]) for data in refusals} == {("policy_denied", "entitled")}


def test_it_decides_results(client, gateway):
    with connected(client, gateway, CLERK):
        data = refusal(client.call, "echo", message="north, confidential")
    assert (data["reason"], data["rule"]) == ("result_denied", "may-see")


@one_client
def test_it_decides_reads_and_subscriptions(client, gateway):
    with connected(client, gateway, CLERK):
        for command in ("read", "subscribe"):
            client.do(command, uri=DOCUMENT)
            assert refusal(client.do, command, uri="demo://note/1")["rule"] == "entitled"


@one_client
def test_its_reason_is_in_the_trail(client, gateway):
    with connected(client, gateway, CLERK):
        call_id = refusal(client.call, "echo", message="south wing")["call_id"]
    show = [BINARY, "audit", "show", call_id, "--config", gateway.config_file]
    assert "only of their own team" in subprocess.check_output(show, text=True)


@one_client
def test_calls_are_refused_once_it_is_gone(client, tmp_path, upstreams):
    with (
        gateway_with_cerbos(tmp_path, upstreams["python2"]) as (gateway, cerbos),
        connected(client, gateway, CLERK),
    ):
        client.call("echo", message="north wing")
        cerbos.kill()
        data = refusal(client.call, "echo", message="north wing")
    assert (data["reason"], data["sent"]) == ("authorizer_unavailable", False)
