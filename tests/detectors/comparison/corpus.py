"""Reads bodies of text from disk."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from .detectors import ROOT

SOURCE_SUFFIXES = {
    *(".py", ".pyi", ".js", ".mjs", ".cjs", ".ts", ".rs", ".go", ".c", ".h", ".sh"),
    *(".md", ".rst", ".txt", ".json", ".yaml", ".yml", ".toml", ".cfg", ".ini"),
}


def read(paths: Iterable[Path]) -> dict[Path, str]:
    """The files that hold UTF-8 text."""
    texts = {}
    for path in paths:
        try:
            texts[path] = path.read_text(encoding="utf-8")
        except (UnicodeDecodeError, OSError):
            continue
    return texts


def repository() -> dict[Path, str]:
    names = subprocess.check_output(["git", "-C", ROOT, "ls-files"], text=True).splitlines()
    return read(ROOT / name for name in names)


def source_files(folder: Path) -> dict[Path, str]:
    return read(sorted(path for path in folder.rglob("*") if path.suffix in SOURCE_SUFFIXES))
