"""docs/guides/kubernetes.md, against a real API server and its controllers.

No kubelet runs here. So a plain gateway, with the ConfigMap and the Secrets that the guide has made,
stands in for the pod `mcp-pep-0`, and `kubectl exec` runs its command beside that gateway.
"""

import base64
import json
import os
import subprocess

import pytest

from deploy.cluster import TOOLS, control_plane
from testkit.paths import BINARY, ROOT
from testkit.process import Process

DEMO = BINARY.with_name("upstream-demo")
ISSUER = "http://127.0.0.1:9000"
PASSWORD = "synthetic-password"
KUBECTL = """
if [ "$1" = exec ]; then
    {kubectl} get pod "$2" >/dev/null
    shift 3
    . {pod}/env
    MCP_PEP_CONFIG={pod}/gateway.yaml exec "$@"
fi
exec {kubectl} "$@"
"""


@pytest.fixture
def pod(guide, tmp_path):
    """Gives the reader what the guide says that they need. Returns the folder of the pod's files."""
    subprocess.run([ROOT / "tests/deploy/install"], check=True)
    cluster, pod = tmp_path / "cluster", tmp_path / "pod"
    cluster.mkdir()
    pod.mkdir()
    (guide.home / "mcp-pep").symlink_to(ROOT)
    guide.program("helm", f'exec {TOOLS}/helm "$@"')
    guide.program("kubectl", KUBECTL.format(kubectl=TOOLS / "kubectl", pod=pod))
    guide.substitute("https://login.example.com", ISSUER)
    guide.substitute("rediss://", "redis://")
    guide.substitute("redis.example.com", "127.0.0.1")
    guide.substitute("finance.finance.svc", "127.0.0.1")

    store = ["--bind", "127.0.0.1", "--dir", tmp_path, "--appendonly", "yes", "--requirepass", PASSWORD]
    trust = ["--issuer=https://mcp.example.com", "--jwks-url=http://127.0.0.1:8080/.well-known/jwks.json"]
    with (
        control_plane(cluster) as kubeconfig,
        Process([TOOLS / "valkey-server", *store], tmp_path / "valkey.log"),
        Process([DEMO, "issuer", "--listen=127.0.0.1:9000"], tmp_path / "issuer.log"),
        Process([DEMO, "finance", "--listen=127.0.0.1:8000", *trust], tmp_path / "finance.log"),
    ):
        guide.sh(f"""
            export KUBECONFIG={kubeconfig}
            REDIS_PASSWORD={PASSWORD} CLIENT_SECRET=synthetic-secret
            kubectl create namespace finance
            openssl req -x509 -newkey ed25519 -nodes -subj /CN=mcp.example.com -keyout tls.key -out tls.crt
        """)
        yield pod


def get(guide, *what):
    return json.loads(guide.sh(f"kubectl get {' '.join(what)} --output json"))


def secret(guide, name):
    return {key: base64.b64decode(text).decode() for key, text in get(guide, "secret", name)["data"].items()}


def start_gateway(guide, pod):
    for name, text in (get(guide, "configmap", "mcp-pep")["data"] | secret(guide, "mcp-pep-keys")).items():
        text = text.replace("/etc/mcp-pep-keys", str(pod)).replace("/var/lib/mcp-pep", str(pod / "state"))
        (pod / name).write_text(text.replace("0.0.0.0", "127.0.0.1"))
    env = secret(guide, "mcp-pep-env")
    (pod / "env").write_text("".join(f"export {name}={value}\n" for name, value in env.items()))
    return Process([BINARY, "run", "--config", pod / "gateway.yaml"], pod / "gateway.log", os.environ | env)


def test_the_guide(guide, pod):
    def policy():
        return get(guide, "configmap", "mcp-pep")["data"]["finance.yaml"]

    def pod_template():
        return get(guide, "statefulset", "mcp-pep")["spec"]["template"]

    guide.run_through("kubectl get pods")
    with start_gateway(guide, pod) as gateway:
        gateway.wait_for_event("listening")
        guide.run_through("audit verify")
    guide.sh("promtool check config prometheus.yml")

    first_template = pod_template()
    guide.run_through("effect: alow")
    guide.run_through("bash deploy.sh")
    assert "list_invoices" in policy() and "alow" not in policy()
    assert pod_template() == first_template
    guide.run_through("helm rollback")
    assert "list_invoices" not in policy()

    guide.run_through("rollout restart")
    assert len(json.loads(secret(guide, "mcp-pep-keys")["keys.json"])["signing"]) == 2
    assert pod_template() != first_template
    guide.run()
