"""A Redis of the measurement's own, on the load's core."""

import re
import subprocess

from .lab import LOAD_CPU, LOOPBACK, PATIENCE, Lab, require
from .nginx import refusing_port


class Redis:
    def __init__(self, lab: Lab) -> None:
        self._port = str(refusing_port(lab))
        self.url = f"redis://{LOOPBACK}:{self._port}"
        address = ["--bind", LOOPBACK, "--port", self._port]
        storage = ["--dir", str(lab.folder()), "--appendonly", "yes", "--save", ""]
        self.process = lab.start("Redis", ["redis-server", *address, *storage], LOAD_CPU)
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
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
