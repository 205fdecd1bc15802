"""Recall, precision and speed beside Presidio, on the labelled texts of presidio-research."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

from . import detectors
from .detectors import Input, Match
from .tables import print_table

DETECTOR_OF = {
    "CREDIT_CARD": "card",
    "IBAN_CODE": "iban",
    "US_SSN": "us_ssn",
    "EMAIL_ADDRESS": "email",
    "IP_ADDRESS": "ip",
    "PHONE_NUMBER": "phone",
}
# The detectors were written with the texts at even positions in view, and never the others.
HALVES = {"Held-back half": slice(1, None, 2), "All texts": slice(None)}

Matches = list[list[Match]]


def run_presidio(texts: list[str], model: str) -> tuple[Matches, dict[str, float]]:
    """Presidio's matches, and the seconds that it takes with and without its language model."""
    # These take seconds to import, and the other parts do not need them.
    import spacy
    import tldextract
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import NlpEngineProvider

    if not (spacy.util.is_package(model) or Path(model).is_dir()):
        sys.exit(f"The spaCy model {model} is not installed. Install it, or give its folder with --model.")
    # The e-mail recognizer would download the public suffix list. This uses the bundled copy.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    provider = NlpEngineProvider()
    provider.nlp_configuration["models"] = [{"lang_code": "en", "model_name": model}]
    engine = AnalyzerEngine(nlp_engine=provider.create_engine())
    entities = list(DETECTOR_OF)
    engine.analyze("Load everything before the timing: a@example.com, 202-555-0143", "en", entities)

    start = time.process_time()
    results = [engine.analyze(text, "en", entities) for text in texts]
    seconds = {"Presidio": time.process_time() - start}

    recognizers = engine.registry.get_recognizers("en", entities)
    start = time.process_time()
    for text in texts:
        for recognizer in recognizers:
            recognizer.analyze(text, entities, None)
    seconds["Presidio's six recognizers without the model"] = time.process_time() - start
    return [[Match(DETECTOR_OF[r.entity_type], r.start, r.end) for r in found] for found in results], seconds


def overlaps(match: Match, label: Match) -> bool:
    return match.start < label.end and label.start < match.end


def score(detector: str, labels: Matches, found: Matches, agree: Callable[[Match, Match], bool]) -> str:
    recalled = []
    correct = []
    for text_labels, text_found in zip(labels, found, strict=True):
        wanted = [label for label in text_labels if label.detector == detector]
        matches = [match for match in text_found if match.detector == detector]
        recalled += [any(agree(match, label) for match in matches) for label in wanted]
        correct += [any(agree(match, label) for label in wanted) for match in matches]
    return " / ".join(f"{sum(hits) / len(hits):.2f}" if hits else "-" for hits in (recalled, correct))


def report(path: Path, model: str) -> None:
    records = json.loads(path.read_text())
    texts = [record["full_text"] for record in records]
    labels = [
        [
            Match(DETECTOR_OF[span["entity_type"]], span["start_position"], span["end_position"])
            for span in record["spans"]
            if span["entity_type"] in DETECTOR_OF
        ]
        for record in records
    ]
    inputs = [Input(text) for text in texts]
    names = list(DETECTOR_OF.values())
    ours = detectors.find(inputs, names)
    theirs, their_seconds = run_presidio(texts, model)

    header = ["Detector", "Labels", "mcp-pep", "Presidio", "mcp-pep, exact", "Presidio, exact"]
    for title, half in HALVES.items():
        rows = []
        for name in names:
            count = sum(label.detector == name for text_labels in labels[half] for label in text_labels)
            scores = [
                score(name, labels[half], found[half], agree)
                for agree in (overlaps, Match.__eq__)
                for found in (ours, theirs)
            ]
            rows.append([f"`{name}`", count, *scores])
        print_table(f"{title}: recall / precision", header, rows)

    our_seconds = detectors.seconds(inputs, names)
    timings = {"mcp-pep": our_seconds, **their_seconds}
    rows = [[name, f"{value * 1000:,.2f}", f"{value / our_seconds:,.0f}"] for name, value in timings.items()]
    print_table(f"CPU time for {len(texts):,} texts", ["Tool", "Milliseconds", "Ratio"], rows)
