"""Calls through an endpoint, while half of its members are killed, hung and restarted."""

import os
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from threading import Event

from rig import issuer
from rig.report import Figure
from testkit.encoding import Json
from testkit.errors import require
from testkit.gateway import RunningGateway
from testkit.ports import LOOPBACK, reserve_port
from testkit.workspace import Workspace

from .children import descendants
from .client import User, allowing, start_gateway

KINDS = ["stateless", "session", "stdio", "shared"]
FAILING_TIMEOUT_SECONDS = 1
HANG_SECONDS = 1.5
DOWN_SECONDS = 0.3
# The gateway doubles its wait after each crash of a stdio server, which is 8 s after this many.
MAX_STDIO_KILLS = 6


class Member:
    def __init__(self, workspace: Workspace, kind: str, is_steady: bool) -> None:
        self.name = f"{'steady' if is_steady else 'failing'}-{kind}"
        self.is_steady = is_steady
        self.log = workspace.file(b"")
        self._workspace = workspace
        self.is_http = kind in ("stateless", "session")
        self._command = [sys.executable, "-IS", str(Path(__file__).with_name("member.py"))]
        self._command += [self.name, str(self.log)]
        self.config: Json = {"policy": allowing("work")}
        if not is_steady:
            self.config["timeout"] = f"{FAILING_TIMEOUT_SECONDS}s"
        if self.is_http:
            port = reserve_port(workspace)
            self._command += [kind, str(port)]
            self.config["url"] = f"http://{LOOPBACK}:{port}/mcp"
        else:
            self.config["command"] = [*self._command, "stdio"]
            self.config["processes"] = {"share": kind == "shared"}
        self.start()

    def start(self) -> None:
        """The gateway starts a stdio member by itself."""
        if self.is_http:
            self._process = self._workspace.start(self.name, self._command)
            self._process.wait_for_event("listening")

    def send_signal(self, gateway: RunningGateway, number: signal.Signals) -> None:
        if self.is_http:
            self._process.child.send_signal(number)
            return
        for pid, command in descendants(gateway.process).items():
            if self.name in command:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)


@dataclass(frozen=True)
class Call:
    member: Member
    serial: str
    version: str
    has_succeeded: bool
    text: str


class Load:
    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.calls: list[Call] = []
        self.is_over = Event()

    def run(self, user: User) -> None:
        """Half of each revision's users call only steady members, so that a hang never idles those."""
        members = [member for member in self.members if member.is_steady or user.number % 4 < 2]
        choices = random.Random(user.number)
        for number in count():
            if self.is_over.is_set():
                return
            member = choices.choice(members)
            serial = f"{user.number}-{number}"
            has_succeeded, text = user.call(f"{member.name}__work", {"serial": serial})
            self.calls.append(Call(member, serial, user.version, has_succeeded, text))

    def has_served_since(self, start: int, members: list[Member]) -> bool:
        """Whether each of these members has answered both revisions since the call at `start`."""
        served = {(call.member, call.version) for call in self.calls[start:] if call.has_succeeded}
        versions = Counter(member for member, _ in served)
        return all(versions[member] == 2 for member in members)


def _disturb(gateway: RunningGateway, load: Load, rounds: int) -> None:
    """Each round kills the failing members and restarts them, and then hangs them and lets them go on."""
    failing = [member for member in load.members if not member.is_steady]

    def signal_all(number: signal.Signals) -> None:
        for member in failing:
            member.send_signal(gateway, number)

    def wait_for_recovery() -> None:
        start = len(load.calls)
        gateway.process.wait_for(
            "every member answered again",
            lambda: load.is_over.is_set() or load.has_served_since(start, failing),
        )

    wait_for_recovery()
    for number in range(rounds):
        for member in failing:
            if member.is_http or number < MAX_STDIO_KILLS:
                member.send_signal(gateway, signal.SIGKILL)
        time.sleep(DOWN_SECONDS)
        for member in failing:
            member.start()
        wait_for_recovery()
        signal_all(signal.SIGSTOP)
        time.sleep(HANG_SECONDS)
        signal_all(signal.SIGCONT)
        wait_for_recovery()


def failing_members(workspace: Workspace, is_quick: bool) -> list[Figure]:
    user_count, rounds = (8, 1) if is_quick else (16, 20)
    members = [Member(workspace, kind, is_steady) for kind in KINDS for is_steady in (True, False)]
    gateway = start_gateway(workspace, {member.name: member.config for member in members})
    users = [User(workspace, gateway, *numbered) for numbered in enumerate(issuer.tokens(user_count))]
    load = Load(members)
    started = time.monotonic()
    with ThreadPoolExecutor(user_count) as pool:
        runs = [pool.submit(load.run, user) for user in users]
        for run in runs:
            # A user ends early only on a fault, which is then the one to report.
            run.add_done_callback(lambda _: load.is_over.set())
        try:
            _disturb(gateway, load, rounds)
        finally:
            load.is_over.set()
    for run in runs:
        run.result()
    return _figures(load, rounds, time.monotonic() - started)


def _figures(load: Load, rounds: int, seconds: float) -> list[Figure]:
    runs = Counter((member, serial) for member in load.members for serial in member.log.read_text().split())
    steady = [call for call in load.calls if call.member.is_steady]
    failed = [call for call in steady if not call.has_succeeded]
    answered = [call for call in load.calls if call.has_succeeded]
    crossed = [call for call in answered if call.text != f"{call.member.name} {call.serial}"]
    disturbed = [call for call in load.calls if not call.member.is_steady and not call.has_succeeded]
    interrupted = [call for call in disturbed if runs[call.member, call.serial]]
    sent = {(call.member, call.serial) for call in load.calls}
    extra_runs = runs.total() - len(sent & runs.keys())
    require(load.has_served_since(0, load.members), "a member never answered one of the revisions")
    require(bool(disturbed), "no call met a member that was down")
    require(all(runs[call.member, call.serial] for call in answered), "an answered call never ran")

    def example(calls: list[Call]) -> str:
        return f"; such as {calls[0].member.name}: {calls[0].text[:300]}" if calls else ""

    return [
        Figure(
            f"Failures in {len(steady):,} calls to an endpoint's steady members",
            len(failed),
            target=0,
            note=f"in {seconds:.0f} s; the others had {rounds} rounds of kills and hangs{example(failed)}",
        ),
        Figure(
            f"Crossed answers in {len(answered):,}",
            len(crossed),
            target=0,
            note=f"each names its member and its call{example(crossed)}",
        ),
        Figure(
            f"Calls that ran twice or at the wrong member, of {len(load.calls):,}",
            extra_runs,
            target=0,
            note=f"{len(disturbed):,} calls to failing members failed, of which {len(interrupted):,} had run",
        ),
    ]
