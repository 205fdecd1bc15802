import json

import pytest

from support import CommandFailed, run
from testkit.ports import free_ports
from testkit.process import Process
from testkit.waiting import eventually


@pytest.fixture(scope="session")
def kubectl(tmp_path_factory):
    """Talks to an API server of its own. It has no nodes, so it judges manifests and runs nothing."""
    folder = tmp_path_factory.mktemp("cluster")
    port, *etcd_ports = free_ports(3)
    client, peer = (f"http://127.0.0.1:{each}" for each in etcd_ports)
    key, tokens, config = folder / "accounts.pem", folder / "tokens.csv", folder / "kubeconfig"
    run("openssl", "genrsa", "-out", key, "2048")
    tokens.write_text("test,test,test,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": f"{folder}/apiserver.crt"}
    settings = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    config.write_text(json.dumps(settings))
    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
    ]
    server = [
        "kube-apiserver",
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

    def kubectl(*arguments, stdin=""):
        return run(
            "kubectl", f"--kubeconfig={config}", f"--cache-dir={folder}/cache", *arguments, stdin=stdin
        )

    def is_ready():
        try:
            return kubectl("get", "--raw=/readyz")
        except CommandFailed:
            return None

    with Process(etcd, folder / "etcd.log"), Process(server, folder / "apiserver.log"):
        eventually(is_ready, f"the API server: see {folder}")
        for namespace in ("gateway", "finance"):
            kubectl("create", "namespace", namespace)
            kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/warn=restricted")
        kubectl("config", "set-context", "test", "--namespace=gateway")
        yield kubectl
