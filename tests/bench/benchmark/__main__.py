"""Measures what a call through the gateway costs. Exits with 1 on a failure or a missed target."""

import argparse
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from rig import command, report
from rig.machine import new_workspace
from testkit.errors import Fault
from testkit.workspace import Workspace

from .chart import chart
from .row import Row
from .rows import ROWS
from .testbed import Testbed

HOLD_SECONDS = 30
QUICK_SECONDS = 0.3


def hold(binary: Path, row: Row, seconds: float) -> None:
    with new_workspace(binary) as workspace:
        testbed = Testbed(workspace, replace(row, seconds=seconds), row.case())
        print(testbed.gateway.process.child.pid, flush=True)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            testbed.ours.run_round()
        print(f"{testbed.ours.cpu_us:,.1f} µs a call, {testbed.ours.rate:,.0f} calls/s", file=sys.stderr)


def adjusted(row: Row, options: argparse.Namespace) -> Row:
    if options.quick:
        row = replace(row, quick=True, rounds=1, seconds=QUICK_SECONDS)
    return replace(row, rounds=options.rounds or row.rounds, seconds=options.seconds or row.seconds)


def measure(row: Row, guided_binary: Path | None, workspace: Workspace) -> list[report.Figure]:
    if row.guided and guided_binary:
        workspace.binary = guided_binary
    return row.measure(workspace, row)


def main() -> int:
    names = [row.name for row in ROWS]
    parser = command.parser("tests/bench/run", __doc__, names)
    parser.add_argument("--guided", type=Path, metavar="PATH", help="default: run release/build")
    parser.add_argument("--rounds", type=int, metavar="N", help="default: each case's own")
    parser.add_argument("--seconds", type=float, metavar="S", help="of a round, or of --hold")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the headline ratios as SVG")
    parser.add_argument(
        "--hold", choices=names, metavar="CASE", help="print the warm gateway's pid, and keep it under load"
    )
    options = parser.parse_args()
    if any(number is not None and number <= 0 for number in (options.rounds, options.seconds)):
        parser.error("--rounds and --seconds must be above 0")
    rows = {row.name: adjusted(row, options) for row in ROWS}
    guided_binary = None
    if not options.hold and any(rows[name].guided for name in options.only):
        guided_binary = command.guided_binary(options.guided)
    binary = command.prepare(options.binary)
    if options.hold:
        try:
            hold(binary, rows[options.hold], options.seconds or HOLD_SECONDS)
        except Fault as fault:
            sys.exit(str(fault))
        return 0

    measures = {name: partial(measure, rows[name], guided_binary) for name in options.only}
    results = report.measure_all(binary, measures)
    report.publish("run", results, binary, options.quick)
    if options.chart:
        options.chart.write_text(chart([results[name][0] for name in results if rows[name].charted]))
    return report.exit_status(results)


if __name__ == "__main__":
    sys.exit(main())
