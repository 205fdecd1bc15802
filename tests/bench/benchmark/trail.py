"""The audit commands, on a trail that the gateway wrote."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rig.load import MAX_RUN_SECONDS
from rig.machine import PROXY_CPU
from rig.report import Figure
from testkit.errors import require
from testkit.issuer import agent_name
from testkit.workspace import Workspace

from .row import Row
from .testbed import Testbed

MAX_SECONDS = 5
MAX_MEMORY_MIB = 64


def _count(output: Path, text: bytes) -> int:
    with output.open("rb") as lines:
        return sum(text in line for line in lines)


def timed_audit_command(
    workspace: Workspace, config: Path, words: Sequence[str]
) -> tuple[float, float, Path]:
    """Returns the command's seconds, its peak memory in MiB, and the file with its output as JSON."""
    output, peak = workspace.file(b""), workspace.file(b"")
    # A child of Python would start with Python's own peak, so GNU time stands between.
    command = ["time", "-f%M", f"-o{peak}", str(workspace.binary), "audit", *words, "--json"]
    started = time.perf_counter()
    with output.open("wb") as stdout:
        run = workspace.start(f"`audit {words[0]}`", [*command, "--config", config], PROXY_CPU, stdout=stdout)
    run.wait_for("it succeeded", run.has_succeeded, MAX_RUN_SECONDS)
    return time.perf_counter() - started, int(peak.read_text()) / 1024, output


def audit_commands(workspace: Workspace, row: Row) -> list[Figure]:
    testbed = Testbed(workspace, row, row.case())
    # A call leaves a decision and an outcome.
    wanted = 2000 if row.quick else 1_000_000
    testbed.ours.load(calls=wanted // 2)
    records = testbed.gateway.metric("mcp_pep_audit_last_record")
    testbed.gateway.process.stop()
    require(records >= wanted, f"the trail has only {records} records")

    def timed(title: str, words: Sequence[str], is_right: Callable[[Path], bool]) -> list[Figure]:
        seconds, mebibytes, output = timed_audit_command(workspace, testbed.gateway.config, words)
        require(is_right(output), f"{title} printed the wrong thing")
        output.unlink()
        return [
            Figure(f"{title}: time", seconds, "s", MAX_SECONDS, note=f"{records:,} records, on one core"),
            Figure(f"{title}: peak memory", mebibytes, "MiB", MAX_MEMORY_MIB),
        ]

    def is_one_agents(output: Path) -> bool:
        own = _count(output, f'"agent":"{agent_name(7)}"'.encode())
        return wanted // 2 // testbed.case.agents <= own == _count(output, b'"agent":')

    def is_verified(output: Path) -> bool:
        report = json.loads(output.read_text())
        return bool(report["ok"] and report["last"] >= records)

    return [
        *timed("`audit search`, one agent", ["search", "--agent", agent_name(7)], is_one_agents),
        *timed("`audit search`, everything", ["search"], lambda output: _count(output, b"{") >= records),
        *timed("`audit verify`", ["verify"], is_verified),
    ]
