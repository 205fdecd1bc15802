"""A child process whose output goes to a log file."""

import json
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

PEERS = Path(__file__).resolve().parent.parent
# Only a failing test waits this long.
TIMEOUT = 60.0

Json = dict[str, Any]
Command = Sequence[str | Path]
T = TypeVar("T")


def python(venv: str, script: str) -> Command:
    return [PEERS / "installed" / venv / "bin/python", PEERS / script]


def eventually(attempt: Callable[[], T | None], what: str) -> T:
    """The first true value that `attempt` returns."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := attempt()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return value


class Process:
    def __init__(
        self, command: Command, log: Path, env: dict[str, str] | None = None, piped: bool = False
    ) -> None:
        """With `piped`, standard input and output are pipes, and only errors are logged."""
        self.log = log
        with log.open("wb") as file:
            stdin, stdout = (subprocess.PIPE, subprocess.PIPE) if piped else (subprocess.DEVNULL, file)
            self.child = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=file, env=env)

    def events(self) -> list[Json]:
        """The whole lines of JSON in the log so far."""
        lines = self.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith('{"')]

    def wait_for(self, *messages: str, after: int = 0) -> Json:
        """The first event, past `after` events, whose `message` starts with one of these."""

        def find() -> Json | None:
            if self.child.poll() is not None:
                raise RuntimeError(f"{self.child.args} ended:\n{self.log.read_text()}")
            events = self.events()[after:]
            return next((event for event in events if event.get("message", "").startswith(messages)), None)

        try:
            return eventually(find, f"{messages} in {self.log}")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.child.kill()
        self.child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
