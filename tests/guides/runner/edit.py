"""Applies a `diff` block to a file's text, as a reader would by hand."""

from testkit.errors import Fault


def apply_diff(diff: str, text: str) -> str:
    """A line that starts with `@@` separates two changes. Each must fit the file in exactly one place."""
    changes: list[list[str]] = [[]]
    for line in diff.splitlines():
        if line.startswith("@@"):
            changes.append([])
        elif line[:1] in ("", " ", "+", "-"):
            changes[-1].append(line)
        else:
            raise Fault(f"a line of a diff must start with a space, `+` or `-`: {line}")

    lines = text.splitlines()
    for change in filter(None, changes):
        old = [line[1:] for line in change if not line.startswith("+")]
        new = [line[1:] for line in change if not line.startswith("-")]
        starts = [start for start in range(len(lines) + 1) if lines[start : start + len(old)] == old]
        if len(starts) != 1:
            wanted = "\n".join(old)
            raise Fault(f"the file has these lines {len(starts)} times:\n{wanted}\n\nThe file is:\n{text}")
        lines[starts[0] : starts[0] + len(old)] = new
    return "".join(line + "\n" for line in lines)
