"""Polling for a condition, and how long a test waits before it fails."""

import time
from collections.abc import Callable
from typing import TypeVar

from .errors import Fault

TIMEOUT = 30.0
# The pytest suites use this one, because they also wait for Node, Chromium and Kubernetes to start.
LONG_TIMEOUT = 60.0
POLL_INTERVAL = 0.01

T = TypeVar("T")


class WaitTimeout(Fault):
    """A condition did not come true in time."""


def eventually(
    condition: Callable[[], T | None],
    what: str,
    timeout: float = LONG_TIMEOUT,
    interval: float = POLL_INTERVAL,
) -> T:
    """Returns the first true value that `condition` returns."""
    deadline = time.monotonic() + timeout
    while True:
        if value := condition():
            return value
        if time.monotonic() > deadline:
            raise WaitTimeout(f"gave up waiting for {what}")
        time.sleep(interval)
