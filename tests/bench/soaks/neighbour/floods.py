"""The hostile caller's floods of requests, which wrk sends. Each returns a count of its answers."""

import re
import signal
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rig.load import MAX_RUN_SECONDS
from rig.machine import LOAD_CPU
from rig.payloads import call
from rig.raw_http import raw_request
from testkit.messages import Request, request, tool_call
from testkit.ports import LOOPBACK

from .hostile import HostileCaller
from .scenario import DOWN_PATH

CONNECTIONS = 8
# flood.lua puts a new number here in each request.
PLACEHOLDER = "#" * 10


def flood_with_calls(hostile: HostileCaller) -> Counter[str]:
    """Sends calls that are allowed until the rate limit refuses them, and calls that are always refused."""
    requests = [
        call(),
        request("tools/list", {}),
        tool_call("forbidden", {}),
        # A rule reads each element of this list, which could make a large record of a small call.
        tool_call("ledger_batch", {"lines": [0] * 1000}),
        Request(call().body[:-1], call().headers),
    ]
    return _flood(hostile, [raw_request(each, hostile.caller) for each in requests], pause_ms=4)


def call_the_server_that_is_down(hostile: HostileCaller) -> Counter[str]:
    """Each of these calls that is forwarded gives the gateway a warning to log."""
    return _flood(hostile, [raw_request(call(), hostile.caller, DOWN_PATH)], pause_ms=100)


def invent_tool_names(hostile: HostileCaller) -> Counter[str]:
    """Requests are pipelined, so that a million names fit into the run."""
    invented = raw_request(tool_call(f"invented_{PLACEHOLDER}", {}), hostile.caller)
    return _flood(hostile, [invented], pause_ms=0, pipelined=64)


def _flood(
    hostile: HostileCaller, requests: Sequence[bytes], pause_ms: int, pipelined: int = 1
) -> Counter[str]:
    templates = hostile.workspace.file(b"".join(each + b"\0" for each in requests))
    script = Path(__file__).with_name("flood.lua")
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{MAX_RUN_SECONDS}", f"-s{script}"]
    arguments = [str(templates), str(pause_ms), str(pipelined)]
    command = ["wrk", *options, f"http://{LOOPBACK}:{hostile.port}", "--", *arguments]
    wrk = hostile.workspace.start("wrk", command, LOAD_CPU)
    hostile.stop.wait()
    wrk.child.send_signal(signal.SIGINT)
    wrk.wait_for("its summary", wrk.has_succeeded)
    counts = re.findall(r"^answers (\w+) (\d+)$", wrk.output(), re.MULTILINE)
    return Counter({reason: int(count) for reason, count in counts})
