"""Reading a process's log while it is being written."""

import json
import os
from contextlib import suppress
from pathlib import Path

from .encoding import Json


class EventReader:
    """Parses each line only once, so that polling does not disturb a measurement."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._offset = 0
        self._events: list[Json] = []

    def events(self) -> list[Json]:
        """Returns the complete lines of JSON so far. Other lines are skipped."""
        with self._log.open("rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if line.startswith(b'{"'):
                    self._events.append(json.loads(line))
        return list(self._events)


class LogPipe:
    """A pipe for standard error that is read only on request, so that it can fill."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)

    def copy_to(self, log: Path) -> None:
        with suppress(BlockingIOError), log.open("ab") as output:
            output.write(os.read(self._reader, 1 << 16))

    def close(self) -> None:
        os.close(self._reader)
        os.close(self.writer)
