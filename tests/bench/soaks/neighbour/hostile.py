"""What the hostile caller's activities have in common."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from testkit.workspace import Workspace


@dataclass(frozen=True)
class HostileCaller:
    workspace: Workspace
    port: int
    caller: Mapping[str, str]
    stop: threading.Event


@dataclass(frozen=True)
class Activity:
    title: str
    # This runs until `stop` is set, and returns how often the gateway reacted in each way.
    run: Callable[[HostileCaller], Counter[str]]
    starts_after: float
    # A soak that met its targets without these reactions has not put the gateway to the test.
    needs: Mapping[str, int]
