"""Processes and temporary files that end together, for the suites that run without pytest."""

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from .errors import Fault
from .log import LogPipe
from .process import QUOTED_OUTPUT, Command, Process
from .waiting import TIMEOUT


class Workspace(ExitStack):
    def __init__(self, binary: Path, parent: Path | None = None, command_cpus: Sequence[int] = ()) -> None:
        """Files go into a new folder under `parent`. `run` pins the binary to `command_cpus`, if any."""
        super().__init__()
        self.binary = binary
        self._command_cpus = command_cpus
        self._root = self.enter_context(tempfile.TemporaryDirectory(prefix="tmp-", dir=parent))

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))

    def file(self, content: bytes) -> Path:
        path = self.folder() / "data"
        path.write_bytes(content)
        return path

    def start(
        self,
        name: str,
        command: Command,
        cpus: Sequence[int] = (),
        env: Mapping[str, str] | None = None,
        stdout: IO[bytes] | int | None = None,
        log_pipe: LogPipe | None = None,
    ) -> Process:
        """Starts a process, pinned to `cpus` if there are any. `env` is added to this process's own."""
        if cpus:
            command = ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command]
        process = Process(
            command,
            self.folder() / "log",
            _inherited_env() | dict(env or {}),
            name=name,
            stdout=stdout,
            log_pipe=log_pipe,
            own_group=True,
            timeout=TIMEOUT,
        )
        self.callback(process.stop)
        return process

    def run(self, *words: str | Path, env: Mapping[str, str] | None = None) -> tuple[float, str]:
        """Runs a command of `mcp-pep`, which must succeed. Returns its seconds and what it printed."""
        output = self.file(b"")
        with output.open("wb") as stdout:
            started = time.perf_counter()
            process = self.start(f"`{words[0]}`", [self.binary, *words], self._command_cpus, env, stdout)
        try:
            process.wait_for("it succeeded", process.has_succeeded, interval=0.0002)
        except Fault as fault:
            # A command such as `audit verify` gives its reason on standard output.
            raise Fault(f"{fault}{output.read_text()[-QUOTED_OUTPUT:]}") from None
        return time.perf_counter() - started, output.read_text()


def _inherited_env() -> dict[str, str]:
    env = {}
    for key, value in os.environ.items():
        # The shell's own collector or HTTP proxy would take traffic off loopback.
        if not key.startswith("OTEL_") and not key.lower().endswith("_proxy"):
            env[key] = value
    return env
