"""The server behind the gateway. It also takes the gateway's spans."""

import asyncio
import json
from contextlib import closing, suppress
from functools import cache

import content
import http_messages


@cache
def result_of(method: str, tool: str, size: int) -> str:
    result: dict[str, object]
    if method == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    elif method == "server/discover":
        result = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    elif method == "tools/list":
        result = {"tools": content.tools()}
    elif tool == "search_rows":
        data = {"hits": content.rows(size)}
        result = {"content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}
    else:
        result = {"content": [{"type": "text", "text": content.text(size)}]}
    return json.dumps(result | {"resultType": "complete"}, ensure_ascii=False)


def respond(body: bytes) -> bytes:
    # A DELETE has no body.
    request = json.loads(body or b"{}")
    if "id" not in request:
        return http_messages.encode("HTTP/1.1 202 Accepted", {}, b"")
    params = request.get("params", {})
    arguments = params.get("arguments", {})
    result = result_of(request["method"], params.get("name", ""), arguments.get("size", 5))
    answer = f'{{"jsonrpc":"2.0","id":{json.dumps(request["id"])},"result":{result}}}'
    headers = {"content-type": "application/json"}
    if request["method"] == "initialize":
        headers["mcp-session-id"] = "synthetic-session"
    if arguments.get("stream"):
        headers["content-type"] = "text/event-stream"
        answer = f"event: message\r\ndata: {answer}\r\n\r\n"
    return http_messages.encode("HTTP/1.1 200 OK", headers, answer.encode())


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            headers, body = await http_messages.read(reader)
            if headers.get("content-type") == "application/x-protobuf":
                writer.write(http_messages.encode("HTTP/1.1 200 OK", {}, b""))
            else:
                writer.write(respond(body))
