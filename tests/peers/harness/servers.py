"""Real MCP servers, and upstreams that are out of order."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.process import PEERS, Process, python

SERVERS = {
    "python1": python("mcp1", "servers/python1.py"),
    "python2": python("mcp2", "servers/python2.py"),
    "everything": ["node", PEERS / "servers/everything.js"],
}


class Server(Process):
    def __init__(self, name: str, folder: Path) -> None:
        # server-everything has a tool that returns its environment.
        super().__init__(SERVERS[name], folder / f"{name}.log", env={"PATH": os.environ["PATH"]})

    @property
    def url(self) -> str:
        return f"http://{self.wait_for('listening')['listen']}/mcp"


@contextmanager
def broken_upstream(fault: str) -> Iterator[str]:
    """The URL of an upstream that is `down`, is `silent`, or is `locked` against every credential."""
    if fault == "locked":
        with ThreadingHTTPServer(("127.0.0.1", 0), _Unauthorized) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/mcp"
            finally:
                server.shutdown()
        return
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if fault == "silent":
            held.listen()
        yield f"http://127.0.0.1:{held.getsockname()[1]}/mcp"


class _Unauthorized(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response_only(401)
        self.send_header("WWW-Authenticate", 'Bearer error="invalid_token"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_DELETE = do_POST
