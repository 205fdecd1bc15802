"""Which sibling modules of a Rust crate use each other, read from the paths in their code.

A module stands for its file and for everything below it. Only siblings are compared. A child may
use what its parent's file defines, since Rust code ordinarily keeps a folder's shared types there.
A name that the parent only imports stands for the child that it comes from.

A method call has no path, so an `impl` block in another file than its type's is not seen as used.
"""

import re
from collections.abc import Iterator
from pathlib import Path

# The names that lead to a module or an item. The crate's root has the empty path.
RustPath = tuple[str, ...]
# For each child of one module, the siblings that it uses.
Graph = dict[str, set[str]]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""",
    re.DOTALL,
)
INLINE_TESTS = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{$.*?^\}$", re.DOTALL | re.MULTILINE)
USE_DECLARATION = re.compile(r"\buse\s+([^;]+);")
PATH_IN_CODE = re.compile(r"\b\w+(?:::\w+)+")


def code_of(file: Path) -> str:
    """The file without its comments, literals and unit tests, which may name any module."""
    return INLINE_TESTS.sub(" ", COMMENT_OR_LITERAL.sub(" ", file.read_text()))


def imports_in(code: str) -> Iterator[tuple[str, RustPath]]:
    """Each name that a `use` declaration brings in, with its path as it is written."""
    for declaration in USE_DECLARATION.findall(code):
        prefixes: list[RustPath] = [()]
        for text, delimiter in re.findall(r"([^{},]*)([{},])", declaration + ","):
            written, _, alias = text.partition(" as ")
            names = re.findall(r"\w+|\*", written)
            path = (*prefixes[-1], *(name for name in names if name != "self"))
            if delimiter == "{":
                prefixes.append(path)
            elif names:
                yield alias.strip() or path[-1], path
            if delimiter == "}":
                prefixes.pop()


class Crate:
    """The code and the imports of each module under a `src` folder."""

    def __init__(self, source: Path) -> None:
        self.code: dict[RustPath, str] = {}
        for file in sorted(source.rglob("*.rs")):
            module = file.relative_to(source).with_suffix("").parts
            if module[-1] == "mod" or module in [("lib",), ("main",)]:
                module = module[:-1]
            self.code[module] = self.code.get(module, "") + code_of(file)
        self.imports = {module: dict(imports_in(code)) for module, code in self.code.items()}

    def resolve(self, module: RustPath, path: RustPath, seen: frozenset = frozenset()) -> RustPath:
        """The module of this crate in which a path that is written in `module` ends.

        `seen` has the imports that were followed, since one such as `use time::time` names itself.
        """
        for name in path:
            imported = self.imports.get(module, {}).get(name)
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.code:
                module = (*module, name)
            elif imported and (module, name) not in seen:
                return self.resolve(module, imported, seen | {(module, name)})
            elif name != "self":
                break
        return module

    def modules_used_by(self, module: RustPath) -> set[RustPath]:
        code = self.code[module]
        paths = [path for _, path in imports_in(code)]
        paths += [tuple(path.split("::")) for path in PATH_IN_CODE.findall(code)]
        return {self.resolve(module, path) for path in paths}


def module_graphs(source: Path) -> dict[RustPath, Graph]:
    """For each module under `source` whose children use each other, the graph of those children."""
    crate = Crate(source)
    graphs: dict[RustPath, Graph] = {}
    for module in crate.code:
        for used in crate.modules_used_by(module):
            for depth, (own_name, used_name) in enumerate(zip(module, used, strict=False)):
                if own_name != used_name:
                    graph = graphs.setdefault(module[:depth], {})
                    graph.setdefault(own_name, set()).add(used_name)
                    break
    return graphs


def reachable_from(start: str, graph: Graph) -> set[str]:
    reached: set[str] = set()
    pending = [start]
    while pending:
        new = graph.get(pending.pop(), set()) - reached
        reached |= new
        pending.extend(new)
    return reached


def modules_in_cycles(source: Path) -> dict[str, set[str]]:
    """For each module whose children have a cycle, the children that are part of one."""
    found = {}
    for parent, graph in module_graphs(source).items():
        children = {name for name in graph if name in reachable_from(name, graph)}
        if children:
            found["::".join(("crate", *parent))] = children
    return found
