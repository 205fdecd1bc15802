import os
import shutil
from pathlib import Path

import pytest

from cluster import control_plane
from images import Builder
from support import UPSTREAM_DEMO, VERSION, run
from testkit.fetch import fetch
from testkit.paths import BINARY, ROOT
from testkit.process import Process

NAMESPACES = ("gateway", "finance", "search")


@pytest.fixture(scope="session")
def cluster_env(tmp_path_factory):
    """The variables that point kubectl and Helm at a control plane of their own."""
    folder = tmp_path_factory.mktemp("cluster")
    with control_plane(folder) as config:
        yield {"KUBECONFIG": str(config), "HOME": str(folder)}


@pytest.fixture(scope="session")
def kubectl(cluster_env):
    def kubectl(*arguments, stdin=""):
        return run("kubectl", *arguments, stdin=stdin, env=cluster_env)

    # `enforce` judges only pods, and `warn` also the objects that make them.
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    for namespace in NAMESPACES:
        kubectl("create", "namespace", namespace)
        kubectl("label", "namespace", namespace, *levels)
    kubectl("config", "set-context", "test", "--namespace=gateway")
    return kubectl


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    """The archive of the binary under test."""
    out = tmp_path_factory.mktemp("dist")
    return Path(run(ROOT / "release/archive", "--binary", BINARY, "--out", out, VERSION).strip())


@pytest.fixture(scope="session")
def unpacked(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    run("tar", "--extract", "--file", archive, "--directory", folder)
    return folder / f"mcp-pep-{VERSION}-{os.uname().machine}-linux"


@pytest.fixture(scope="session")
def builder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    builder = Builder(folder)
    builder.add_stand_ins()
    yield builder
    # Each layer is a whole copy, and pytest would keep them.
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def image(builder, unpacked):
    """The gateway's image, as a release builds it."""
    return builder.build(f"--build-context=binaries={unpacked}")


@pytest.fixture(scope="session")
def demo_image(builder):
    return builder.build("--target=demo")


@pytest.fixture
def issuer(tmp_path):
    """The URL of the demo's token issuer."""
    url = "http://127.0.0.1:9000"
    with Process([UPSTREAM_DEMO, "issuer", "--listen=127.0.0.1:9000"], tmp_path / "issuer.log") as process:
        process.wait_for("it answered", lambda: fetch(f"{url}/jwks")[0] == 200)
        yield url
