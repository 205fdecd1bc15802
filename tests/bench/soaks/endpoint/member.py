"""Usage: member.py NAME LOG stdio|stateless|session [PORT]

A server whose one tool appends its `serial` to LOG, works for a moment, and answers with NAME and the serial.
"""

import json
import os
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
# A kill during this time finds a call that has run and is not yet answered.
WORK_SECONDS = 0.02


class Member:
    def __init__(self, name: str, log: str, is_stateless: bool) -> None:
        self.name = name
        self.is_stateless = is_stateless
        self.sessions: set[str] = set()
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND)

    def answer(self, request: Json) -> bytes:
        result = self._result(request)
        if result is None:
            outcome: Json = {"error": {"code": -32601, "message": "Method not found"}}
        else:
            outcome = {"result": result | {"resultType": "complete"} if self.is_stateless else result}
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}).encode()

    def _result(self, request: Json) -> Json | None:
        capabilities: Json = {"capabilities": {"tools": {}}}
        match request["method"]:
            case "server/discover" if self.is_stateless:
                return capabilities | {"supportedVersions": ["2026-07-28"]}
            case "initialize" if not self.is_stateless:
                info = {"name": self.name, "version": "1"}
                return capabilities | {"protocolVersion": "2025-11-25", "serverInfo": info}
            case "ping" if not self.is_stateless:
                return {}
            case "tools/list":
                return {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]}
            case "tools/call":
                serial = request["params"]["arguments"]["serial"]
                os.write(self._log, f"{serial}\n".encode())
                time.sleep(WORK_SECONDS)
                return {"content": [{"type": "text", "text": f"{self.name} {serial}"}]}
        return None


class Server(ThreadingHTTPServer):
    request_queue_size = 1024
    member: Member


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        self._send(405)

    def do_DELETE(self) -> None:
        self._send(405)

    def do_POST(self) -> None:
        member = self.server.member
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        session = self.headers["Mcp-Session-Id"]
        if not member.is_stateless and request.get("method") == "initialize":
            session = uuid.uuid4().hex
            member.sessions.add(session)
        if not member.is_stateless and session not in member.sessions:
            self._send(404 if session else 400)
        elif "id" in request:
            self._send(200, member.answer(request), session)
        else:
            self._send(202)

    def _send(self, status: int, body: bytes = b"", session: str | None = None) -> None:
        self.send_response_only(status)
        if body:
            self.send_header("Content-Type", "application/json")
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main(name: str, log: str, kind: str, port: str = "") -> None:
    member = Member(name, log, kind == "stateless")
    if kind == "stdio":
        for request in map(json.loads, sys.stdin):
            if "id" in request:
                os.write(1, member.answer(request) + b"\n")
        return
    server = Server(("127.0.0.1", int(port)), Handler)
    server.member = member
    print(json.dumps({"message": "listening"}), flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
