"""One bash that keeps its variables, functions, folder and jobs from one block to the next."""

import os
import shlex
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testkit.errors import Fault
from testkit.waiting import WaitTimeout, eventually

# The trap notes a command that fails before the last one. Unlike `set -e`, it leaves the shell running.
WRAPPER = """
_first_failure=
source {script} </dev/null >>{output} 2>&1
_status=$?
trap - ERR
printf '%s\\n' "${{_first_failure:-$_status}} $PWD" >{done}
"""
TRAP = "trap '_first_failure=${_first_failure:-$?}' ERR; "


@dataclass
class Result:
    status: int
    output: str


class Shell:
    def __init__(self, folder: Path, scratch: Path, env: Mapping[str, str]) -> None:
        self.folder = folder
        # A background job keeps writing to the file of the block that started it.
        self.output_files: list[Path] = []
        self._scratch = scratch
        self._bash = subprocess.Popen(
            ["bash", "--norc", "--noprofile"],
            stdin=subprocess.PIPE,
            cwd=folder,
            env=env,
            text=True,
            start_new_session=True,
        )

    def run(self, commands: str) -> Result:
        """The status is that of the first command that failed. The output includes standard error."""
        number = len(self.output_files)
        files = {name: self._scratch / f"{number}.{name}" for name in ("script", "output", "done")}
        files["script"].write_text(TRAP + commands)
        files["output"].touch()
        files["done"].touch()
        self.output_files.append(files["output"])
        quoted = {name: shlex.quote(str(path)) for name, path in files.items()}
        print(WRAPPER.format(**quoted), file=self._bash.stdin, flush=True)

        def has_ended() -> bool:
            return files["done"].read_text().endswith("\n") or self._bash.poll() is not None

        with suppress(WaitTimeout):
            eventually(has_ended, "the commands")
        output = files["output"].read_text(errors="replace")
        status, _, folder = files["done"].read_text().rstrip("\n").partition(" ")
        if not status:
            raise Fault(f"the commands hung or ended the shell, after printing:\n{output}")
        self.folder = Path(folder)
        return Result(int(status), output)

    def close(self) -> None:
        """Kills the whole session, because a gateway puts each stdio server in a process group of its own."""

        def is_empty() -> bool:
            members = _session_members(self._bash.pid)
            for pid in members:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not members

        eventually(is_empty, "the guide's processes to end")
        self._bash.communicate()


def _session_members(session: int) -> list[int]:
    members = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            state, _, _, its_session, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            if int(its_session) == session and state != "Z":
                members.append(int(pid))
    return members
