"""Runs the two callers side by side, and judges the result."""

import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import issuer
from rig.case import Case
from rig.gateway import Gateway
from rig.machine import raise_open_file_limit
from rig.payloads import MIB
from rig.report import Figure
from rig.usage import peak_rss_mib
from testkit.client import PATH, bearer
from testkit.ports import LOOPBACK, reserve_port
from testkit.scripted_server import ScriptedServer
from testkit.workspace import Workspace

from . import floods, honest, scenario, sockets
from .hostile import Activity, HostileCaller

SECONDS = 30
QUICK_SECONDS = 8
MAX_MEMORY_MIB = 512
MAX_TRAIL_MIB = 16
# Any reaction counts as this one, except for a request that was never answered.
ANSWERED = "answered"

# Streams come first, while the caller is still within its limits. Tokenless connections come last, so
# that the other activities have their connections before the gateway is full.
ACTIVITIES = [
    Activity("stalled streams", sockets.stall_streams, 0, {"opened": 1}),
    Activity("subscriptions", sockets.open_subscriptions, 0, {ANSWERED: 10}),
    Activity("connections with a token", sockets.hold_connections_with_token, 1, {ANSWERED: 500}),
    Activity("flood", floods.flood_with_calls, 1, {ANSWERED: 5000, "rate_limited": 1}),
    Activity("server that is down", floods.call_the_server_that_is_down, 1, {"upstream_unavailable": 500}),
    Activity("invented names", floods.invent_tool_names, 3, {ANSWERED: 100_000}),
    Activity("tokenless connections", sockets.hold_tokenless_connections, 5, {"closed_by_gateway": 1}),
]


def hostile_neighbour(
    workspace: Workspace, is_quick: bool, activities: Sequence[Activity] = ACTIVITIES
) -> list[Figure]:
    gateway = _start_gateway(workspace)
    trail = gateway.config.with_name("state") / "audit"
    trail_mib_before = _size_mib(trail)
    port, stop = gateway.client.port, threading.Event()
    honest_caller = bearer(issuer.token(0))
    audiences = [issuer.PUBLIC_URL + path for path in (PATH, scenario.DOWN_PATH)]
    hostile = HostileCaller(workspace, port, bearer(issuer.token(1, aud=audiences)), stop)

    with ThreadPoolExecutor(len(honest.PATTERNS) + len(activities)) as pool:
        try:
            calling = [
                pool.submit(honest.call_until, stop, port, honest_caller, pattern)
                for pattern in honest.PATTERNS
            ]
            acting = [pool.submit(_run, activity, hostile) for activity in activities]
            time.sleep(QUICK_SECONDS if is_quick else SECONDS)
        finally:
            stop.set()
    reactions = {activity.title: run.result() for activity, run in zip(activities, acting, strict=True)}
    peak_mib = peak_rss_mib(gateway.process)
    # Stopping writes the records that still wait.
    gateway.process.stop()
    growth_mib = _size_mib(trail) - trail_mib_before

    figures = [
        *(each.result() for each in calling),
        Figure("Hostile neighbour: peak memory", peak_mib, "MiB", MAX_MEMORY_MIB),
        Figure("Hostile neighbour: growth of the trail", growth_mib, "MiB", MAX_TRAIL_MIB),
    ]
    if not is_quick:
        figures.append(_load_figure(activities, reactions))
    return figures


def _start_gateway(workspace: Workspace) -> Gateway:
    raise_open_file_limit(sockets.OPEN_FILES)
    port = ScriptedServer(workspace, scenario.answer).port
    servers = {
        name: {"url": f"http://{LOOPBACK}:{server_port}/mcp", "path": path, "policy": "policy.yaml"}
        for name, server_port, path in [
            ("finance", port, PATH),
            ("down", reserve_port(workspace), scenario.DOWN_PATH),
        ]
    }
    case = Case(policy=scenario.POLICY, config={"servers": servers}, workers=2, unread_log=True)
    # A fixed limit on open files gives the gateway the same limit of connections on every machine.
    return Gateway(workspace, case, port, ["prlimit", f"--nofile={sockets.OPEN_FILES}"])


def _run(activity: Activity, hostile: HostileCaller) -> Counter[str]:
    hostile.stop.wait(activity.starts_after)
    return activity.run(hostile)


def _load_figure(activities: Sequence[Activity], reactions: Mapping[str, Counter[str]]) -> Figure:
    """Tells what the hostile caller achieved, and misses its target if that was too little for a test."""
    too_light = [each.title for each in activities if not _is_enough(each, reactions[each.title])]
    note = "; ".join(f"{title}: {_listed(counts)}" for title, counts in reactions.items())
    if too_light:
        note = f"too little of: {', '.join(too_light)}; {note}"
    return Figure("Hostile neighbour: activities with too little load", len(too_light), target=0, note=note)


def _is_enough(activity: Activity, reactions: Counter[str]) -> bool:
    counts = Counter({**reactions, ANSWERED: reactions.total() - reactions["unanswered"]})
    return all(counts[reaction] >= least for reaction, least in activity.needs.items())


def _listed(reactions: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reaction}" for reaction, count in reactions.most_common()) or "nothing"


def _size_mib(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / MIB
