"""Builds deploy/Dockerfile with buildah, and runs the result.

No registry is asked. Each base image is a stand-in, made of the few programs of this machine that it needs.
"""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cluster import TOOLS
from support import DEPLOY, UPSTREAM_DEMO, copy_libraries, run
from testkit.encoding import Json
from testkit.paths import BINARY
from testkit.process import Process

DOCKERFILE = DEPLOY / "Dockerfile"
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
# This is what a container runtime sets where an image does not.
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# A release build takes many minutes, so the stand-in for cargo hands over the binaries under test.
CARGO = "#!/bin/sh\ninstall -D -t target/release /prebuilt/mcp-pep /prebuilt/upstream-demo\n"


@dataclass
class Container:
    """An image with its mounts, each `SOURCE:TARGET:ro` or `:rw`."""

    root: Path
    config: Json
    mounts: Sequence[str] = ()
    env: Mapping[str, str] | None = None

    def start(self, log: Path, arguments: Sequence[str] = ()) -> Process:
        command = [*self.config["Entrypoint"], *(arguments or self.config["Cmd"])]
        return Process(self._enter(command), log, own_group=True)

    def run(self, *command: str) -> str:
        """Runs any of the image's programs, as `docker exec` would."""
        return run(*self._enter(command))

    def _enter(self, command: Sequence[str]) -> list[str | Path]:
        variables = [f"PATH={DEFAULT_PATH}", *self.config.get("Env", [])]
        variables += [f"{name}={value}" for name, value in (self.env or {}).items()]
        namespaces = ["unshare", "--mount", "--pid", "--kill-child"]
        enter = [Path(__file__).with_name("enter_image"), self.root, self.config["User"], *self.mounts]
        return ["env", "-i", *variables, *namespaces, *enter, "--", *command]


class Builder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._policy = folder / "policy.json"
        self._policy.write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))

    def add_stand_ins(self) -> None:
        roots = {name: self._folder / name for name in ("debian", "rust", "buildpack-deps")}
        _copy_programs(roots["debian"], "sh", "install")
        # A debug build is linked dynamically.
        for program in (BINARY, UPSTREAM_DEMO):
            copy_libraries(program, roots["debian"])
        _copy_programs(roots["rust"], "sh", "install", "strip")
        (roots["rust"] / "bin/cargo").write_text(CARGO)
        (roots["rust"] / "bin/cargo").chmod(0o755)
        run("install", "-D", "-t", roots["rust"] / "prebuilt", BINARY, UPSTREAM_DEMO)
        run("install", "-D", "-m", "644", f"/{CERTIFICATES}", roots["buildpack-deps"] / CERTIFICATES)
        for image, name in set(re.findall(r"(docker\.io/library/([\w-]+):\S+)", DOCKERFILE.read_text())):
            self.add_image(image, roots[name])

    def add_image(self, image: str, root: Path) -> None:
        container = self._buildah("from", "scratch")
        self._buildah("add", container, root, "/")
        self._buildah("config", f"--env=PATH={DEFAULT_PATH}", container)
        self._buildah("commit", "--rm", container, image)

    def build(self, *options: str) -> Container:
        # Chroot isolation runs each RUN without a container runtime.
        options += ("--pull=never", "--isolation=chroot", "--quiet", f"--file={DOCKERFILE}")
        # By default buildah raises these limits, which not every machine permits. The build needs far less.
        options += ("--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")
        image = self._buildah("build", *options, ".").splitlines()[-1]
        config = json.loads(self._buildah("inspect", "--type=image", image))["OCIv1"]["config"]
        root = self._buildah("mount", self._buildah("from", "--pull=never", image))
        return Container(Path(root), config)

    def _buildah(self, command: str, *arguments: str | Path) -> str:
        storage = (f"--root={self._folder}/storage", f"--runroot={self._folder}/run", "--storage-driver=vfs")
        policy = [f"--signature-policy={self._policy}"] if command in ("from", "commit", "build") else []
        # The cache mounts of a RUN are kept in TMPDIR. Buildah looks for its network helper even if unused.
        env = {"TMPDIR": str(self._folder), "CONTAINERS_HELPER_BINARY_DIR": str(TOOLS.parent / "lib/podman")}
        return run("buildah", *storage, command, *policy, *arguments, env=env).strip()


def _copy_programs(root: Path, *names: str) -> None:
    (root / "bin").mkdir(parents=True)
    for name in names:
        program = Path(shutil.which(name, path=DEFAULT_PATH))
        shutil.copy(program, root / "bin" / name)
        copy_libraries(program, root)
