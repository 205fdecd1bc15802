"""Two releases of server-filesystem, upgraded and rolled back under load. All files are synthetic."""

import json
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from harness.clients import Client, text_of
from harness.gateway import ALLOW_ALL, Gateway
from harness.programs import PEERS
from testkit.paths import BINARY
from testkit.waiting import eventually

RELEASES = {
    "old": PEERS / "node_modules/server-filesystem-previous/dist/index.js",
    "new": PEERS / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
}
TOOLS = 14
CALLS_PER_SESSION = 10
CALLS_PER_STEP = 40


class Deployment:
    """A gateway with the old release pinned. It runs whichever release a symbolic link names."""

    def __init__(self, gateway, folder):
        self.gateway = gateway
        self.is_pinning = False
        self.connecting = threading.Lock()
        self.link = folder / "installed/server.js"
        self.note = folder / "files/note.txt"
        self.link.parent.mkdir()
        self.note.parent.mkdir()
        self.note.write_text("Synthetic")
        self.install("old")
        self.server = {
            "command": self.command(self.link),
            "env": {"PATH": "${PATH}"},
            "withhold": ["roots"],
            "policy": {"rules": [ALLOW_ALL]},
            "pins": "files.lock.json",
        }
        config = gateway.config | {
            "servers": {"files": self.server},
            "endpoints": {"all": {"servers": ["files"]}},
        }
        to_pin = gateway.folder / "to-pin.yaml"
        to_pin.write_text(json.dumps(config))
        subprocess.run([BINARY, "pin", "--yes", "--config", to_pin], capture_output=True, check=True)
        gateway.reload(config)

    def command(self, script):
        return ["node", str(script), str(self.note.parent)]

    def install(self, release):
        """New processes are of this release, and those that run stay as they are."""
        draft = self.link.with_suffix(".draft")
        draft.symlink_to(RELEASES[release])
        draft.replace(self.link)

    def configure(self, release):
        """Names the release in `command`. The reload ends the other release's processes."""
        server = self.server | {"command": self.command(RELEASES[release])}
        self.gateway.reload(self.gateway.config | {"servers": {"files": server}})

    def pin(self, *arguments, status=0):
        command = [BINARY, "pin", "--config", self.gateway.config_file, *arguments]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        assert done.returncode == status, done
        return done.stdout

    def pin_and_reload(self, *arguments):
        """Open sessions go on calling, but none begins. A reload replaces a confined process that
        started after the lock file was written, and so ends its session."""
        self.is_pinning = True
        try:
            with self.connecting:
                shown = self.pin("--yes", *arguments)
                self.gateway.reload_files()
        finally:
            self.is_pinning = False
        return shown

    @contextmanager
    def connected(self, client, path):
        token = self.gateway.token(path, sub=client.name)
        with ExitStack() as stack:
            with self.connecting:
                stack.enter_context(client.connected(self.gateway.url(path), token))
            yield


@pytest.fixture
def deployment(tmp_path):
    (tmp_path / "gateway").mkdir()
    placeholder = {"command": ["node"], "policy": {"rules": [ALLOW_ALL]}}
    with Gateway(tmp_path / "gateway", {"servers": {"files": placeholder}}) as gateway:
        yield Deployment(gateway, tmp_path)


def release_of(tools):
    [release] = {"new" if "openWorldHint" in tool["annotations"] else "old" for tool in tools}
    return release


@contextmanager
def load(deployment, path, folder):
    """Real clients list and call without pause. Yields a function that waits until each has made
    some calls after a list of the given release. Any refusal or hidden tool fails the test."""
    tool = "read_text_file" if path == "files" else "files__read_text_file"
    calls = {name: Counter() for name in ("typescript1", "python1", "python2")}
    stop = threading.Event()

    def work(name):
        with Client(name, folder) as client:
            while not stop.is_set():
                with deployment.connected(client, path):
                    tools = client.do("list", kind="tools")
                    assert len(tools) == TOOLS
                    made = 0
                    while made < CALLS_PER_SESSION or deployment.is_pinning:
                        made += 1
                        assert text_of(client.call(tool, path=str(deployment.note))) == "Synthetic"
                        calls[name][release_of(tools)] += 1

    def until_served_by(release):
        targets = {name: counts[release] + CALLS_PER_STEP for name, counts in calls.items()}

        def is_served():
            for worker in workers:
                if worker.done():
                    worker.result()
            return all(calls[name][release] >= target for name, target in targets.items())

        eventually(is_served, f"calls to the {release} release")

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, name) for name in calls]
        try:
            yield until_served_by
        finally:
            stop.set()
        for worker in workers:
            worker.result()
    print(f"calls at /{path}: {calls}")


@pytest.mark.parametrize(("path", "switch"), [("files", Deployment.install), ("all", Deployment.configure)])
def test_an_upgrade_and_a_rollback_refuse_no_call(deployment, path, switch, tmp_path):
    gateway = deployment.gateway
    with load(deployment, path, tmp_path) as until_served_by:
        until_served_by("old")
        shown = deployment.pin_and_reload("--next", "--", *deployment.command(RELEASES["new"]))
        assert shown.startswith("Text that the model reads:\n\nchanged tool read_media_file\n")
        assert f"changed {TOOLS} tools: " in shown
        assert shown.count("openWorldHint") == 1

        for release in ("new", "old", "new"):
            switch(deployment, release)
            until_served_by(release)

        deployment.pin_and_reload("--promote")
        until_served_by("new")
    assert deployment.pin() == f"files: as pinned in {gateway.folder}/files.lock.json\n"
    assert gateway.metric("mcp_pep_changed_definitions_total") == 0


@pytest.mark.parametrize("client", ["typescript1"], indirect=True)
def test_after_an_unapproved_upgrade_and_a_rollback_pin_brings_the_tools_back(deployment, client):
    def listed():
        with deployment.connected(client, "files"):
            return len(client.do("list", kind="tools"))

    assert listed() == TOOLS
    for release in ("new", "old"):
        deployment.install(release)
        assert listed() == 0

    assert f"withheld {TOOLS} tools: " in deployment.pin(status=1)
    deployment.pin("--yes")
    deployment.gateway.reload_files()
    assert listed() == TOOLS
