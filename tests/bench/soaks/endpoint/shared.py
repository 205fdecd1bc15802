"""Memory, as many users list and call five real stdio servers that they share."""

import os
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig import issuer
from rig.machine import raise_open_file_limit
from rig.report import Figure
from rig.usage import peak_rss_mib, peak_rss_mib_of
from testkit.encoding import Json
from testkit.errors import Fault, require
from testkit.paths import ROOT
from testkit.process import QUOTED_OUTPUT
from testkit.workspace import Workspace

from .children import descendants
from .client import User, allowing, start_gateway

PEERS = ROOT / "tests" / "peers"
MAX_MIB = 1024
USERS_AT_ONCE = 16
TOOLS = {
    "everything": "echo",
    "files": "read_text_file",
    "git": "git_status",
    "fetch": "fetch",
    "sqlite": "read_query",
}


def _servers(folder: Path) -> dict[str, Json]:
    node_programs = PEERS / "node_modules/.bin"
    python_programs = PEERS / "installed/git-fetch/bin"
    commands: dict[str, list[str | Path]] = {
        "everything": [node_programs / "mcp-server-everything"],
        "files": [node_programs / "mcp-server-filesystem", folder],
        "git": [python_programs / "mcp-server-git", "--repository", folder],
        "fetch": [python_programs / "mcp-server-fetch", "--allow-private-ips", "--ignore-robots-txt"],
        "sqlite": [PEERS / "installed/sqlite/bin/mcp-server-sqlite", "--db-path", folder / "data.db"],
    }
    env = {"PATH": f"{PEERS / 'installed/node/bin'}:{os.environ['PATH']}", "HOME": str(folder)}
    return {
        name: {
            "command": list(map(str, command)),
            "env": env,
            "processes": {"share": True},
            "policy": allowing(TOOLS[name]),
        }
        for name, command in commands.items()
    }


def _list_and_call(user: User, folder: Path, page_url: str) -> None:
    listed = user.ask("tools/list", {})
    names = {tool["name"] for tool in listed.get("result", {}).get("tools", [])}
    wanted = {f"{server}__{tool}" for server, tool in TOOLS.items()}
    require(names == wanted, f"user {user.number} was shown {sorted(names) or listed}")
    mark = f"mark-{user.number:06}"
    (folder / mark).write_text(mark)
    # Each of these calls has the user's own mark in its result.
    calls: dict[str, Mapping[str, object]] = {
        "everything": {"message": mark},
        "files": {"path": str(folder / mark)},
        "git": {"repo_path": str(folder)},
        "fetch": {"url": f"{page_url}?{mark}", "raw": True},
        "sqlite": {"query": f"SELECT '{mark}' AS mark"},
    }
    for server, arguments in calls.items():
        has_succeeded, text = user.call(f"{server}__{TOOLS[server]}", arguments)
        require(has_succeeded and mark in text, f"{server} gave user {user.number}: {text[:300]}")


def shared_stdio_servers(workspace: Workspace, is_quick: bool) -> list[Figure]:
    user_count = 8 if is_quick else 400
    raise_open_file_limit(4 * user_count)
    subprocess.run([PEERS / "install"], check=True)
    folder = workspace.folder()
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    gateway = start_gateway(workspace, _servers(folder))

    def work(number: int, token: str) -> None:
        _list_and_call(User(workspace, gateway, number, token), folder, f"{gateway.admin_url}/healthz")

    tokens = issuer.tokens(user_count)
    started = time.monotonic()
    with ThreadPoolExecutor(USERS_AT_ONCE) as pool:
        try:
            list(pool.map(work, range(user_count), tokens))
        except Fault as fault:
            # Only the log says why a member was left out of a list.
            raise Fault(f"{fault}; the log ends: {gateway.process.output()[-QUOTED_OUTPUT:]}") from None
    seconds = time.monotonic() - started

    children = [peak_rss_mib_of(pid) for pid in descendants(gateway.process)]
    require(len(children) >= len(TOOLS), f"only {len(children)} of the servers still run")
    own = peak_rss_mib(gateway.process)
    note = f"in {seconds:.0f} s; the gateway {own:.0f} MiB, and "
    note += f"{len(children)} processes {sum(children):.0f} MiB"
    title = f"Peak memory with the children, {user_count} users on five shared stdio servers"
    return [Figure(title, own + sum(children), "MiB", MAX_MIB, note=note)]
