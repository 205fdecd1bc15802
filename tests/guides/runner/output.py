"""Compares the output that a guide shows with the real output."""

import re

ELLIPSIS = "..."
# Each of these differs from run to run, so an example of one stands for any other of its kind.
VARYING = [
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?",
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    r"\b[0-9a-f]{12,}\b",
]
PLACEHOLDER = re.compile("|".join(f"({pattern})" for pattern in [*VARYING, re.escape(ELLIPSIS)]))


def matches(shown: str, real: str) -> bool:
    pattern = "".join(_line_pattern(line) for line in _lines(shown))
    return re.fullmatch(pattern, "".join(line + "\n" for line in _lines(real))) is not None


def _lines(text: str) -> list[str]:
    """Drops blank lines and evens out spaces, because a table's columns move with what is in them."""
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _line_pattern(line: str) -> str:
    if line == ELLIPSIS:
        return r"(?:.*\n)*?"
    pattern, position = "", 0
    for found in PLACEHOLDER.finditer(line):
        kind = next(index for index, group in enumerate(found.groups()) if group)
        pattern += re.escape(line[position : found.start()]) + [*VARYING, ".*"][kind]
        position = found.end()
    return pattern + re.escape(line[position:]) + r"\n"
