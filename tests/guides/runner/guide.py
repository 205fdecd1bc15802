"""Follows a guide block by block, as its reader would."""

import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from testkit.errors import Fault, require
from testkit.paths import BINARY
from testkit.waiting import WaitTimeout, eventually

from .edit import apply_diff
from .output import matches
from .page import Block, read_blocks
from .shell import Shell

SHOWN_HOME = "/home/you"
RETRY_INTERVAL = 0.1
# A failure quotes this many characters from the end of each log.
QUOTED_LOG = 1500


class Guide:
    def __init__(self, page: Path, folder: Path) -> None:
        self.remaining = read_blocks(page)
        self.home = folder / "home"
        # This is the real output of the last `sh` block.
        self.output = ""
        self._programs = folder / "bin"
        self._substitutions: dict[str, str] = {}
        scratch = folder / "blocks"
        for each in (self.home, self._programs, scratch):
            each.mkdir()

        # Otherwise the shell would find whichever mcp-pep is installed on this machine.
        require(BINARY.is_file(), f"{BINARY} does not exist. Build it, or set MCP_PEP.")
        (self._programs / "mcp-pep").symlink_to(BINARY)
        launcher = shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("launcher.py"))])
        for name in ("npx", "npm", "uvx", "uv"):
            self.program(name, f'exec {launcher} {name} "$@"')
        env = {"HOME": str(self.home), "PATH": f"{self._programs}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
        self._shell = Shell(self.home, scratch, env)
        self.substitute(SHOWN_HOME, str(self.home))

    @property
    def folder(self) -> Path:
        """The shell's current folder."""
        return self._shell.folder

    def substitute(self, shown: str, real: str) -> None:
        """Puts `real` in place of `shown` in all later blocks, including the output that they show."""
        self._substitutions[shown] = real

    def program(self, name: str, script: str) -> None:
        """Puts a bash script first on the reader's PATH."""
        path = self._programs / name
        path.unlink(missing_ok=True)
        path.write_text(f"#!/usr/bin/env bash\nset -eu\n{script}\n")
        path.chmod(0o755)

    def sh(self, commands: str) -> str:
        """Runs the test's own commands in the reader's shell, and returns their output."""
        result = self._shell.run(commands)
        require(result.status == 0, f"`{commands}` exited with {result.status}:\n{result.output}")
        return result.output

    def run(self) -> None:
        """Runs all the blocks that are left."""
        self._run_blocks(len(self.remaining))

    def run_until(self, heading: str) -> None:
        """Stops before the first block under this heading."""
        self._run_blocks(self._find(heading, lambda block: block.heading == heading))

    def run_through(self, text: str) -> str:
        """Stops after the next block that contains `text`, and returns the last real output."""
        self._run_blocks(self._find(text, lambda block: text in block.text) + 1)
        return self.output

    def take(self) -> str:
        """Runs up to the next `by-test` block, and returns its text for the test to use or check."""
        self._run_blocks(self._find("by-test", lambda block: block.action == "by-test"))
        return self._real(self.remaining.pop(0).text)

    def close(self) -> None:
        self._shell.close()

    def _find(self, what: str, is_wanted: Callable[[Block], bool]) -> int:
        for index, block in enumerate(self.remaining):
            if is_wanted(block):
                return index
        raise Fault(f"none of the blocks that are left has {what!r}")

    def _run_blocks(self, count: int) -> None:
        for _ in range(count):
            block = self.remaining.pop(0)
            try:
                self._run_block(block)
            except Fault as fault:
                logs = "".join(
                    f"\n--- The end of {log.name}:\n{log.read_text(errors='replace')[-QUOTED_LOG:]}"
                    for log in self._log_files()
                )
                raise Fault(f"{block.place}:\n{block.text}\n{fault}{logs}") from None

    def _run_block(self, block: Block) -> None:
        require(block.action != "by-test", "the test must `take()` this block")
        text = self._real(block.text)
        if block.action == "run":
            self._run_commands(block, text)
            return
        path = self.folder / self._real(block.options[block.action].replace("~", SHOWN_HOME))
        if block.action == "write":
            path.write_text(text)
            return
        require(path.is_file(), f"{path} does not exist")
        old = path.read_text()
        if block.action == "append":
            path.write_text(old + text)
        elif block.action == "edit":
            path.write_text(apply_diff(text, old))
        else:
            require(matches(text, old), f"the file is:\n{self._shown(old)}")

    def _run_commands(self, block: Block, commands: str) -> None:
        log_sizes = {log: log.stat().st_size for log in self._log_files() + self._shell.output_files}
        problem = self._attempt(block, commands)
        if problem and "retry" in block.options:
            with suppress(WaitTimeout):
                eventually(lambda: not self._attempt(block, commands), "the output", interval=RETRY_INTERVAL)
                problem = None
        # pytest shows this with `-s`, so that an author can copy real output into the guide.
        print(f"--- {block.place}\n{block.text}--- printed\n{self._shown(self.output)}")
        require(not problem, f"{problem}. The real output is:\n{self._shown(self.output)}")

        if wanted := block.options.get("log"):
            eventually(lambda: self._has_logged(self._real(wanted), log_sizes), f"a log to say {wanted!r}")
        if condition := block.options.get("until"):
            condition = self._real(condition)
            eventually(lambda: self._shell.run(condition).status == 0, condition, interval=RETRY_INTERVAL)

    def _attempt(self, block: Block, commands: str) -> str | None:
        """Returns what went wrong, if anything did."""
        result = self._shell.run(commands)
        self.output = result.output
        if result.status != int(block.options.get("exit", 0)):
            return f"the exit status was {result.status}"
        if block.output is not None and not matches(self._real(block.output), result.output):
            return f"the guide shows:\n{block.output}\nThat is not what was printed"
        return None

    def _log_files(self) -> list[Path]:
        return sorted(self.folder.glob("*.log"))

    def _has_logged(self, text: str, old_sizes: dict[Path, int]) -> bool:
        logs = self._log_files() + self._shell.output_files
        return any(text.encode() in log.read_bytes()[old_sizes.get(log, 0) :] for log in logs)

    def _real(self, text: str) -> str:
        for shown, real in self._substitutions.items():
            text = text.replace(shown, real)
        return text

    def _shown(self, text: str) -> str:
        for shown, real in reversed(self._substitutions.items()):
            text = text.replace(real, shown) if real else text
        return text
