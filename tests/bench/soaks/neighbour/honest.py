"""The honest caller. It keeps well within its rate limit, and never repeats a call that failed."""

import itertools
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPException

from rig.payloads import call
from rig.report import Figure
from testkit.client import Connection
from testkit.errors import Fault
from testkit.expect import Expect

from .scenario import RESULT_TEXT

TIMEOUT = 5.0
INTERVAL = 0.1
RESULT = Expect(RESULT_TEXT.encode(), whole=False)


@dataclass(frozen=True)
class Pattern:
    title: str
    tool: int
    reconnects: bool = False
    # Whether each call names the tool after the last call's.
    changes_tool: bool = False


PATTERNS = [
    Pattern("on one connection", tool=0),
    Pattern("on new connections", tool=1, reconnects=True),
    Pattern("to new tools", tool=100, changes_tool=True),
]


def call_until(stop: threading.Event, port: int, caller: Mapping[str, str], pattern: Pattern) -> Figure:
    """Counts as a failure each call that has not brought the server's result within the timeout."""
    tools = itertools.count(pattern.tool) if pattern.changes_tool else itertools.repeat(pattern.tool)
    seconds: list[float] = []
    failures: list[str] = []
    began = time.monotonic()
    with closing(Connection(port, TIMEOUT)) as connection:
        for tool in tools:
            sent = time.monotonic()
            try:
                connection.post(call(tool), caller, RESULT)
            except (Fault, OSError, HTTPException) as failure:
                failures.append(f"after {sent - began:.0f} s: {type(failure).__name__}: {failure}")
            seconds.append(time.monotonic() - sent)
            if pattern.reconnects:
                connection.close()
            if stop.wait(INTERVAL):
                break
    note = f"of {len(seconds)} calls; slowest {max(seconds) * 1000:,.0f} ms"
    if failures:
        note += f"; the first {failures[0][:250]}"
    title = f"Hostile neighbour: honest failures {pattern.title}"
    return Figure(title, len(failures), target=0, note=note, samples={"failures": failures})
