"""What `secrets` flags in text that should hold few secrets or none. A reader must judge each line."""

import sys
from pathlib import Path

from . import corpus, detectors, servers
from .detectors import Input
from .tables import print_table


def flagged(inputs: list[Input], places: list[str]) -> dict[str, str]:
    """Each distinct value that is flagged, with the line where it first stands."""
    lines: dict[str, str] = {}
    for (text, _), place, matches in zip(inputs, places, detectors.find(inputs, ["secrets"]), strict=True):
        for _, start, end in matches:
            before = text[max(0, start - 50) : start].rpartition("\n")[2].lstrip()
            after = text[end : end + 20].partition("\n")[0]
            value = text[start:end]
            lines.setdefault(
                value, f"{place}: {before}«{value[:60].encode('unicode_escape').decode()}»{after}"
            )
    return lines


def report(folders: list[Path], list_lines: bool) -> None:
    bodies = {name: (inputs, [str(item.key) for item in inputs]) for name, inputs in servers.outputs()}
    files = {"This repository": corpus.repository()}
    for folder in folders:
        files[str(folder)] = corpus.source_files(folder)
        if not files[str(folder)]:
            sys.exit(f"{folder} has no source files")
    for name, texts in files.items():
        bodies[name] = ([Input(text) for text in texts.values()], [path.name for path in texts])

    lines = {name: flagged(inputs, places) for name, (inputs, places) in bodies.items()}
    rows = [
        [name, f"{sum(len(item.text.encode()) for item in inputs) / 1e6:.3f}", len(lines[name])]
        for name, (inputs, _) in bodies.items()
    ]
    print_table("Flagged by `secrets`", ["Text", "MB", "Distinct values"], rows)
    if list_lines:
        for name, values in lines.items():
            print(f"\n### {name}\n", *values.values(), sep="\n")
