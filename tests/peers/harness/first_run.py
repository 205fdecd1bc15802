"""The README's set-up: `mcp-pep` commands, run in the current folder."""

import subprocess
from pathlib import Path

from testkit.paths import BINARY
from testkit.ports import free_ports


def mcp_pep(*arguments: str | Path) -> str:
    return subprocess.run([BINARY, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def free_address() -> str:
    # Everything else here uses 127.0.0.1, so nothing takes this port before the gateway does.
    [port] = free_ports(1, "127.0.0.2")
    return f"127.0.0.2:{port}"
