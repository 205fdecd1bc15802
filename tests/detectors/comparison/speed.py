"""Throughput on long texts, the cost of a short string, and the growth on repetitive input."""

from . import corpus, detectors
from .detectors import NAMES, Input
from .tables import print_table

SHORT_STRINGS = [
    *map(Input, ["id", "name", "status", "created_at", "description", "amount"]),
    Input("48213", "id"),
    Input("Quarterly report", "name"),
    Input("open", "status"),
    Input("2026-07-03T23:30:59Z", "created_at"),
    Input("Waiting for the customer to reply", "description"),
    Input("129.95", "amount"),
]
# Each of these, repeated, makes some detector start a reading as often as it can.
REPEATED = [
    *["1", "1 ", "1.", "1-", "1:", "::", "4111 ", "123456789 ", "+1 (2", "DE89", "ssn,1234567\n"],
    *["a", "a.", ".a", "é.", "a-", "a@", "a@a.", "%40", "\\", "http://", "www.", "a.com/(", "a.io,"],
    *["password=", 'password="', "password: a ", "pwd=a(", "語://pwd=a(", "token=a("],
    *["key", "key_", "pwd,pwd\n"],
    *["://a:", "Bearer ", "Bearer a", "curl -u a:", "curl -u a:$", "@tcp(", "cookie:", "<secret>"],
    *["sk-", "eyJ-", "eyJa.", "ghp_", "AKIA" + "A2" * 8 + " "],
    *["BEGIN PRIVATE KEY ", "-END PRIVATE KEY\n", "Private-Lines: 1 "],
]


def repetition(piece: str, megabytes: float) -> list[Input]:
    return [Input(piece * (int(megabytes * 1e6) // len(piece.encode())))]


def megabytes_per_second(inputs: list[Input], name: str) -> str:
    megabytes = sum(len(item.text.encode()) for item in inputs) / 1e6
    return f"{megabytes / detectors.seconds(inputs, [name]):,.0f}"


def slowest_piece(name: str) -> str:
    return max(REPEATED, key=lambda piece: detectors.process_seconds(repetition(piece, 1), [name], passes=2))


def report() -> None:
    files = corpus.repository()
    prose = [Input(text) for path, text in files.items() if path.suffix == ".md"]
    source = [Input(text) for path, text in files.items() if path.suffix in {".rs", ".py"}]
    short = SHORT_STRINGS * 2000

    rows = []
    for name in NAMES:
        piece = slowest_piece(name)
        rows.append(
            [
                f"`{name}`",
                megabytes_per_second(prose, name),
                megabytes_per_second(source, name),
                f"{detectors.seconds(short, [name]) / len(short) * 1e9:.0f}",
                megabytes_per_second(repetition(piece, 0.1), name),
                megabytes_per_second(repetition(piece, 10), name),
                f"`{piece!r}`",
            ]
        )
    header = [
        "Detector",
        "Prose, MB/s",
        "Source, MB/s",
        "Short string, ns",
        "Worst of 0.1 MB, MB/s",
        "Of 10 MB",
        "Repeating",
    ]
    print_table("Speed", header, rows)
