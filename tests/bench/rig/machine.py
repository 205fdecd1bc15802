"""Which CPUs, which disk and how many open files a measurement gets."""

import os
import resource
from pathlib import Path

from testkit.errors import require
from testkit.paths import ROOT
from testkit.workspace import Workspace

OUTPUT = ROOT / "target" / "bench"
CPUS = sorted(os.sched_getaffinity(0))
LOAD_CPU = CPUS[:1]
PROXY_CPU = CPUS[-1:]


def new_workspace(binary: Path) -> Workspace:
    """The workspace's files go under target/, because /tmp may be in memory."""
    return Workspace(binary, OUTPUT, command_cpus=PROXY_CPU)


def raise_open_file_limit(needed: int) -> None:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    require(hard_limit >= needed, f"`ulimit -Hn` must be at least {needed}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
