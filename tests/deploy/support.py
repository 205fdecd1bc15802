"""Paths, commands and text substitution for the tests of deploy/."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

from testkit.paths import BINARY, ROOT

DEPLOY = ROOT / "deploy"
UPSTREAM_DEMO = BINARY.with_name("upstream-demo")
PACKAGE = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
VERSION = PACKAGE["version"]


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


def copy_libraries(program: Path, root: Path) -> None:
    """Copies the shared libraries that a program loads. A static one has none."""
    listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    for library in re.findall(r"/(\S+) \(0x", listed):
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(f"/{library}", root / library)


def replaced(text: str, changes: dict[str, object]) -> str:
    """Makes every change in one pass, the longest match first."""
    pattern = "|".join(map(re.escape, sorted(changes, key=len, reverse=True)))
    return re.sub(pattern, lambda found: str(changes[found[0]]), text)
