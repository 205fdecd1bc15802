"""Soaks the gateway on loopback. Exits with 1 on any miss."""

import sys
from collections.abc import Callable
from functools import partial

from rig import command, report

from .agents import many_agents
from .endpoint.failures import failing_members
from .endpoint.shared import shared_stdio_servers
from .goaway import calls_across_goaways
from .neighbour.soak import hostile_neighbour
from .oversized import oversized_requests
from .reloads import calls_during_reloads

SOAKS: dict[str, Callable[..., list[report.Figure]]] = {
    "reloads": calls_during_reloads,
    "agents": many_agents,
    "oversized": oversized_requests,
    "neighbour": hostile_neighbour,
    "goaway": calls_across_goaways,
    "members": failing_members,
    "shared": shared_stdio_servers,
}


def main() -> int:
    options = command.parser("tests/bench/soak", __doc__, SOAKS).parse_args()
    binary = command.prepare(options.binary)
    soaks = {name: partial(SOAKS[name], is_quick=options.quick) for name in options.only}
    results = report.measure_all(binary, soaks)
    report.publish("soak", results, binary, options.quick)
    return report.exit_status(results)


if __name__ == "__main__":
    sys.exit(main())
