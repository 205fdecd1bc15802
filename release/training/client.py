"""One agent, which makes a weighted mix of calls and checks each answer."""

import asyncio
import json
import random
from contextlib import closing
from dataclasses import dataclass, field

import content
import http_messages

STATELESS = "2026-07-28"
WITH_SESSIONS = "2025-06-18"
CLIENT = {"name": "training", "version": "1"}


@dataclass(frozen=True)
class Call:
    weight: int
    path: str
    # A call with no tool is a list.
    tool: str | None
    arguments: dict[str, object] = field(default_factory=dict)
    expected: str = content.ADDRESS


UPDATE = {"queue": "hardware", "priority": 2, "comment": "Replaced the cable."}
MIX = [
    Call(200, "tickets", "get_ticket", {"ticket": 4711}),
    Call(200, "tickets", "update_ticket", UPDATE),
    Call(100, "wiki", "get_page", {"size": 60, "stream": True}),
    Call(100, "tickets", "update_ticket", UPDATE | {"stream": True}),
    Call(4, "wiki", "get_page", {"size": 15_000}),
    Call(2, "wiki", "search_rows", {"size": 400, "stream": True}, "555-01"),
    Call(3, "tickets", "update_ticket", UPDATE | {"comment": content.text(12_000)}),
    Call(3, "tickets", "attach_rows", UPDATE | {"rows": content.rows(500)}),
    Call(20, "tickets", None, expected="search_11"),
    Call(20, "tickets", "purge_queue", expected="no-purge"),
    Call(10, "tickets", "update_ticket", UPDATE | {"priority": "2"}, "invalid_arguments"),
    Call(100, "desk", "tickets__get_ticket", {"ticket": 4711}),
    Call(5, "desk", None, expected="wiki__search_11"),
    Call(60, "customers", "get_customer", {"size": 12}, "[REDACTED:email]"),
    Call(20, "customers", "get_mail", {"size": 80, "stream": True}, "[REDACTED:email]"),
    Call(3, "customers", "get_mail", {"size": 9000}, "[REDACTED:email]"),
    Call(10, "customers", "search_rows", {"size": 150}, "u***-*"),
    Call(60, "customers", "update_ticket", UPDATE),
]


class Agent:
    def __init__(self, port: int, token: str, version: str) -> None:
        self._port, self._token, self._version = port, token, version
        self._sessions: dict[str, str] = {}
        self._last_id = 0

    async def run(self, calls: int, seed: int) -> None:
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        with closing(self._writer):
            for call in random.Random(seed).choices(MIX, [call.weight for call in MIX], k=calls):
                await self._make(call)

    async def _make(self, call: Call) -> None:
        if self._version == WITH_SESSIONS and call.path not in self._sessions:
            hello = {"protocolVersion": self._version, "capabilities": {}, "clientInfo": CLIENT}
            headers, _ = await self._request(call.path, "initialize", hello)
            self._sessions[call.path] = headers["mcp-session-id"]
        if call.tool:
            params = {"name": call.tool, "arguments": call.arguments}
            _, answer = await self._request(call.path, "tools/call", params)
        else:
            _, answer = await self._request(call.path, "tools/list", {})
        # A profile of refusals would make the gateway slow at everything else.
        if call.expected.encode() not in answer:
            raise RuntimeError(f"{call.tool} at {call.path} got {answer[:500]!r}")

    async def _request(self, path: str, method: str, params: dict) -> tuple[dict[str, str], bytes]:
        headers = {
            "host": f"127.0.0.1:{self._port}",
            "authorization": f"Bearer {self._token}",
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            "user-agent": "training/1",
            "mcp-protocol-version": self._version,
        }
        if path in self._sessions:
            headers["mcp-session-id"] = self._sessions[path]
        if self._version == STATELESS:
            headers["mcp-method"] = method
            if "name" in params:
                headers["mcp-name"] = params["name"]
            meta = {"protocolVersion": STATELESS, "clientInfo": CLIENT, "clientCapabilities": {}}
            params = params | {"_meta": {f"io.modelcontextprotocol/{key}": meta[key] for key in meta}}
        self._last_id += 1
        message = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        body = json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode()
        self._writer.write(http_messages.encode(f"POST /{path}/mcp HTTP/1.1", headers, body))
        return await http_messages.read(self._reader)
