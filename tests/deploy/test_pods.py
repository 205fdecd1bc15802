"""Kubernetes makes the pods of the chart and of the sidecar, and the image serves calls in them."""

import base64
import json
import os
import signal
from dataclasses import replace
from urllib.parse import urlencode

import pytest

from pods import Pod
from support import DEPLOY, UPSTREAM_DEMO, CommandFailed, replaced, run
from testkit.client import bearer
from testkit.fetch import fetch, fetch_json
from testkit.messages import tool_call
from testkit.paths import BINARY
from testkit.process import Process
from testkit.waiting import eventually

PUBLIC_URL = "https://mcp.example.com"
KEY_SET = "http://127.0.0.1:8080/.well-known/jwks.json"
EMPTY_POLICY = r"--set=files.finance\.yaml=rules: []"


@pytest.fixture
def helm(kubectl, cluster_env, tmp_path):
    """Installs or upgrades the release `live` from the packaged chart."""
    run("helm", "package", DEPLOY / "helm/mcp-pep", "--destination", tmp_path)
    (chart,) = tmp_path.glob("*.tgz")

    def helm(*options):
        run("helm", "upgrade", "--install", "live", chart, *options, env=cluster_env)

    run(BINARY, "keys", "init", "--out", tmp_path / "keys.json")
    kubectl("create", "secret", "generic", "mcp-pep-keys", f"--from-file={tmp_path}/keys.json")
    kubectl("create", "secret", "generic", "mcp-pep-env", "--from-literal=REDIS_PASSWORD=synthetic")
    yield helm
    run("helm", "uninstall", "live", env=cluster_env)
    kubectl("delete", "secret", "mcp-pep-keys", "mcp-pep-env")
    kubectl("delete", "pod", "--selector=app.kubernetes.io/instance=live", "--ignore-not-found")


def list_payments(issuer, public_url, path):
    secret = base64.b64encode(b"payments-agent:payments-agent-demo-secret").decode()
    form = urlencode({"grant_type": "client_credentials", "resource": public_url + path}).encode()
    token = fetch_json(f"{issuer}/token", form, {"Authorization": f"Basic {secret}"})["access_token"]
    request = tool_call("list_payments", {})
    return fetch(f"http://127.0.0.1:8080{path}", request.body, {**bearer(token), **request.headers})[1]


def test_the_charts_pod_serves_follows_its_volumes_and_stops(helm, kubectl, image, issuer, tmp_path):
    example = (
        f"--values={DEPLOY}/helm/example-values.yaml",
        f"--set=config.issuers[0].issuer={issuer}",
        "--set=config.store=redis://:${REDIS_PASSWORD}@127.0.0.1:6379",
        "--set=config.servers.finance.url=http://127.0.0.1:8002/mcp",
    )
    helm(*example)
    eventually(lambda: kubectl("get", "pod", "live-1", "--ignore-not-found"), "the second replica")
    pod = Pod(kubectl, "live-0", tmp_path)
    container = pod.container("gateway", image)
    store = ["valkey-server", "--bind", "127.0.0.1", "--dir", tmp_path, "--appendonly", "yes"]
    trust = [f"--issuer={PUBLIC_URL}", f"--jwks-url={KEY_SET}"]

    def call():
        return list_payments(issuer, PUBLIC_URL, "/finance/mcp")

    with (
        Process([*store, "--requirepass", "synthetic"], tmp_path / "valkey.log"),
        Process([UPSTREAM_DEMO, "finance", "--listen=127.0.0.1:8002", *trust], tmp_path / "finance.log"),
        container.start(tmp_path / "gateway.log") as gateway,
    ):
        gateway.wait_for("it passed its probes", lambda: pod.passes_probes("gateway"))
        assert '"payments"' in call()
        assert "tool list_payments" in container.run("mcp-pep", "audit", "report")

        helm(*example, EMPTY_POLICY)
        run(BINARY, "keys", "rotate", "--file", tmp_path / "keys.json")
        secret = ("secret", "generic", "mcp-pep-keys", f"--from-file={tmp_path}/keys.json")
        kubectl("replace", "--filename=-", stdin=kubectl("create", *secret, "--dry-run=client", "-o=json"))
        pod.sync_volumes()
        gateway.wait_for("it followed the ConfigMap", lambda: "policy_denied" in call())
        gateway.wait_for("it followed the Secret", lambda: len(fetch_json(KEY_SET)["keys"]) == 2)

        os.killpg(gateway.child.pid, signal.SIGTERM)
        gateway.wait_for("it stopped cleanly", gateway.has_succeeded)
    assert ": ok" in container.run("mcp-pep", "audit", "verify")


def test_a_stdio_server_runs_in_the_charts_pod_and_cannot_read_the_keys(
    helm, kubectl, image, demo_image, issuer, tmp_path
):
    script = "(: </etc/mcp-pep-keys/keys.json) 2>/tmp/error; exec /opt/upstream-demo finance --stdio"
    policy = {"rules": [{"name": "see", "effect": "allow", "tools": ["list_payments"]}]}
    server = {"command": ["/bin/sh", "-c", script], "policy": policy}
    config = {"public_url": PUBLIC_URL, "issuers": [{"issuer": issuer}], "servers": {"finance": server}}
    (tmp_path / "values.json").write_text(json.dumps({"keysSecret": "mcp-pep-keys", "config": config}))
    helm(f"--values={tmp_path}/values.json")
    pod = Pod(kubectl, "live-0", tmp_path)
    container = pod.container("gateway", image)
    container = replace(container, mounts=[*container.mounts, f"{demo_image.root}/usr/local/bin:/opt:ro"])

    with container.start(tmp_path / "gateway.log") as gateway:
        gateway.wait_for("it passed its probes", lambda: pod.passes_probes("gateway"))
        assert '"payments"' in list_payments(issuer, PUBLIC_URL, "/finance/mcp")
    assert "Permission denied" in (tmp_path / "gateway-tmp/error").read_text()


def test_the_sidecars_pod_serves(kubectl, image, demo_image, issuer, tmp_path):
    manifest = replaced((DEPLOY / "sidecar.yaml").read_text(), {"https://login.example.com": issuer})
    kubectl("apply", "--filename=-", stdin=manifest)
    pod = Pod(kubectl, "finance-0", tmp_path)
    with (
        pod.container("server", demo_image).start(tmp_path / "s.log", pod.container_spec("server")["args"]),
        pod.container("gateway", image).start(tmp_path / "gateway.log") as gateway,
    ):
        gateway.wait_for("it passed its probes", lambda: pod.passes_probes("gateway"))
        eventually(lambda: fetch("http://127.0.0.1:8002/mcp")[0] == 401, "the server")
        assert '"payments"' in list_payments(issuer, "https://finance.example.com", "/mcp")
    kubectl("delete", "--filename=-", stdin=manifest)


def test_the_namespace_does_refuse_a_pod_that_is_not_restricted(kubectl):
    eventually(lambda: kubectl("get", "serviceaccount", "default", "--ignore-not-found"), "the account")
    with pytest.raises(CommandFailed, match='violates PodSecurity "restricted'):
        kubectl("run", "plain", "--image=plain")
