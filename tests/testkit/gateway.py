"""A running `mcp-pep`."""

import signal
import time
from pathlib import Path

from .client import Client
from .errors import require
from .process import Command, Process

# The benchmark times starts and reloads, so these are short.
LOG_POLL_INTERVAL = 0.0005
READY_POLL_INTERVAL = 0.001


def run_command(binary: Path, config: Path) -> Command:
    return [binary, "run", "--config", config]


class RunningGateway:
    def __init__(self, process: Process, tls: bool = False) -> None:
        """Waits until `process`, which runs `run_command`, listens."""
        self.process = process
        listening = process.wait_for_event("listening", interval=LOG_POLL_INTERVAL)
        self.public_url: str = listening["public_url"]
        self.admin_url = f"http://{listening['admin']}"
        self.client = Client(_port(listening["listen"]), tls)
        self._admin = Client(_port(listening["admin"]))

    def wait_until_ready(self) -> None:
        self.process.wait_for(
            "it was ready", lambda: self._admin.get("/readyz"), interval=READY_POLL_INTERVAL
        )

    def reload_files(self) -> float:
        """Sends SIGHUP, and returns the seconds until the files are in force."""
        seen = len(self.process.events())
        started = time.perf_counter()
        self.process.child.send_signal(signal.SIGHUP)
        event = self.process.wait_for_event(
            "reloaded", "reload failed", after=seen, interval=LOG_POLL_INTERVAL
        )
        require(event["message"] == "reloaded", event["message"])
        return time.perf_counter() - started

    def metric(self, name: str) -> int:
        """Returns the sum over all of the metric's labels."""
        total = 0.0
        for line in (self._admin.get("/metrics") or "").splitlines():
            if line.startswith((f"{name} ", f"{name}{{")):
                total += float(line.split()[-1])
        return round(total)

    def require_clean_log(self) -> None:
        lines = [line for line in self.process.output().splitlines() if '"level":"INFO"' not in line]
        require(not lines, f"the gateway complained {len(lines)} times: {lines[:2]}")


def _port(address: str) -> int:
    return int(address.rpartition(":")[2])
