"""Prints a row of the table in docs/compatibility.md for each server. Start it with tests/survey/run."""

import argparse
import fcntl
import socket
import struct
import sys

from testkit.cli import executable, exit_on_signals
from testkit.errors import Fault
from testkit.paths import BINARY
from testkit.workspace import Workspace

from .check import check
from .servers import Server, read_servers

SET_INTERFACE_FLAGS = 0x8914
INTERFACE_UP = 1
HEADING = "| Package | Version | SDK | Protocol | Tools | Prompts | Templates | Parts skipped |"


def chosen_servers() -> tuple[list[Server], bool]:
    """Returns the servers that the command line names, and whether they are only to be installed."""
    parser = argparse.ArgumentParser(prog="tests/survey/run")
    parser.add_argument("names", nargs="*", help="tables of servers.toml; by default all of them")
    parser.add_argument("--quick", action="store_true", help="only the few that CI runs")
    parser.add_argument("--install", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    servers = {server.name: server for server in read_servers()}
    if unknown := set(options.names) - servers.keys():
        parser.error(f"servers.toml has no {', '.join(sorted(unknown))}")
    named = [servers[name] for name in options.names or servers]
    return [server for server in named if server.quick or not options.quick], options.install


def bring_up_loopback() -> None:
    """A new network namespace starts with its loopback down."""
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_UP))


def main() -> int:
    exit_on_signals()
    servers, only_install = chosen_servers()
    binary = executable(BINARY)
    if only_install:
        for server in servers:
            server.install()
        return 0
    bring_up_loopback()
    print(HEADING, "|---" * (HEADING.count("|") - 1) + "|", sep="\n")
    failed = 0
    for server in servers:
        try:
            with Workspace(binary) as workspace:
                cells = check(workspace, server)
            print("|", " | ".join(map(str, cells)), "|", flush=True)
        except (Fault, OSError) as fault:
            failed += 1
            print(f"{server.name} failed: {fault}", file=sys.stderr, flush=True)
    print(f"\n{len(servers) - failed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main())
