"""Drives the policy crate's `detect` example."""

import json
import os
import resource
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
EXAMPLE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/examples/detect"
NAMES = ["secrets", "card", "iban", "us_ssn", "cpf", "email", "phone", "ip", "url"]
# A shorter timing would mostly show how the cost of starting a process varies.
MIN_TIMED_SECONDS = 0.3


class Input(NamedTuple):
    text: str
    key: str | None = None


class Match(NamedTuple):
    """The offsets count characters."""

    detector: str
    start: int
    end: int


def run(inputs: Iterable[Input], detectors: Sequence[str], passes: int) -> list[str]:
    lines = "".join(json.dumps(item._asdict()) + "\n" for item in inputs)
    command = [EXAMPLE, str(passes), *detectors]
    return subprocess.run(
        command, input=lines, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()


def find(inputs: Sequence[Input], detectors: Sequence[str]) -> list[list[Match]]:
    def matches(text: str, line: str) -> list[Match]:
        encoded = text.encode()
        return [
            Match(name, len(encoded[:start].decode()), len(encoded[:end].decode()))
            for name, start, end in json.loads(line)
        ]

    lines = run(inputs, detectors, passes=0)
    return [matches(item.text, line) for item, line in zip(inputs, lines, strict=True)]


def process_seconds(inputs: Sequence[Input], detectors: Sequence[str], passes: int) -> float:
    """The CPU time of one run, which includes starting it and parsing its input."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(inputs, detectors, passes)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime) - (before.ru_utime + before.ru_stime)


def seconds(inputs: Sequence[Input], detectors: Sequence[str]) -> float:
    """The mean CPU time of a pass over all inputs, after the first pass."""
    first = process_seconds(inputs, detectors, passes=1)
    passes = 1
    while True:
        later = process_seconds(inputs, detectors, 1 + passes) - first
        if later >= MIN_TIMED_SECONDS:
            return later / passes
        passes *= 4
