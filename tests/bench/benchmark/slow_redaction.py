"""Answers that are made to be slow for `redact`. One value ends each, and shows that all of it was read."""

import json
from functools import partial

from rig.case import Case, policy
from rig.payloads import text_result
from testkit.expect import Expect

from .growth import SMALL_BYTES, growth, repeated
from .row import Row

SLOWEST_FOR_SECRETS = r"://aB1\\_pw="
# This number passes the checksum, and belongs to no card.
CARD = "4242424242424242"
# For each detector, a piece that it reads at length and then rejects, and a synthetic value that it finds.
# Several pieces are the slowest that a random search found.
DETECTORS = {
    "secrets": (SLOWEST_FOR_SECRETS, "AKIA" + "A2B3C4D5E6F7G2H3"),
    "card": ("4111 ", CARD),
    "iban": ("11-RU", "DE89370400440532013000"),
    "us_ssn": ("123456789 ", "078-05-1120"),
    "cpf": ("1.", "529.982.247-25"),
    "email": ("é@é.%40é", "ann@example.com"),
    "phone": ("1 ", "+1 202 555 0100"),
    "ip": (":::::::::::::::::::11::::f:1.1.", "192.0.2.1"),
    "url": (r"\\\1.", "https://example.com/a"),
}
EVERY_DETECTOR = ", ".join(DETECTORS)
# The gateway takes off this many layers of escapes, and enters this many levels of JSON in strings.
ESCAPE_LAYERS = 6
JSON_LEVELS = 7


def _case(matchers: str, sent: str, released: str) -> Case:
    entry = f'results: [{{ name: slow, tools: ["*"], redact: [{matchers}] }}]\n'
    return Case(policy=policy() + entry, answer=text_result(sent), expect=Expect(text_result(released)))


def _ending_in(matchers: str, text: str, value: str, name: str) -> Case:
    return _case(matchers, f"{text} and {value}", f"{text} and [REDACTED:{name}]")


def _detector(name: str, size: int) -> Case:
    piece, value = DETECTORS[name]
    return _ending_in(name, repeated(piece, size), value, name)


def _detector_row(name: str) -> Row:
    title = f"`{name}`, on `{DETECTORS[name][0]}` repeated"
    size = 10_000 if name == "secrets" else SMALL_BYTES
    return growth(name.replace("_", "-"), title, partial(_detector, name), size)


def _expression(expression: str, piece: str, value: str, size: int) -> Case:
    return _ending_in(f"{{ name: own, matches: '{expression}' }}", repeated(piece, size), value, "own")


def _many_matches(size: int) -> Case:
    count = size // len("a@b.co ")
    return _case("email", "a@b.co " * count, "[REDACTED:email] " * count)


def _overshooting_expression(size: int) -> Case:
    """Each search reads to the end of the text for the optional part, and then takes the short match."""
    count = size // len("E-123456 ")
    matcher = "{ name: own, matches: 'E-[0-9]{6}(.*;)?' }"
    return _case(matcher, "E-123456 " * count, "[REDACTED:own] " * count)


def _escaped(letter: str) -> str:
    return f"%{'25' * (ESCAPE_LAYERS - 1)}{ord(letter):02x}"


def _under_escapes(piece: str, size: int) -> Case:
    """A line that has an escape is searched again for each layer."""
    return _ending_in(EVERY_DETECTOR, repeated(piece, size), _escaped(CARD[0]) + CARD[1:], "card")


def _nested_json(size: int) -> Case:
    """The text is parsed and written again at each level."""

    def nested(last: str) -> str:
        text = json.dumps([1] * (size // 2) + [last], separators=(",", ":"))
        for _ in range(JSON_LEVELS - 1):
            text = json.dumps([text])
        return text

    return _case(EVERY_DETECTOR, nested(CARD), nested("[REDACTED:card]"))


ROWS = [
    *map(_detector_row, DETECTORS),
    growth("matches-all", "`email`, on nothing but addresses", _many_matches),
    growth(
        "expression",
        "`matches` with word boundaries, on near misses that are not ASCII",
        partial(_expression, r"\b\w{1,20}-[0-9]{6}\b", "é" * 20 + "-12345 ", "E-123456"),
    ),
    growth("expression-tail", "`matches` with an optional `.*`", _overshooting_expression, small=5000),
    growth(
        "escapes",
        "Every detector, on one slow line under six layers of escapes",
        partial(_under_escapes, SLOWEST_FOR_SECRETS),
        small=10_000,
    ),
    growth(
        "escapes-lines",
        "Every detector, on short lines under six layers of escapes",
        partial(_under_escapes, _escaped("a") + "\n"),
    ),
    growth("nested-json", "Every detector, on digits under seven levels of JSON in strings", _nested_json),
]
