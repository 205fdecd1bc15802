"""A gateway that runs under callgrind, whose counters can be zeroed and read while it runs."""

import os
import re
from pathlib import Path

from rig.case import Case
from rig.gateway import Gateway
from rig.machine import LOAD_CPU
from testkit.errors import require
from testkit.workspace import Workspace


def schedule_on_one_cpu() -> None:
    """Makes this process and its children each run until they wait, on the CPU of the upstream.

    The upstream then writes a whole answer before the gateway reads any of it. Side by side, the number
    of reads would depend on their timing, and move a large answer's count by several percent.
    """
    os.sched_setaffinity(0, LOAD_CPU)
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class ProfiledGateway(Gateway):
    def __init__(self, workspace: Workspace, case: Case, upstream_port: int) -> None:
        self._workspace = workspace
        folder = workspace.folder()
        self._profile = folder / "callgrind.out"
        # With its pipes in this folder, vgdb can reach no other process that runs under valgrind.
        self._vgdb_prefix = f"--vgdb-prefix={folder / 'vgdb'}"
        launcher = [
            "taskset",
            "--cpu-list",
            str(LOAD_CPU[0]),
            "valgrind",
            "--quiet",
            "--tool=callgrind",
            # Start-up is several times faster while nothing is counted.
            "--instr-atstart=no",
            f"--callgrind-out-file={self._profile}",
            self._vgdb_prefix,
        ]
        super().__init__(workspace, case, upstream_port, launcher)

    def start_counting(self) -> None:
        self._monitor("instrumentation", "on")

    def zero_counters(self) -> None:
        self._monitor("zero")

    def dump(self) -> Path:
        """Writes the profile of all threads since the counters were zeroed, and zeroes them again."""
        pattern = f"{self._profile.name}.*"
        earlier = set(self._profile.parent.glob(pattern))
        self._monitor("dump")
        written = set(self._profile.parent.glob(pattern)) - earlier
        require(len(written) == 1, f"callgrind wrote {len(written)} profiles instead of one")
        return written.pop()

    def _monitor(self, *words: str) -> None:
        command = ["vgdb", self._vgdb_prefix, f"--pid={self.process.child.pid}", *words]
        vgdb = self._workspace.start("vgdb", command, LOAD_CPU)
        vgdb.wait_for(f"callgrind took `{words[0]}`", vgdb.has_succeeded, interval=0.001)


def total_instructions(profile: Path) -> int:
    totals = re.findall(r"^totals: (\d+)$", profile.read_text(errors="replace"), re.MULTILINE)
    require(totals and int(totals[0]) > 0, f"callgrind counted nothing in {profile.name}")
    return int(totals[0])
