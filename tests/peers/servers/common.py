"""What both Python servers offer, spelled as on the wire. All of it is synthetic.

Where server-everything has the same feature, its names are used, so that one test fits all three.
"""

import asyncio
import json
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http import EventCallback, EventMessage, EventStore
from starlette.types import ASGIApp

Json = dict[str, Any]
Report = Callable[[float], Awaitable[None]]

# Members of one endpoint need URIs of their own.
SCHEME = os.environ.get("URI_SCHEME", "demo")
DOCUMENT = f"{SCHEME}://resource/static/document/features.md"
FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
PAGE_SIZE = 2
IS_STDIO = "--stdio" in sys.argv


def _tool(name: str, **properties: Json) -> Json:
    return {"name": name, "description": name, "inputSchema": {"type": "object", "properties": properties}}


LISTS = {
    "tools": [
        _tool("echo", message={"type": "string"}),
        _tool("get-sum", a={"type": "number"}, b={"type": "number"}),
        _tool("trigger-long-running-operation"),
        _tool("trigger-sampling-request"),
        _tool("trigger-elicitation-request"),
        _tool("toggle-subscriber-updates"),
        _tool("simulate-research-query") | {"execution": {"taskSupport": "optional"}},
        _tool("count-cancellations"),
        _tool("drop-stream"),
        _tool("interview"),
        _tool("route", region={"type": "string", "x-mcp-header": "Region"}),
    ],
    "prompts": [
        {"name": "completable-prompt", "description": "Names a team", "arguments": [{"name": "department"}]}
    ],
    "resources": [
        {"name": uri, "uri": uri} for uri in [DOCUMENT, *(f"{SCHEME}://note/{number}" for number in range(4))]
    ],
    "resourceTemplates": [{"name": "note", "uriTemplate": SCHEME + "://note/{number}"}],
}

cancellations: list[Json] = []


def page(kind: str, cursor: str | None) -> Json:
    start = int(cursor or 0)
    end = start + PAGE_SIZE
    return {kind: LISTS[kind][start:end]} | ({"nextCursor": str(end)} if end < len(LISTS[kind]) else {})


def text(content: str) -> Json:
    return {"content": [{"type": "text", "text": content}]}


def user_says(content: str) -> Json:
    return {"role": "user", "content": {"type": "text", "text": content}}


def contents(uri: str) -> Json:
    return {"contents": [{"uri": uri, "mimeType": "text/plain", "text": f"The text of {uri}"}]}


def completion(prefix: str) -> Json:
    return {"values": [name for name in ("Engineering", "Sales", "Support") if name.startswith(prefix)]}


async def call_plain_tool(name: str, arguments: Json, report: Report) -> Json:
    match name:
        case "echo":
            return text(f"Echo: {arguments.get('message')}")
        case "get-sum":
            return text(f"The sum is {arguments['a'] + arguments['b']}.")
        case "route":
            return text(f"Routed to {arguments.get('region')}")
        case "count-cancellations":
            return text(str(len(cancellations)))
        case "trigger-long-running-operation":
            try:
                for step in range(arguments["steps"]):
                    await report(step + 1)
                    await asyncio.sleep(arguments["duration"] / arguments["steps"])
            except asyncio.CancelledError:
                cancellations.append(arguments)
                raise
            return text("Long running operation completed.")
    return text(f"Unknown tool: {name}") | {"isError": True}


class Events(EventStore):
    """Keeps every event, so that a client can resume a stream."""

    def __init__(self) -> None:
        self.events: list[tuple[str, Any]] = []

    async def store_event(self, stream_id: str, message: object) -> str:
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id: str, send_callback: EventCallback) -> str:
        position = int(last_event_id)
        resumed, _ = self.events[position - 1]
        while position < len(self.events):
            stream, message = self.events[position]
            position += 1
            if stream == resumed and message is not None:
                await send_callback(EventMessage(message, str(position)))
        return resumed


async def serve_stdio(server: Server) -> None:
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


async def serve(app: ASGIApp, lifespan: str) -> None:
    # asyncio turns Nagle's delay off only where the protocol is named.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        print(
            json.dumps({"message": "listening", "listen": f"127.0.0.1:{listener.getsockname()[1]}"}),
            flush=True,
        )
        config = uvicorn.Config(app, interface="asgi3", lifespan=lifespan, log_level="warning")
        await uvicorn.Server(config).serve([listener])
