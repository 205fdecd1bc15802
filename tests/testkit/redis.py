"""A Redis that ends with its workspace."""

import re
import subprocess
from collections.abc import Sequence

from .errors import require
from .ports import LOOPBACK, reserve_port
from .waiting import TIMEOUT
from .workspace import Workspace


class Redis:
    def __init__(self, workspace: Workspace, cpus: Sequence[int] = ()) -> None:
        self._port = str(reserve_port(workspace))
        self.url = f"redis://{LOOPBACK}:{self._port}"
        address = ["--bind", LOOPBACK, "--port", self._port]
        storage = ["--dir", str(workspace.folder()), "--appendonly", "yes", "--save", ""]
        self.process = workspace.start("Redis", ["redis-server", *address, *storage], cpus)
        self.process.wait_for("it listened", lambda: "Ready to accept" in self.process.output())

    def scripts_run(self) -> int:
        """Each round trip of the gateway's is one script. The other commands listed ran inside them."""
        info = self._send("INFO", "commandstats")
        require("# Commandstats" in info.stdout, f"Redis did not answer: {info.stderr}")
        return sum(map(int, re.findall(r"cmdstat_(?:eval|fcall|script)\S*:calls=(\d+)", info.stdout)))

    def empty(self) -> None:
        flushed = self._send("FLUSHALL")
        require(flushed.stdout.strip() == "OK", f"Redis was not emptied: {flushed.stdout}{flushed.stderr}")

    def _send(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = ["redis-cli", "-h", LOOPBACK, "-p", self._port, *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)
