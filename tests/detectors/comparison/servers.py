"""Collects the ordinary output of four MCP servers, which work on a scratch clone of this repository."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .detectors import ROOT, Input

PEERS = ROOT / "tests/peers"
COMMITS = 100


class Client:
    """Keeps each message that the server sends."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.messages: list[dict[str, Any]] = []

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method: str, **params: object) -> dict[str, Any]:
        request_id = len(self.messages)
        self.send({"id": request_id, "method": method, "params": params})
        for line in self.process.stdout or ():
            message = json.loads(line)
            self.messages.append(message)
            if message.get("id") == request_id and "method" not in message:
                if "error" in message or message["result"].get("isError"):
                    sys.exit(f"{method} {params} failed: {line}")
                return message["result"]
        sys.exit(f"{self.process.args} ended before it answered {method}")

    def call(self, tool: str, **arguments: object) -> None:
        self.request("tools/call", name=tool, arguments=arguments)


@contextmanager
def connect(*command: str | Path) -> Iterator[Client]:
    # The server gets none of the caller's environment, which may hold real secrets.
    environment = {"PATH": f"{PEERS}/installed/node/bin:{os.environ['PATH']}", "LANG": "C.UTF-8"}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, text=True
    ) as process:
        try:
            client = Client(process)
            info = {"name": "detectors", "version": "1"}
            client.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=info)
            client.send({"method": "notifications/initialized"})
            client.request("tools/list")
            yield client
        finally:
            process.kill()


def node_server(name: str) -> Path:
    path = PEERS / "node_modules/.bin" / name
    if not path.exists():
        sys.exit(f"{name} is not installed. Run tests/peers/install.")
    return path


def git(clone: Path, *arguments: str) -> list[str]:
    return subprocess.check_output(["git", "-C", clone, *arguments], text=True).splitlines()


def use_everything(_clone: Path) -> Client:
    with connect(node_server("mcp-server-everything")) as client:
        client.call("echo", message="Hello")
        client.call("get-sum", a=2, b=3)
        client.call("get-env")
        client.call("get-tiny-image")
        client.call("get-resource-links", count=10)
        client.call("get-resource-reference")
        client.call("get-structured-content", location="Chicago")
        client.call("get-annotated-message", messageType="success", includeImage=True)
        client.request("prompts/list")
        client.request("prompts/get", name="simple-prompt")
        client.request("resources/templates/list")
        for resource in client.request("resources/list")["resources"]:
            client.request("resources/read", uri=resource["uri"])
        return client


def use_filesystem(clone: Path) -> Client:
    with connect(node_server("mcp-server-filesystem"), clone) as client:
        client.call("directory_tree", path=str(clone))
        client.call("search_files", path=str(clone), pattern="**/*.rs")
        client.call("list_directory_with_sizes", path=str(clone / "docs"))
        for name in git(clone, "grep", "-Il", ""):
            client.call("get_file_info", path=str(clone / name))
            client.call("read_text_file", path=str(clone / name))
        return client


def use_git(clone: Path) -> Client:
    with connect(Path(sys.executable).with_name("mcp-server-git"), "--repository", clone) as client:
        client.call("git_status", repo_path=str(clone))
        client.call("git_branch", repo_path=str(clone), branch_type="all")
        client.call("git_log", repo_path=str(clone), max_count=COMMITS)
        for commit in git(clone, "rev-list", f"--max-count={COMMITS}", "HEAD"):
            client.call("git_show", repo_path=str(clone), revision=commit)
        return client


def use_time(_clone: Path) -> Client:
    with connect(Path(sys.executable).with_name("mcp-server-time"), "--local-timezone", "UTC") as client:
        for zone in ["Asia/Tokyo", "America/Sao_Paulo", "Asia/Kathmandu"]:
            client.call("get_current_time", timezone=zone)
            client.call("convert_time", source_timezone="UTC", time="16:30", target_timezone=zone)
        return client


def strings(value: object, key: str | None = None) -> Iterator[Input]:
    """Each key, string and number of a JSON value, also of JSON inside a string."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        for name, member in value.items():
            yield Input(name)
            yield from strings(member, name)
    elif isinstance(value, list):
        for item in value:
            yield from strings(item, key)
    elif value is not None and not isinstance(value, bool):
        yield Input(str(value), key)


def outputs() -> Iterator[tuple[str, list[Input]]]:
    uses = {
        "server-everything": use_everything,
        "server-filesystem": use_filesystem,
        "mcp-server-git": use_git,
        "mcp-server-time": use_time,
    }
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder).resolve()
        git(ROOT, "clone", "--quiet", ".", str(clone))
        for name, use in uses.items():
            yield name, list(strings(use(clone).messages))
