"""An MCP server in this process, for tests whose answers depend on the request. It is not fast."""

import json
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .http_server import serve_in_thread
from .messages import message, method_not_found
from .ports import LOOPBACK

# A small buffer keeps the kernel's memory low when many streams are stalled.
SEND_BUFFER = 32 * 1024


@dataclass(frozen=True)
class Received:
    message: Mapping[str, Any]
    headers: Message

    @property
    def method(self) -> str:
        return str(self.message.get("method"))

    @property
    def tool(self) -> str | None:
        return self.message["params"]["name"] if self.method == "tools/call" else None


@dataclass(frozen=True)
class Reply:
    """A JSON-RPC result, which is sent under the request's id."""

    result: Mapping[str, object]
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OpenStream:
    """The first events of a stream, which then stays open until the gateway closes it."""

    events: bytes


# A script returns `None` for a method that the server does not have.
Script = Callable[[Received], Reply | OpenStream | None]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "ScriptedServer"

    def do_POST(self) -> None:
        call_id, answer = self._ask_script()
        if call_id is None:
            self._send(202, b"", {})
        elif isinstance(answer, OpenStream):
            self._stream(answer.events)
        elif isinstance(answer, Reply):
            self._send(200, message(id=call_id, result=answer.result), answer.headers)
        else:
            self._send(200, method_not_found(call_id), {})

    def _ask_script(self) -> tuple[object, Reply | OpenStream | None]:
        """The request is freed when this returns, so that an open stream does not keep a large one."""
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        parsed = json.loads(body)
        return parsed.get("id"), self.server.script(Received(parsed, self.headers))

    def _send(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, events: bytes) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(events)
        # The gateway sends nothing more, so this returns when it closes the connection.
        self.rfile.read(1)

    def log_message(self, format: str, *arguments: object) -> None:
        """A line for each request would bury the report."""


class ScriptedServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, stack: ExitStack, script: Script) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.script = script
        self.port = stack.enter_context(serve_in_thread(self, interval=0.05))

    def handle_error(self, *_: object) -> None:
        # The gateway may close a connection at any time, so only other errors are printed.
        if not isinstance(sys.exception(), ConnectionError):
            traceback.print_exc()
