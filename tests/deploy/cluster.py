"""A Kubernetes control plane on loopback. It has no nodes, so it admits and creates pods, and runs none.

The test of the guide imports this module too, so it uses nothing else from this folder.
"""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from testkit.ports import free_ports
from testkit.process import Process

TOOLS = Path(__file__).with_name("installed") / "bin"
CONTROLLERS = (
    "garbage-collector-controller",
    "persistentvolumeclaim-protection-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "statefulset-controller",
)
POLL_INTERVAL = 0.2


@contextmanager
def control_plane(folder: Path) -> Iterator[Path]:
    """Yields an administrator's kubeconfig."""
    port, *etcd_ports = free_ports(3)
    client, peer = (f"http://127.0.0.1:{each}" for each in etcd_ports)
    key, tokens = folder / "accounts.pem", folder / "tokens.csv"
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], capture_output=True, check=True)
    tokens.write_text("test,test,test,system:masters\n")
    config = _write_kubeconfig(folder, port)
    etcd = [
        TOOLS / "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
    ]
    server = [
        TOOLS / "kube-apiserver",
        f"--etcd-servers={client}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        f"--token-auth-file={tokens}",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]
    controllers = [
        TOOLS / "kube-controller-manager",
        f"--kubeconfig={config}",
        f"--controllers={','.join(CONTROLLERS)}",
        f"--flex-volume-plugin-dir={folder}/plugins",
        "--leader-elect=false",
        "--secure-port=0",
    ]

    def answers(*arguments: str) -> bool:
        command = [TOOLS / "kubectl", f"--kubeconfig={config}", f"--cache-dir={folder}/cache", *arguments]
        return subprocess.run(command, capture_output=True).returncode == 0

    with Process(etcd, folder / "etcd.log"), Process(server, folder / "apiserver.log") as api:
        api.wait_for("it was ready", lambda: answers("get", "--raw=/readyz"), interval=POLL_INTERVAL)
        with Process(controllers, folder / "controllers.log") as manager:
            account = ("get", "serviceaccount", "default")
            manager.wait_for("it made a service account", lambda: answers(*account), interval=POLL_INTERVAL)
            yield config


def _write_kubeconfig(folder: Path, port: int) -> Path:
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    settings = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    config = folder / "kubeconfig"
    config.write_text(json.dumps(settings))
    config.chmod(0o600)
    return config
