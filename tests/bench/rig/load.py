"""Load from wrk, or from h2load for HTTP/2. Any wrong or lost answer is a fault."""

import json
import re
import signal
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from testkit.client import Client
from testkit.errors import require
from testkit.expect import Expect
from testkit.messages import Request
from testkit.process import Process
from testkit.workspace import Workspace

from .machine import LOAD_CPU
from .raw_http import head, header_lines

MAX_RUN_SECONDS = 180
MAX_SILENCE_SECONDS = 10
STREAMS_PER_CONNECTION = 8


@dataclass(frozen=True)
class LoadResult:
    calls: int
    seconds: float
    slowest_ms: float | None = None
    # Answers that were wrong or never came, and one of the wrong ones.
    faults: int = 0
    example: str = ""


def _lua(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(_lua, value)) + "}"
    return json.dumps(value, default=str, ensure_ascii=False)


class Wrk:
    """Each run goes on with the caller after the last run's last."""

    def __init__(
        self,
        workspace: Workspace,
        target: Client,
        calls: Sequence[tuple[Request, Expect]],
        callers: Sequence[Mapping[str, str]],
        connections: int = 32,
    ) -> None:
        self._workspace, self._target, self._connections, self.sent = workspace, target, connections, 0
        self._callers = workspace.file(b"".join(header_lines(caller) + b"\0" for caller in callers))
        self._calls = [
            {
                "head": workspace.file(head({**request.headers, "Content-Length": str(len(request.body))})),
                "rest": workspace.file(b"\r\n" + request.body),
                "text": workspace.file(expect.text),
                "status": expect.status,
                "whole": expect.whole,
            }
            for request, expect in calls
        ]

    def run(self, seconds: float = 0, calls: int | None = None, shuffled: bool = False) -> LoadResult:
        """Runs for `calls` answers if that is given, else for `seconds`."""
        wrk = self.start(calls, shuffled, seconds + MAX_RUN_SECONDS)
        if calls:
            wrk.wait_for(f"{calls} answers", lambda: "limit reached" in wrk.output(), MAX_RUN_SECONDS)
        else:
            time.sleep(seconds)
        return self.finish(wrk)

    def start(
        self, limit: int | None = None, shuffled: bool = False, max_seconds: float = MAX_RUN_SECONDS
    ) -> Process:
        plan = {"calls": self._calls, "callers": self._callers, "first": self.sent}
        plan_file = self._workspace.file(
            f"return {_lua(plan | {'limit': limit or 0, 'shuffled': shuffled})}".encode()
        )
        threads = self._connections if len(self._calls) > 1 else 1
        options = [
            f"-t{threads}",
            f"-c{self._connections}",
            f"-d{max_seconds:.0f}",
            f"-T{MAX_SILENCE_SECONDS}",
        ]
        script = Path(__file__).with_name("calls.lua")
        command = ["stdbuf", "-oL", "wrk", *options, f"-s{script}", self._target.url, "--", str(plan_file)]
        wrk = self._workspace.start("wrk", command, LOAD_CPU)
        wrk.wait_for("it started", lambda: "connections" in wrk.output())
        return wrk

    def finish(self, wrk: Process) -> LoadResult:
        outcome = self.stop(wrk)
        fault = f"{outcome.faults} of {outcome.calls} answers were wrong or lost. {outcome.example}"
        require(outcome.calls and not outcome.faults, fault)
        return outcome

    def stop(self, wrk: Process) -> LoadResult:
        def interrupt() -> list[str]:
            wrk.child.send_signal(signal.SIGINT)
            return re.findall(r'^\{"sent".*\}$', wrk.output(), re.MULTILINE)

        counts = json.loads(wrk.wait_for("its summary", interrupt)[0])
        wrk.child.wait()
        self.sent += counts["sent"]
        return LoadResult(
            calls=counts["right"] + counts["wrong"],
            seconds=counts["duration_us"] / 1e6,
            slowest_ms=counts["slowest_us"] / 1e3,
            faults=counts["wrong"] + counts["lost"] + (counts["silence"] > MAX_SILENCE_SECONDS),
            example="".join(re.findall("a wrong answer: (.*)", wrk.output())[:1]),
        )


class H2load:
    """h2load sends one set of headers, and shows no bodies: only statuses and lengths are checked."""

    def __init__(
        self,
        workspace: Workspace,
        target: Client,
        request: Request,
        caller: Mapping[str, str],
        answer_size: int,
    ) -> None:
        headers = (f"-H{name}: {value}" for name, value in {**request.headers, **caller}.items())
        self._command = ["h2load", f"-d{workspace.file(request.body)}", *headers, target.url]
        self._workspace, self._answer_size = workspace, answer_size

    def run(self, calls: int, in_flight: int) -> LoadResult:
        return self.finish(self.start(calls, in_flight // STREAMS_PER_CONNECTION), calls)

    def start(self, calls: int, connections: int, streams: int = STREAMS_PER_CONNECTION) -> Process:
        options = [f"-n{calls}", f"-c{connections}", f"-m{streams}"]
        return self._workspace.start("h2load", [*self._command, *options], LOAD_CPU)

    def finish(self, h2load: Process, calls: int) -> LoadResult:
        h2load.wait_for("its summary", h2load.has_succeeded, MAX_RUN_SECONDS)
        report = h2load.output()
        signs = [
            "protocol: h2",
            f" {calls} succeeded",
            f" {calls} 2xx",
            f"({calls * self._answer_size}) data",
        ]
        require(all(sign in report for sign in signs), f"wrong answers over HTTP/2: {report[-900:]}")
        return LoadResult(calls, calls / float(re.findall(r"([\d.]+) req/s", report)[0]))
