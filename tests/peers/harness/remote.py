"""mcp-remote, with the test in the place of an application that speaks only stdio."""

import itertools
import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.applications import PROGRAMS
from harness.clients import ClientError
from testkit.encoding import Json
from testkit.messages import message
from testkit.process import Process


class Remote(Process):
    def __init__(self, url: str, environment: Mapping[str, str], *options: str) -> None:
        home = Path(environment["HOME"])
        # The flag is needed only for a gateway on 127.0.0.2, and not on 127.0.0.1.
        command = [PROGRAMS / "mcp-remote", url, *options, "--allow-http"]
        # The test opens the browser, so the program that mcp-remote starts for that does nothing.
        environment = {**environment, "BROWSER": "true"}
        self._ids = itertools.count(1)
        self._received = home / "received"
        with self._received.open("wb") as output:
            super().__init__(command, home / "remote.log", environment, stdin=subprocess.PIPE, stdout=output)

    def initialize(self) -> None:
        info = {"name": "synthetic", "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
        self._send(method="notifications/initialized")

    def call(self, tool: str, **arguments: object) -> Json:
        return self.request("tools/call", name=tool, arguments=arguments)

    def request(self, method: str, **params: object) -> Json:
        request_id = next(self._ids)
        self._send(id=request_id, method=method, params=params)
        [answer] = self.wait_for(f"it answered {method}", lambda: self._answers_to(request_id))
        if "error" in answer:
            raise ClientError(answer["error"])
        return answer["result"]

    def urls_to_open(self) -> list[str]:
        return re.findall(r"Please authorize this client by visiting:\n(\S+)\n", self.output())

    def _send(self, **members: object) -> None:
        self.child.stdin.write(message(**members) + b"\n")
        self.child.stdin.flush()

    def _answers_to(self, request_id: int) -> list[Json]:
        whole_lines = self._received.read_text().split("\n")[:-1]
        return [found for found in map(json.loads, whole_lines) if found.get("id") == request_id]
