"""The MCP server behind the gateway. It outlives both gateways, and remembers what reached it."""

from testkit.messages import LEGACY, MODERN, SESSION_HEADER
from testkit.scripted_server import Received, Reply

TOOLS = ["read", "changing", "large_payment", "user_payment", "patient_order", "start_report", "get_report"]
REPORT_ID = "report-7731"
SESSION_ID = "the-servers-own-session-id"


def _definition(name: str) -> dict[str, object]:
    properties = {
        "amount": {"type": "number"},
        "currency": {"type": "string", "enum": ["EUR", "GBP"]},
        "report_id": {"type": "string"},
        "supplier": {"type": "string"},
    }
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": "A synthetic tool.", "inputSchema": schema}


class Server:
    def __init__(self) -> None:
        self.tools = {name: _definition(name) for name in TOOLS}
        self.tool_calls: list[Received] = []

    def times_called(self, name: str) -> int:
        return sum(call.tool == name for call in self.tool_calls)

    def answer(self, received: Received) -> Reply | None:
        capabilities: dict[str, object] = {"tools": {}}
        match received.method:
            case "server/discover":
                return _complete({"supportedVersions": [MODERN], "capabilities": capabilities})
            case "initialize":
                info = {"name": "synthetic", "version": "1"}
                result = {"protocolVersion": LEGACY, "capabilities": capabilities, "serverInfo": info}
                return Reply(result, {SESSION_HEADER: SESSION_ID})
            case "tools/list":
                return _complete({"tools": list(self.tools.values())})
            case "tools/call":
                self.tool_calls.append(received)
                return _complete({"content": [], "structuredContent": {"report_id": REPORT_ID}})
        return None


def _complete(result: dict[str, object]) -> Reply:
    return Reply({**result, "resultType": "complete"})
