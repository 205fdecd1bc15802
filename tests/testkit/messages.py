"""MCP requests and answers."""

from collections.abc import Mapping
from dataclasses import dataclass

from .encoding import encode

MODERN = "2026-07-28"
LEGACY = "2025-11-25"
SESSION_HEADER = "Mcp-Session-Id"
POST_HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
# This is part of every measured request, so changing it moves the benchmark's figures.
CLIENT_INFO = {"name": "bench", "version": "1.0.0"}


@dataclass(frozen=True)
class Request:
    body: bytes
    headers: Mapping[str, str]


def message(**members: object) -> bytes:
    return encode({"jsonrpc": "2.0", **members})


def request(
    method: str, params: Mapping[str, object], version: str = MODERN, call_id: int | str = 1
) -> Request:
    headers = POST_HEADERS | {"MCP-Protocol-Version": version}
    if version >= MODERN:
        headers["Mcp-Method"] = method
        if "name" in params:
            headers["Mcp-Name"] = str(params["name"])
        meta = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientInfo": CLIENT_INFO,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {**params, "_meta": meta}
    return Request(message(id=call_id, method=method, params=params), headers)


def tool_call(
    name: str, arguments: Mapping[str, object], version: str = MODERN, call_id: int | str = 1
) -> Request:
    return request("tools/call", {"name": name, "arguments": arguments}, version, call_id)


def initialize_params(**capabilities: object) -> dict[str, object]:
    return {"protocolVersion": LEGACY, "capabilities": capabilities, "clientInfo": CLIENT_INFO}


def initialize() -> Request:
    return request("initialize", initialize_params(), LEGACY)


def result(content: Mapping[str, object], call_id: int | str = 1) -> bytes:
    return message(id=call_id, result={**content, "resultType": "complete"})


def method_not_found(call_id: object = 1) -> bytes:
    return message(id=call_id, error={"code": -32601, "message": "Method not found"})


def event(data: bytes) -> bytes:
    """Frames a message as a server-sent event."""
    return b"event: message\ndata: " + data + b"\n\n"


def notification_event(method: str, params: object) -> bytes:
    return event(message(method=method, params=params))
