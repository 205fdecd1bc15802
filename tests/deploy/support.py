"""Paths, commands and text substitution for the tests of deploy/."""

import os
import re
import subprocess
from pathlib import Path

from testkit.paths import BINARY, ROOT

DEPLOY = ROOT / "deploy"
UPSTREAM_DEMO = BINARY.with_name("upstream-demo")


class CommandFailed(Exception):
    pass


def run(*command: str | Path, stdin: str = "", env: dict[str, str] | None = None) -> str:
    """What a command prints, if it succeeds."""
    done = subprocess.run(
        command, input=stdin, env=os.environ | (env or {}), cwd=ROOT, capture_output=True, text=True
    )
    if done.returncode:
        raise CommandFailed(f"{command}\n{done.stdout}{done.stderr}")
    return done.stdout


def replaced(text: str, changes: dict[str, object]) -> str:
    """Makes every change in one pass, the longest match first."""
    pattern = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    return re.sub(pattern, lambda found: str(changes[found[0]]), text)
