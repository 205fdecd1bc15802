"""Free ports on loopback."""

import socket
from contextlib import ExitStack

LOOPBACK = "127.0.0.1"


def reserve_port(stack: ExitStack, host: str = LOOPBACK) -> int:
    """Keeps a port until `stack` closes. It refuses connections until a server binds it with SO_REUSEADDR."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((host, 0))
    return int(holder.getsockname()[1])


def free_ports(count: int, host: str = LOOPBACK) -> list[int]:
    """Returns distinct ports that were free a moment ago. Nothing keeps them free."""
    with ExitStack() as stack:
        return [reserve_port(stack, host) for _ in range(count)]
