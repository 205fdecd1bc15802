"""Stands in for npx, npm, uvx and uv, with the packages that tests/peers/install has installed."""

import json
import os
import sys
from pathlib import Path

PEERS = Path(__file__).resolve().parents[2] / "peers"


def node_program(spec: str) -> tuple[str, Path]:
    """Returns the name and the file of the program in the package `NAME` or `NAME@VERSION`."""
    # A scoped name starts with `@` too.
    name, _, version = spec[1:].partition("@")
    package = PEERS / "node_modules" / (spec[0] + name)
    if not package.is_dir():
        sys.exit(f"tests/peers/package.json does not have {spec}")
    manifest = json.loads((package / "package.json").read_text())
    if version and not f"{manifest['version']}.".startswith(f"{version}."):
        sys.exit(f"the guide asks for {spec}, but the tests have {manifest['version']}")
    programs = manifest["bin"]
    program = package.name if package.name in programs else next(iter(programs))
    return program, package / programs[program]


def python_program(arguments: list[str]) -> tuple[Path, list[str]]:
    """Reads `[--with PACKAGE]... PACKAGE`, and returns the program and the arguments that are left."""
    wanted = []
    while arguments[0] == "--with":
        wanted.append(arguments[1])
        arguments = arguments[2:]
    wanted.append(arguments[0].replace("@", "=="))
    program = wanted[-1].partition("==")[0]
    for requirements in sorted(PEERS.glob("requirements/*.txt")):
        pins = requirements.read_text().split()
        available = {*pins, *(pin.partition("==")[0] for pin in pins)}
        if available.issuperset(wanted):
            return PEERS / "installed" / requirements.stem / "bin" / program, arguments[1:]
    sys.exit(f"no file in tests/peers/requirements has {' and '.join(wanted)}")


def install(program: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(program)


def main(command: list[str]) -> None:
    match command:
        case ["npx", "-y" | "--yes", spec, *arguments] | ["npx", spec, *arguments]:
            _, program = node_program(spec)
            os.execvp("node", ["node", program, *arguments])
        case ["npm", "install", "--global", "--prefix", prefix, spec]:
            name, program = node_program(spec)
            install(program, Path(prefix) / "bin" / name)
        case ["uvx", *words]:
            program, arguments = python_program(words)
            os.execv(program, [program, *arguments])
        case ["uv", "tool", "install", *words]:
            program, _ = python_program(words)
            install(program, Path.home() / ".local/bin" / program.name)
        case _:
            sys.exit(f"{Path(__file__).name} cannot stand in for `{' '.join(command)}`")


if __name__ == "__main__":
    main(sys.argv[1:])
