"""A scripted Messages API, which stands in for an application's model."""

import json
import uuid
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from testkit.encoding import Json

LAST_WORDS = "All calls are made."


class ScriptedModel(ThreadingHTTPServer):
    """Asks for each of `calls` in turn, by the tool's name and with its arguments."""

    def __init__(self, host: str, calls: dict[str, Json]) -> None:
        super().__init__((host, 0), _Messages)
        self.url = f"http://{host}:{self.server_port}"
        self.calls = calls
        self.offered_tools: set[str] = set()
        # The `tool_result` blocks that the application has sent, by the tool's name.
        self.results: dict[str, Json] = {}

    def next_block(self, request: Json) -> Json:
        offered = {tool["name"] for tool in request.get("tools", [])}
        self.offered_tools |= offered
        for message in request["messages"]:
            for block in message["content"]:
                if isinstance(block, dict) and block["type"] == "tool_result":
                    self.results[block["tool_use_id"]] = block
        for tool, arguments in self.calls.items():
            if tool in offered and tool not in self.results:
                return {"type": "tool_use", "id": tool, "name": tool, "input": arguments}
        return {"type": "text", "text": LAST_WORDS}


def _events(model: str, block: Json) -> Iterator[Json]:
    """The stream of a message that has one block."""
    if block["type"] == "tool_use":
        empty_block = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        stop_reason = "tool_use"
    else:
        empty_block = block | {"text": ""}
        delta = {"type": "text_delta", "text": block["text"]}
        stop_reason = "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": empty_block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


class _Messages(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if urlsplit(self.path).path != "/v1/messages":
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in _events(request["model"], self.server.next_block(request)):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass
