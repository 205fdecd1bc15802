"""What a test command checks and arranges before it starts any process."""

import os
import shutil
import signal
import sys
from collections.abc import Collection
from pathlib import Path

DEBIAN_PACKAGES = {
    "wrk": "wrk",
    "nginx": "nginx",
    "h2load": "nghttp2-client",
    "time": "time",
    "redis-server": "redis-server",
    "valgrind": "valgrind",
}


def require_tools(tools: Collection[str]) -> None:
    missing = [DEBIAN_PACKAGES[tool] for tool in tools if not shutil.which(tool)]
    if missing:
        sys.exit(f"Some tools are missing. On Debian: apt-get install {' '.join(missing)}")


def exit_on_signals() -> None:
    """Turns a signal into an exception, so that each workspace stops its processes and removes its files."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))


def executable(path: Path) -> Path:
    if not path.is_file() or not os.access(path, os.X_OK):
        sys.exit(f"{path} is not a program.")
    return path.resolve()
