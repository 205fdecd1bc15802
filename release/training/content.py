"""Synthetic text and rows, the same in every run."""

import random

VOCABULARY = """
printer laptop badge queue restart cable monitor request approved waiting the a of after before was is
not could user office floor network licence renewed replaced Montréal São 42 2027 (again) "urgent" ok,
"""
WORDS = VOCABULARY.split()
ADDRESS = "desk@example.com"


def text(words: int) -> str:
    chosen = random.Random(words).choices(WORDS, k=words)
    lines = [" ".join(chosen[start : start + 40]) for start in range(0, words, 40)]
    return ".\n".join(lines) + f". Write to {ADDRESS}."


def rows(count: int) -> list[dict[str, object]]:
    return [
        {
            "ticket": 1000 + number * 37,
            "owner": f"user-{number % 50}",
            "phone": f"555-01{number % 100:02}",
            "hours": number % 17 / 4,
            "open": number % 2 == 0,
            "watchers": [number % 7, number % 11][: number % 3],
            "place": {"site": WORDS[number % len(WORDS)], "room": None},
        }
        for number in range(count)
    ]


def tools() -> list[dict[str, object]]:
    names = [f"{verb}_{number}" for verb in ("get", "search", "close") for number in range(12)]
    schema = {"type": "object", "properties": {"query": {"type": "string"}}}
    return [{"name": name, "description": text(25), "inputSchema": schema} for name in names]
