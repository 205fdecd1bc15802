"""Starts the applications that people use as MCP clients."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.programs import PEERS
from testkit.waiting import LONG_TIMEOUT

PROGRAMS = PEERS / "node_modules/.bin"
# Packages' install scripts are not run here, and this is Claude Code's launcher for that case.
CLAUDE = ["node", PEERS / "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"]
GEMINI = [PROGRAMS / "gemini"]


def run(environment: Mapping[str, str], *command: str | Path) -> str:
    done = subprocess.run(
        command,
        env=environment,
        cwd=Path(environment["HOME"]) / "project",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=LONG_TIMEOUT,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout
