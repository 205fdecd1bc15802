"""Generated secrets, beside detect-secrets."""

import random
import tempfile
from pathlib import Path

from detect_secrets.core.scan import scan_file
from detect_secrets.settings import default_settings

from . import detectors, key_formats
from .detectors import Input
from .key_formats import Sample
from .tables import print_table

ROUNDS = 10
ENTROPY_PLUGINS = {"Base64 High Entropy String", "Hex High Entropy String"}


def their_findings(samples: list[Sample]) -> list[set[str]]:
    """The plug-ins that report anything in each sample. These settings never verify a key online."""
    findings = []
    with tempfile.TemporaryDirectory() as folder, default_settings():
        for sample in samples:
            path = Path(folder, f"sample.{sample.extension}")
            path.write_text(sample.text)
            findings.append({secret.type for secret in scan_file(str(path))})
    return findings


def covered(samples: list[Sample]) -> list[bool]:
    """Whether one match covers all of each secret."""
    found = detectors.find([Input(sample.text) for sample in samples], ["secrets"])
    return [
        any(match.start <= sample.start and sample.end <= match.end for match in matches)
        for sample, matches in zip(samples, found, strict=True)
    ]


def report(list_misses: bool) -> None:
    rng = random.Random(1)
    known = list(key_formats.samples(ROUNDS, rng))
    samples = [*known, *key_formats.unnamed("Random strings", key_formats.RANDOM_STRINGS, ROUNDS, rng)]
    ours = covered(samples)
    theirs = their_findings(samples)

    def row(title: str, kinds: set[str]) -> list[object]:
        chosen = [index for index, sample in enumerate(samples) if sample.kind in kinds]
        return [
            title,
            len(chosen),
            sum(ours[index] for index in chosen),
            sum(bool(theirs[index] - ENTROPY_PLUGINS) for index in chosen),
            sum(bool(theirs[index]) for index in chosen),
        ]

    kinds = {sample.kind for sample in known}
    rows = [row(kind, {kind}) for kind in sorted(kinds, key=str.lower)]
    rows += [row("All of these", kinds), row("Random strings with no name", {"Random strings"})]
    header = ["Kind", "Samples", "mcp-pep", "detect-secrets", "With its entropy plug-ins"]
    print_table("Generated secrets", header, rows)
    if list_misses:
        for sample, is_covered in zip(known, ours, strict=False):
            if not is_covered:
                print(f"missed: {sample.kind}: {sample.text!r}")
