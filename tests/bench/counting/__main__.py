"""Prints the instructions that a call costs in BINARY, and how they change in OTHER."""

import argparse
import sys
from http.client import HTTPException
from pathlib import Path

from rig import command
from rig.report import table_row
from testkit.cli import executable
from testkit.errors import Fault

from .callgrind import schedule_on_one_cpu
from .workloads import WORKLOADS, Workload, measure


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tests/bench/instructions", description=__doc__)
    parser.add_argument("binary", type=Path, metavar="BINARY", help="a release build; the baseline")
    parser.add_argument("other", type=Path, metavar="OTHER", nargs="?", help="a build to compare with it")
    parser.add_argument(
        "--max-rise", type=float, metavar="PERCENT", help="exit with 1 if a count in OTHER rises by more"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep callgrind's profiles there")
    parser.add_argument("--only", choices=[each.name for each in WORKLOADS], help="default: all")
    options = parser.parse_args()
    if options.max_rise is not None and not options.other:
        parser.error("--max-rise needs two binaries")
    return options


def count(binary: Path, label: str, workload: Workload, keep: Path | None) -> float:
    try:
        measurement = measure(binary, workload)
    except (Fault, OSError, HTTPException) as fault:
        sys.exit(f"{workload.title}, with {binary}: {fault}")
    if keep:
        (keep / f"callgrind.out.{workload.name}.{label}").write_bytes(measurement.profile)
    return measurement.instructions_per_call


def main() -> int:
    options = parse_options()
    command.set_up(["valgrind", "nginx"])
    schedule_on_one_cpu()
    binary = executable(options.binary)
    other = executable(options.other) if options.other else None
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)

    headings = [str(options.binary), str(options.other), "Change"] if other else [str(options.binary)]
    print(table_row(["Instructions a call", *headings]))
    print("|---|" + "--:|" * len(headings))
    status = 0
    for workload in WORKLOADS:
        if options.only not in (None, workload.name):
            continue
        baseline = count(binary, "binary", workload, options.keep)
        cells = [workload.title, f"{baseline:,.0f}"]
        if other:
            compared = count(other, "other", workload, options.keep)
            rise = (compared / baseline - 1) * 100
            cells += [f"{compared:,.0f}", f"{rise:+.2f}%"]
            if options.max_rise is not None and rise > options.max_rise:
                cells[-1] += f", over the allowed {options.max_rise:g}%"
                status = 1
        print(table_row(cells), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
