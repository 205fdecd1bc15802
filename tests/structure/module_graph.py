"""Which top-level modules of a Rust crate use which others, read from their paths."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""",
    re.DOTALL,
)
PATH_START = re.compile(r"\b(crate::|(?:super::)+)\s*(\{|\w+|\*)")
ROOT_IMPORT = re.compile(r"\buse\s+(?:crate::|self::)?(\w+)::([^;]+);")


def code_of(file: Path) -> str:
    """The file without its comments and literals, which may name any module."""
    return COMMENT_OR_LITERAL.sub(" ", file.read_text())


def first_names_in_group(text: str) -> Iterator[str]:
    """The first name of each path in a group. `text` starts after the group's opening brace."""
    depth = 0
    is_first = True
    for token in re.finditer(r"\w+|[{},]", text):
        if token[0] == "{":
            depth += 1
        elif token[0] == "}":
            depth -= 1
            if depth < 0:
                return
        elif token[0] == ",":
            is_first = depth == 0
        elif is_first:
            is_first = False
            yield token[0]


def names_taken_from_root(code: str, depth: int) -> Iterator[str]:
    """The names that a module, `depth` levels below the crate's root, takes from that root."""
    for path in PATH_START.finditer(code):
        if path[1] != "crate::" and path[1].count("super") != depth:
            continue
        if path[2] == "{":
            yield from first_names_in_group(code[path.end() :])
        else:
            yield path[2]


def module_graph(source: Path) -> dict[str, set[str]]:
    """For each top-level module under `source`, the others that it uses."""
    roots = [file for file in (source / "lib.rs", source / "main.rs") if file.exists()]
    files = [file for file in sorted(source.rglob("*.rs")) if file not in roots]
    graph: dict[str, set[str]] = {Path(file.relative_to(source).parts[0]).stem: set() for file in files}

    # A name that the root imports stands for the module that it comes from.
    module_of: dict[str, str] = {}
    for root in roots:
        for module, names in ROOT_IMPORT.findall(code_of(root)):
            if module in graph:
                module_of.update(dict.fromkeys(re.findall(r"\w+", names), module))
    module_of.update({module: module for module in graph})

    for file in files:
        parts = file.relative_to(source).parts
        module = Path(parts[0]).stem
        depth = len(parts) - (file.name == "mod.rs")
        for name in names_taken_from_root(code_of(file), depth):
            if module_of.get(name, module) != module:
                graph[module].add(module_of[name])
    return graph


def find_cycle(source: Path) -> list[str]:
    """The modules of one cycle, with the first repeated at the end, or an empty list."""
    try:
        TopologicalSorter(module_graph(source)).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []
