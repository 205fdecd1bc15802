"""The options and the set-up that the commands share."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

from testkit.cli import executable, exit_on_signals, require_tools
from testkit.paths import ROOT

from .machine import CPUS, LOAD_CPU, OUTPUT

LOAD_TOOLS = ["wrk", "nginx", "h2load", "time", "redis-server"]


def parser(program: str, purpose: str, names: Collection[str]) -> argparse.ArgumentParser:
    def cases(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in names]:
            raise argparse.ArgumentTypeError(f"no case is named {', '.join(unknown)}")
        return text.split(",")

    options = argparse.ArgumentParser(program, description=purpose, epilog=f"Cases: {', '.join(names)}")
    options.add_argument("--only", type=cases, default=list(names), metavar="CASE,...", help="default: all")
    options.add_argument("--binary", type=Path, metavar="PATH", help="default: build the release binary")
    options.add_argument("--quick", action="store_true", help="tiny counts, to try the scripts")
    return options


def prepare(binary: Path | None) -> Path:
    """Checks that the machine can run a load, and returns the binary to measure."""
    if len(CPUS) < 2:
        sys.exit("Two CPUs are needed: one for the proxy and one for the load.")
    set_up(LOAD_TOOLS)
    binary = executable(binary) if binary else _build()
    os.sched_setaffinity(0, LOAD_CPU)
    return binary


def set_up(tools: Collection[str]) -> None:
    """Checks that `tools` are installed, makes the output folder, and arranges to clean up on a signal."""
    require_tools(tools)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    exit_on_signals()


def guided_binary(given: Path | None) -> Path:
    if given:
        return executable(given)
    if status := subprocess.run([ROOT / "release" / "build"], stdout=sys.stderr, check=False).returncode:
        sys.exit(status)
    return ROOT / "target" / "guided" / "mcp-pep"


def _build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--workspace", "--bin", "mcp-pep"]
    build = subprocess.run(
        [*command, "--message-format=json-render-diagnostics"], cwd=ROOT, stdout=subprocess.PIPE, check=False
    )
    if build.returncode:
        sys.exit(build.returncode)
    messages = map(json.loads, build.stdout.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))
