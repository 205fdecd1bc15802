"""A child process whose output goes to a log file."""

import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self, TypeVar

from .encoding import Json
from .errors import Fault
from .log import EventReader, LogPipe
from .waiting import LONG_TIMEOUT, POLL_INTERVAL, WaitTimeout, eventually

STOP_TIMEOUT = 5.0
# A failure quotes this many characters from the end of the output.
QUOTED_OUTPUT = 600

Command = Sequence[str | Path]
T = TypeVar("T")


class Process:
    """Leaving a `with` block kills the process."""

    def __init__(
        self,
        command: Command,
        log: Path,
        env: Mapping[str, str] | None = None,
        *,
        name: str | None = None,
        stdin: int = subprocess.DEVNULL,
        stdout: IO[bytes] | int | None = None,
        log_pipe: LogPipe | None = None,
        own_group: bool = False,
        timeout: float = LONG_TIMEOUT,
    ) -> None:
        """With `own_group`, stopping the process also stops any that it started."""
        self.name = name or log.stem
        self.log = log
        self._reader = EventReader(log)
        self._log_pipe = log_pipe
        self._own_group = own_group
        self._timeout = timeout
        with log.open("wb") as output:
            self.child = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=output if stdout is None else stdout,
                stderr=log_pipe.writer if log_pipe else output,
                process_group=0 if own_group else None,
                env=env,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def is_running(self) -> bool:
        return self.child.poll() is None

    def has_succeeded(self) -> bool:
        return self.child.poll() == 0

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def events(self) -> list[Json]:
        """Returns the lines of JSON that the process has logged so far."""
        if self._log_pipe:
            self._log_pipe.copy_to(self.log)
        return self._reader.events()

    def wait_for(
        self,
        what: str,
        condition: Callable[[], T | None],
        timeout: float | None = None,
        interval: float = POLL_INTERVAL,
    ) -> T:
        """Returns the first true value that `condition` returns, and fails if the process ends before."""

        def check() -> T | None:
            # This is read first, because a process may meet the condition just as it ends.
            was_running = self.is_running()
            value = condition()
            if not value and not was_running:
                raise self._fault(f"ended with {self.child.returncode}", what)
            return value

        try:
            return eventually(check, what, timeout or self._timeout, interval)
        except WaitTimeout:
            raise self._fault("ran out of time", what) from None

    def wait_for_event(self, *prefixes: str, after: int = 0, interval: float = POLL_INTERVAL) -> Json:
        """Returns the first event, past `after` events, whose `message` starts with one of `prefixes`.

        The process must still be running by then.
        """

        def find() -> Json | None:
            was_running = self.is_running()
            for event in self.events()[after:]:
                if was_running and event.get("message", "").startswith(prefixes):
                    return event
            return None

        try:
            return self.wait_for(f"it logged {' or '.join(map(repr, prefixes))}", find, interval=interval)
        except BaseException as error:
            # Constructors wait here, before any `with` block owns the process.
            self.kill()
            error.add_note(f"{self.log}:\n{self.output()}")
            raise

    def stop(self) -> None:
        """Lets the process shut down, and kills it if that takes too long."""
        self._signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self.child.wait(STOP_TIMEOUT)
        self.kill()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self.child.wait()

    def _signal(self, number: signal.Signals) -> None:
        if not self.is_running():
            return
        if self._own_group:
            os.killpg(self.child.pid, number)
        else:
            self.child.send_signal(number)

    def _fault(self, cause: str, what: str) -> Fault:
        return Fault(f"{self.name} {cause} before {what}: {self.output()[-QUOTED_OUTPUT:]}")
