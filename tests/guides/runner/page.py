"""Reads a guide's fenced blocks, and decides what the runner does with each."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from testkit.errors import Fault
from testkit.paths import ROOT

GUIDES = ROOT / "docs/guides"
FENCE = re.compile(r"( *)(`{3,}|~{3,})(.*)")
FILE_ACTIONS = ("write", "append", "edit", "shows")
COMMAND_OPTIONS = {"exit", "log", "until", "retry"}


@dataclass
class Block:
    place: str
    # This is `run`, `by-test`, or one of FILE_ACTIONS.
    action: str
    options: dict[str, str]
    text: str
    heading: str
    output: str | None = None


def read_blocks(page: Path) -> list[Block]:
    """Fails on a block that nothing would run or check."""
    blocks: list[Block] = []
    heading, prose = "", ""
    lines = enumerate(page.read_text().splitlines(), 1)
    for number, line in lines:
        fence = FENCE.fullmatch(line)
        if not fence:
            if line.startswith("#"):
                heading = line.lstrip("# ")
            prose += line + "\n"
            continue
        indent, marker, info = fence.groups()
        place = f"{page.name}:{number}"
        text = ""
        for _, inner in lines:
            if inner.strip() == marker:
                break
            text += inner.removeprefix(indent) + "\n"
        else:
            raise Fault(f"{place}: the block is not closed")

        language, *words = shlex.split(info) or [""]
        options = {name: value for name, _, value in (word.partition("=") for word in words)}
        if language in ("text", "json") and not options:
            if not blocks or blocks[-1].action != "run" or blocks[-1].output is not None:
                raise Fault(f"{place}: this output follows no `sh` block")
            blocks[-1].output = text
        elif language != "mermaid":
            blocks.append(Block(place, _action(place, language, options, prose), options, text, heading))
        prose = ""
    return blocks


def _action(place: str, language: str, options: dict[str, str], prose: str) -> str:
    if set(options) == {"by-test"}:
        return "by-test"
    for action in FILE_ACTIONS:
        if set(options) == {action}:
            # The reader cannot see the fence's options.
            if Path(options[action]).name not in prose:
                raise Fault(f"{place}: the text before this block does not name {options[action]}")
            return action
    if language == "sh" and set(options) <= COMMAND_OPTIONS:
        return "run"
    raise Fault(f"{place}: no test runs this block. See tests/guides/README.md.")
