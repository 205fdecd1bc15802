"""The processes that a gateway has started."""

from contextlib import suppress
from pathlib import Path

from testkit.process import Process


def descendants(process: Process) -> dict[int, list[str]]:
    """Returns the command line of each living descendant, by its id."""
    children: dict[int, list[int]] = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            state, parent = path.read_text(errors="replace").rpartition(")")[2].split()[:2]
            if state != "Z":
                children.setdefault(int(parent), []).append(int(path.parent.name))
    found = {}
    pending = list(children.get(process.child.pid, []))
    while pending:
        pid = pending.pop()
        pending += children.get(pid, [])
        with suppress(FileNotFoundError, ProcessLookupError):
            found[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    return found
