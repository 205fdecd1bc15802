"""Drives the programs in clients/, each of which wraps one SDK's client.

A program reads `{"do": COMMAND, ...}` a line at a time, and answers `{"value": ...}` or `{"error": ...}`.
It holds one connection. Values are what the SDK returned, spelled as on the wire.

    connect(url, token)   the protocol version       use_token(token), close()
    call(tool, arguments) {result, progress}         cancel(tool, arguments), at its first progress
    list(kind)            the entries of all pages   read(uri), prompt(name, arguments)
    subscribe(uri)        next_update(): URI or null complete(prompt, argument, value)
    start_task(tool, arguments) the task's id        finish_task(id), cancel_task(id), list_tasks()
    answer_with(result)   sets the answer to forms   elicited(): the params of each elicitation

With `signs_in` in connect, the SDK finds its own tokens, and `urls_to_open` has what it wants a browser for.

Only typescript1 takes `roots` in connect, and has change_roots(). Both TypeScript programs take
`follows_tools` in connect, and have is_listening() and followed_tools().

The programs answer sampling with "sampled: " and the prompt, and accept each form with {"name": "synthetic"}.
They answer an elicitation by URL with the same action, and add its link to `urls_to_open`.
"""

import json
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.programs import PEERS, python
from testkit.encoding import Json
from testkit.process import Process
from testkit.waiting import LONG_TIMEOUT

CLIENTS = {
    "python1": python("mcp1", "clients/python1.py"),
    "python2": python("mcp2", "clients/python2.py"),
    "typescript1": ["node", PEERS / "clients/typescript1.js"],
    "typescript2": ["node", PEERS / "clients/typescript2.js"],
}


class ClientError(Exception):
    """What the SDK raised. `text` is all that it shows to its caller."""

    def __init__(self, error: Json) -> None:
        super().__init__(error)
        self.text = json.dumps(error)
        self.code: int | str | None = error.get("code")
        self.data: Json = error.get("data") or {}
        self.lost_connection: bool = error.get("lost_connection", False)


class Client(Process):
    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(CLIENTS[name], folder / f"{name}.log", stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def do(self, command: str, **arguments: object) -> Any:  # noqa: ANN401
        self.child.stdin.write(json.dumps({"do": command, **arguments}).encode() + b"\n")
        self.child.stdin.flush()
        is_ready, _, _ = select.select([self.child.stdout], [], [], LONG_TIMEOUT)
        line = self.child.stdout.readline() if is_ready else b""
        if not line:
            self.kill()
            raise RuntimeError(f"{self.name} did not answer `{command}`:\n{self.output()}")
        answer = json.loads(line)
        if "error" in answer:
            raise ClientError(answer["error"])
        return answer.get("value")

    def call(self, tool: str, **arguments: object) -> Json:
        return self.do("call", tool=tool, arguments=arguments)["result"]

    def urls_to_open(self) -> list[str]:
        return [event["url"] for event in self.events() if event.get("message") == "browse"]

    @contextmanager
    def connected(self, url: str, token: str | None = None, **options: object) -> Iterator[str]:
        """Yields the protocol version that the client settled on."""
        version = self.do("connect", url=url, token=token, **options)
        try:
            yield version
        finally:
            if self.is_running():
                self.do("close")


def text_of(result: Json) -> str:
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")
