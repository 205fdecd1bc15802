"""Two MCP clients that only list: one over stdio, and one over Streamable HTTP."""

import json
import queue
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from testkit.client import bearer
from testkit.encoding import Json
from testkit.errors import Fault, require
from testkit.fetch import open_url
from testkit.messages import POST_HEADERS, SESSION_HEADER, initialize_params, message
from testkit.process import Process
from testkit.waiting import LONG_TIMEOUT
from testkit.workspace import Workspace

# Each list's method, its capability, its key in the result, and the key of an entry's name.
LISTS = [
    ("tools/list", "tools", "tools", "name"),
    ("prompts/list", "prompts", "prompts", "name"),
    ("resources/templates/list", "resources", "resourceTemplates", "uriTemplate"),
]
MAX_PAGES = 100

# Sends a message's members, and returns the answer if the message has an id.
Send = Callable[[Json], Json]


@dataclass(frozen=True)
class Listing:
    protocol: str
    instructions: str | None
    # For each list's key, the names in it.
    names: dict[str, list[str]]


def read_listing(send: Send) -> Listing:
    ids = count(1)
    handshake = send({"id": next(ids), "method": "initialize", "params": initialize_params()})
    require("result" in handshake, f"initialize failed: {handshake}")
    greeting = handshake["result"]
    send({"method": "notifications/initialized"})
    names: dict[str, list[str]] = {}
    for method, capability, key, name_key in LISTS:
        names[key] = []
        params: Json = {}
        for _ in range(MAX_PAGES if capability in greeting["capabilities"] else 0):
            page = send({"id": next(ids), "method": method, "params": params}).get("result", {})
            names[key] += [entry[name_key] for entry in page.get(key, [])]
            if not page.get("nextCursor"):
                break
            params = {"cursor": page["nextCursor"]}
        names[key].sort()
    return Listing(greeting["protocolVersion"], greeting.get("instructions") or None, names)


def is_answer(text: str | bytes, request: Json) -> bool:
    try:
        parsed = json.loads(text)
    except ValueError:
        # Some servers log to standard output.
        return False
    return isinstance(parsed, dict) and "method" not in parsed and parsed.get("id") == request["id"]


def list_directly(workspace: Workspace, command: list[str]) -> Listing:
    folder = workspace.folder()
    pipe = subprocess.PIPE
    in_folder = ["env", "--chdir", folder, *command]
    with Process(in_folder, folder / "server.log", stdin=pipe, stdout=pipe, own_group=True) as process:
        stdin, stdout = process.child.stdin, process.child.stdout
        assert stdin and stdout
        lines: queue.Queue[bytes] = queue.Queue()

        def read_lines() -> None:
            for line in stdout:
                lines.put(line)
            lines.put(b"")

        def send(members: Json) -> Json:
            stdin.write(message(**members) + b"\n")
            stdin.flush()
            while "id" in members:
                try:
                    line = lines.get(timeout=LONG_TIMEOUT)
                except queue.Empty:
                    raise Fault(f"the server did not answer {members['method']} directly") from None
                require(line, f"the server ended directly: {process.output()[-600:]}")
                if is_answer(line, members):
                    return dict(json.loads(line))
            return {}

        threading.Thread(target=read_lines, daemon=True).start()
        return read_listing(send)


def list_through(url: str, token: str) -> Listing:
    headers = POST_HEADERS | bearer(token)

    def send(members: Json) -> Json:
        with open_url(url, message(**members), headers) as response:
            if session := response.headers[SESSION_HEADER]:
                headers[SESSION_HEADER] = session
            if "id" not in members:
                return {}
            for line in response:
                data = line.removeprefix(b"data:")
                if is_answer(data, members):
                    return dict(json.loads(data))
        raise Fault(f"the gateway did not answer {members['method']}")

    return read_listing(send)
