"""Runs an HTTP server in a thread of this process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import HTTPServer

from .waiting import POLL_INTERVAL


@contextmanager
def serve_in_thread(server: HTTPServer, interval: float = POLL_INTERVAL) -> Iterator[int]:
    """Yields the server's port. The server checks every `interval` seconds whether it should stop."""
    with server:
        threading.Thread(target=server.serve_forever, args=(interval,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
