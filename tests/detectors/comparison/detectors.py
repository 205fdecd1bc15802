"""Drives the policy crate's `detect` example."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
EXAMPLE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release/examples/detect"
NAMES = ["secrets", "card", "iban", "us_ssn", "cpf", "email", "phone", "ip", "url"]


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

    lines = run(inputs, detectors, passes=0)[:-1]
    return [matches(item.text, line) for item, line in zip(inputs, lines, strict=True)]


def seconds(inputs: Sequence[Input], detectors: Sequence[str], passes: int = 9) -> float:
    """The median time of a pass over all inputs."""
    return statistics.median(json.loads(run(inputs, detectors, passes)[-1]))
