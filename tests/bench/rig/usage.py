"""The CPU time and the memory that a process has used, as the kernel counts them."""

import ctypes
import re
import time
from pathlib import Path

from testkit.errors import require
from testkit.process import Process


def cpu_seconds(process: Process) -> float:
    """Returns the user and system time of all threads, ended ones too. /proc counts only ticks of 10 ms."""
    clock = ctypes.c_int()
    failed = ctypes.CDLL(None).clock_getcpuclockid(process.child.pid, ctypes.byref(clock))
    require(not failed, f"{process.name} is gone")
    return time.clock_gettime(clock.value)


def rss_mib(process: Process) -> float:
    return _status_mib(process, "VmRSS")


def peak_rss_mib(process: Process) -> float:
    return _status_mib(process, "VmHWM")


def peak_rss_mib_of(pid: int) -> float:
    return _field_mib(pid, "VmHWM")


def _status_mib(process: Process, field: str) -> float:
    require(process.is_running(), f"{process.name} ended with {process.child.returncode}")
    return _field_mib(process.child.pid, field)


def _field_mib(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024
