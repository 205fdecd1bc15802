"""Real MCP servers, and upstreams that are out of order."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.programs import PEERS, python
from testkit.encoding import Json
from testkit.http_server import serve_in_thread
from testkit.ports import LOOPBACK, reserve_port
from testkit.process import Process

SERVERS = {
    "python1": python("mcp1", "servers/python1.py"),
    "python2": python("mcp2", "servers/python2.py"),
    "everything": ["node", PEERS / "servers/everything.js"],
}
_EVERYTHING = PEERS / "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
STDIO_COMMANDS = {
    "python1": [*SERVERS["python1"], "--stdio"],
    "python2": [*SERVERS["python2"], "--stdio"],
    "everything": ["node", _EVERYTHING, "stdio"],
}
# These have only tools with an `outputSchema`.
TYPED_SERVERS = {
    "typed-python1": python("mcp1", "servers/typed_python.py"),
    "typed-python2": python("mcp2", "servers/typed_python.py"),
    "typed-typescript1": ["node", PEERS / "servers/typed_typescript.js"],
}


class Server(Process):
    def __init__(self, name: str, folder: Path, *options: str, **environment: str) -> None:
        command = [*(SERVERS | TYPED_SERVERS)[name], *options]
        # server-everything has a tool that returns its environment.
        super().__init__(command, folder / f"{name}.log", env={"PATH": os.environ["PATH"], **environment})

    @property
    def url(self) -> str:
        return f"http://{self.wait_for_event('listening')['listen']}/mcp"


def stdio_server(name: str, *options: str, **environment: str) -> Json:
    """The settings with which a gateway starts the server itself."""
    # One of server-everything's tools downloads any URL, unless given a list of hosts.
    environment["GZIP_ALLOWED_DOMAINS"] = "none.invalid"
    return {"command": [*map(str, STDIO_COMMANDS[name]), *options], "env": environment, "stderr": True}


@contextmanager
def broken_upstream(fault: str) -> Iterator[str]:
    """The URL of an upstream that is `down`, is `silent`, or is `locked` against every credential."""
    with ExitStack() as stack:
        if fault == "locked":
            port = stack.enter_context(serve_in_thread(ThreadingHTTPServer((LOOPBACK, 0), _Unauthorized)))
        elif fault == "silent":
            port = stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1]
        else:
            port = reserve_port(stack)
        yield f"http://{LOOPBACK}:{port}/mcp"


class _Unauthorized(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response_only(401)
        self.send_header("WWW-Authenticate", 'Bearer error="invalid_token"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_DELETE = do_POST
