"""Processes and temporary files that end with the measurement, and what the kernel knows of them."""

import ctypes
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, TypeVar

ROOT = Path(__file__).resolve().parents[3]
OUTPUT = ROOT / "target" / "bench"
LOOPBACK = "127.0.0.1"
TIMEOUT = 30.0
CPUS = sorted(os.sched_getaffinity(0))
LOAD_CPU = CPUS[:1]
PROXY_CPU = CPUS[-1:]

T = TypeVar("T")


class Fault(Exception):
    """A wrong answer or a failed process, after which no figure can be trusted."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise Fault(fault)


class Process:
    def __init__(self, name: str, child: subprocess.Popen[bytes], log: Path) -> None:
        self.name, self.child, self.log = name, child, log

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for(
        self, what: str, condition: Callable[[], T | None], timeout: float = TIMEOUT, interval: float = 0.01
    ) -> T:
        """Polls `condition` until it has something, for as long as this process lives."""
        deadline = time.monotonic() + timeout
        while True:
            has_ended = self.child.poll() is not None
            if found := condition():
                return found
            if has_ended or time.monotonic() > deadline:
                cause = f"ended with {self.child.returncode}" if has_ended else "ran out of time"
                raise Fault(f"{self.name} {cause} before {what}: {self.output()[-600:]}")
            time.sleep(interval)

    def cpu_seconds(self) -> float:
        """User and system time of all threads, ended ones too. /proc counts only in ticks of 10 ms."""
        clock = ctypes.c_int()
        failed = ctypes.CDLL(None).clock_getcpuclockid(self.child.pid, ctypes.byref(clock))
        require(not failed, f"{self.name} is gone")
        return time.clock_gettime(clock.value)

    def rss_mib(self) -> float:
        return self._status_mib("VmRSS")

    def peak_mib(self) -> float:
        return self._status_mib("VmHWM")

    def _status_mib(self, field: str) -> float:
        require(self.child.poll() is None, f"{self.name} ended with {self.child.returncode}")
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024

    def stop(self) -> None:
        """Ends the process, and any that it started."""
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            if self.child.poll() is None:
                os.killpg(self.child.pid, signal_number)
                with suppress(subprocess.TimeoutExpired):
                    self.child.wait(5)


class Workspace(ExitStack):
    """Owns one measurement's processes and files. These go under target/, as /tmp may be in memory."""

    def __init__(self, binary: Path) -> None:
        super().__init__()
        self.binary = binary
        self._root = self.enter_context(tempfile.TemporaryDirectory(prefix="tmp-", dir=OUTPUT))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))

    def file(self, content: bytes) -> Path:
        path = self.folder() / "data"
        path.write_bytes(content)
        return path

    def start(
        self,
        name: str,
        command: Sequence[str | Path],
        cpus: Sequence[int],
        env: Mapping[str, str] | None = None,
        stdout: IO[bytes] | int | None = None,
        stderr: int | None = None,
    ) -> Process:
        # The shell's own collector or HTTP proxy would take traffic off loopback.
        inherited = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith("OTEL_") and not key.lower().endswith("_proxy")
        }
        log = self.folder() / "log"
        with log.open("wb") as output:
            child = subprocess.Popen(
                ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command],
                stdin=subprocess.DEVNULL,
                stdout=output if stdout is None else stdout,
                stderr=output if stderr is None else stderr,
                process_group=0,
                env=inherited | dict(env or {}),
            )
        process = Process(name, child, log)
        self.callback(process.stop)
        return process

    def run(self, *words: str | Path, env: Mapping[str, str] | None = None) -> tuple[float, str]:
        """Runs a command of `mcp-pep`, which must succeed. Returns its seconds and what it printed."""
        output = self.file(b"")
        with output.open("wb") as stdout:
            started = time.perf_counter()
            run = self.start(f"`{words[0]}`", [self.binary, *words], PROXY_CPU, env, stdout)
        try:
            run.wait_for("it succeeded", lambda: run.child.poll() == 0, interval=0.0002)
        except Fault as fault:
            # A command such as `audit verify` gives its reason on standard output.
            raise Fault(f"{fault}{output.read_text()[-600:]}") from None
        return time.perf_counter() - started, output.read_text()
