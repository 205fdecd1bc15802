"""Stands in for `npx` and `uvx`, and starts the copy of a package that tests/peers/install has installed."""

import json
import os
import sys
from pathlib import Path

PEERS = Path(__file__).resolve().parents[2] / "peers"


def npx(arguments: list[str]) -> list[str]:
    if arguments[0] in ("-y", "--yes"):
        arguments = arguments[1:]
    # A scoped name starts with `@` too.
    name, _, version = arguments[0][1:].partition("@")
    package = PEERS / "node_modules" / (arguments[0][0] + name)
    if not package.is_dir():
        sys.exit(f"npx: tests/peers/package.json does not have {arguments[0]}")
    manifest = json.loads((package / "package.json").read_text())
    if version and not f"{manifest['version']}.".startswith(f"{version}."):
        sys.exit(f"npx: the guide asks for {arguments[0]}, but the tests have {manifest['version']}")
    programs = manifest["bin"]
    program = programs.get(package.name) or next(iter(programs.values()))
    return ["node", str(package / program), *arguments[1:]]


def uvx(arguments: list[str]) -> list[str]:
    """Picks the first environment that has the package, and each `--with NAME==VERSION`."""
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
            return [str(PEERS / "installed" / requirements.stem / "bin" / program), *arguments[1:]]
    sys.exit(f"uvx: no file in tests/peers/requirements has {' and '.join(wanted)}")


if __name__ == "__main__":
    command = {"npx": npx, "uvx": uvx}[sys.argv[1]](sys.argv[2:])
    os.execvp(command[0], command)
