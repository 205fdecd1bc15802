"""Figures, as a Markdown table and as JSON."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path

from testkit.errors import Fault
from testkit.workspace import Workspace

from .machine import CPUS, OUTPUT, new_workspace


@dataclass(frozen=True)
class Figure:
    """Lower is better. A figure with no value is a measurement that failed."""

    title: str
    value: float | None
    unit: str = ""
    target: float | None = None
    aim: float | None = None
    note: str = ""
    samples: Mapping[str, object] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        if self.value is None:
            return "failed"
        if self.target is None:
            return ""
        return "met" if self.value <= self.target else "missed"

    def shown(self, number: float | None) -> str:
        if number is None:
            return ""
        if self.unit == "×":
            return f"{number:.2f}×"
        return f"{number:,.0f} {self.unit}" if number >= 100 else f"{number:.3g} {self.unit}".strip()


Results = dict[str, list[Figure]]


def measure_all(binary: Path, measures: Mapping[str, Callable[[Workspace], list[Figure]]]) -> Results:
    """Gives each measure a workspace of its own. One that fails does not stop the rest."""
    results = {}
    for name, measure in measures.items():
        started = time.monotonic()
        try:
            with new_workspace(binary) as workspace:
                results[name] = measure(workspace)
        except (Fault, OSError, HTTPException) as fault:
            results[name] = [Figure(name, None, note=f"{type(fault).__name__}: {fault}")]
        values = ", ".join(figure.shown(figure.value) or figure.note for figure in results[name])
        print(f"{name}: {values} (took {time.monotonic() - started:.0f} s)", file=sys.stderr)
    return results


def exit_status(results: Results) -> int:
    """Returns 1 if any measurement failed or missed its target, and otherwise 0."""
    verdicts = {figure.verdict for figures in results.values() for figure in figures}
    return 1 if verdicts & {"failed", "missed"} else 0


def table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def publish(kind: str, results: Results, binary: Path, is_quick: bool) -> None:
    figures = [(name, figure) for name, figures in results.items() for figure in figures]
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    machine, now = f"{len(CPUS)} CPUs, {model[0]}, Linux {os.uname().release}", datetime.now(UTC)

    print(table_row(["Case", "Measured", "Target", "Aim", "Verdict", "Detail"]))
    print("|---|--:|--:|--:|---|---|")
    for _, figure in figures:
        numbers = map(figure.shown, (figure.value, figure.target, figure.aim))
        print(table_row([figure.title, *numbers, figure.verdict, figure.note]))
    print(f"\n{machine}." + " A quick run: these figures only show that the scripts work." * is_quick)

    rows = [{"case": name, "verdict": figure.verdict, **asdict(figure)} for name, figure in figures]
    run = {"time": now.isoformat(), "machine": machine, "binary": str(binary), "quick": is_quick}
    path = OUTPUT / f"{kind}-{now:%Y%m%d-%H%M%S}.json"
    path.write_text(json.dumps(run | {"figures": rows}, indent=2, ensure_ascii=False) + "\n")
    print(f"wrote {path}", file=sys.stderr)
