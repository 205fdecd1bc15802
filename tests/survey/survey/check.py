"""One server's survey. No tool is ever called: arguments are judged offline, by `mcp-pep test`."""

import json
from pathlib import Path

from testkit.encoding import Json
from testkit.errors import require
from testkit.gateway import RunningGateway, run_command
from testkit.ports import LOOPBACK, reserve_port
from testkit.workspace import Workspace

from .arguments import Arguments
from .clients import Listing, list_directly, list_through
from .servers import Server

ALLOW_ALL = {"name": "all", "effect": "allow", "tools": ["*"], "prompts": ["*"], "resources": ["*"]}


def check(workspace: Workspace, server: Server) -> list[object]:
    """Returns the cells of the server's row, or raises a `Fault`."""
    command = server.command_line(home=workspace.folder())
    direct = list_directly(workspace, command)
    require(direct.names["tools"], "the server lists no tool")

    folder = workspace.folder()
    config = folder / "gateway.yaml"
    listen = f"{LOOPBACK}:{reserve_port(workspace)}"
    _, shown = workspace.run("init", "--dir", folder, "--listen", listen, "--", *command)
    require("left out" not in shown, f"not everything was pinned: {shown}")
    workspace.run("test", "--config", config)

    # The first policy allows only the tools that are marked read-only.
    (folder / "server.yaml").write_text(json.dumps({"rules": [ALLOW_ALL]}))
    with config.open("a") as text:
        text.write(f"admin: {{ listen: '{LOOPBACK}:0' }}\n")
    for start in ("first", "second"):
        through = list_through_new_gateway(workspace, config)
        require(through == direct, f"after the {start} start the gateway shows {through}, not {direct}")
    # This exits with 1 if anything has changed.
    workspace.run("pin", "--config", config)

    check_arguments(workspace, config, json.loads((folder / "server.lock.json").read_text())["tools"])
    counts = [len(names) for names in direct.names.values()]
    skipped = shown.count(", and is not checked")
    return [server.package, server.version, server.sdk(), direct.protocol, *counts, skipped]


def list_through_new_gateway(workspace: Workspace, config: Path) -> Listing:
    process = workspace.start("the gateway", run_command(workspace.binary, config))
    gateway = RunningGateway(process)
    _, token = workspace.run("token", "--config", config)
    listing = list_through(f"{gateway.public_url}/server/mcp", token.strip())
    process.stop()
    require("not as pinned" not in process.output(), f"a definition changed: {process.output()}")
    return listing


def check_arguments(workspace: Workspace, config: Path, tools: dict[str, Json]) -> None:
    cases = []
    for name, tool in tools.items():
        for kind, arguments in Arguments(tool.get("inputSchema") or {}).samples().items():
            cases.append({"name": f"{name} ({kind})", "tool": name, "args": arguments, "expect": "allow"})
    lines = "".join(f"  - {json.dumps(case)}\n" for case in cases)
    config.with_name("server.test.yaml").write_text(f"cases:\n{lines}")
    workspace.run("test", "--config", config)
