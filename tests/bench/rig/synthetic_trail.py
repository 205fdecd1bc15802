"""Adds a valid chain of synthetic traffic to the audit trail of a gateway that has run once.

Usage: tests/bench/in-venv rig.synthetic_trail STATE_DIR RECORDS
"""

import argparse
import math
import random
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from testkit.errors import require
from testkit.issuer import agent_name, user_name
from testkit.trail import ChainWriter, members

from .issuer import ISSUER
from .payloads import tool_name

CHAIN = "00000000"
SERVER = "finance"
AGENTS = 1000
TOOLS = 100
SPAN_HOURS = 23
REFUSED_SHARE = 0.04
FAILED_SHARE = 0.02
CALLS_BETWEEN_ACTS = 100_000
# The agent of the oldest call. It makes no other, so a search for it must read the whole trail.
RARE_AGENT = "agent-of-one-call"


class _Traffic:
    def __init__(self, chain: ChainWriter, policy_digest: str, issuer: str) -> None:
        self._chain, self._issuer = chain, issuer
        self._random = random.Random(0)
        self._server = members(server=SERVER, policy=policy_digest, address="127.0.0.1")
        self._callers = [_caller(issuer, number, agent_name(number)) for number in range(AGENTS)]
        self._tools = [
            members(method="tools/call", protocol="2026-07-28", tool=tool_name(2 * number))
            for number in range(TOOLS)
        ]
        self.counts: Counter[str] = Counter()

    def call(self, milliseconds: int, caller: str | None = None) -> None:
        """A few agents and tools make most of the calls."""
        draw = self._random.random
        caller = caller or self._callers[int(AGENTS * draw() ** 4)]
        tool = int(TOOLS * draw() ** 3)
        call_id = f'"call_id":"{self._random.getrandbits(96):024x}"'
        values = f'"values":[{{"name":"args.amount","clear":"{int(draw() * 10_000)}"}}]'
        decision = f"{call_id},{self._server},{caller},{self._tools[tool]},{values}"
        self.counts["calls"] += 1
        if draw() < REFUSED_SHARE:
            self.counts["refused"] += 1
            refusal = '"decision":"deny","reason":"policy_denied"'
            self._chain.append(milliseconds, "decision", f"{decision},{refusal}")
            return
        self._chain.append(milliseconds, "decision", f'{decision},"decision":"allow","rule":"pay-{tool}"')
        outcome = "tool_error" if draw() < FAILED_SHARE else "result"
        upstream_us = int(self._random.lognormvariate(10, 0.8))
        durations = f'"duration_us":{upstream_us + 60},"upstream_us":{upstream_us}'
        self._chain.append(milliseconds, "outcome", f'{call_id},"outcome":"{outcome}",{durations}')

    def block(self, milliseconds: int) -> None:
        self.counts["acts"] += 1
        party = members(party={"kind": "agent", "name": f"retired-{self.counts['acts']}", "issuer": None})
        act_id = f"{self._random.getrandbits(96):024x}"
        actor = members(act_id=act_id, issuer=self._issuer, user="synthetic-admin", why="A synthetic reason")
        self._chain.append(milliseconds, "act_begun", f'{party},"act":"block",{actor}')
        self._chain.append(milliseconds, "block", f'{party},"result":"done",{actor}')


def _caller(issuer: str, number: int, agent: str) -> str:
    return members(issuer=issuer, user=user_name(number), client="bench-client", agent=agent)


def _elapsed_share(share_of_records: float) -> float:
    """Bends time, so that the traffic has busy and quiet hours."""
    return share_of_records + math.sin(4 * math.pi * share_of_records) / 20


def write_trail(state_dir: Path, records: int, issuer: str = ISSUER) -> Counter[str]:
    """Writes at least `records` records that end now. Returns the counts of `calls`, `refused` and `acts`."""
    policies = sorted((state_dir / "audit" / "policies").glob("*.yaml"))
    require(policies, f"no gateway has run with {state_dir} as its state_dir")
    policy = policies[0]
    span = SPAN_HOURS * 3_600_000
    start = int(time.time() * 1000) - span
    with closing(ChainWriter(state_dir, CHAIN)) as chain:
        chain.append(start, "start", members(version="synthetic", policies={SERVER: policy.stem}))
        traffic = _Traffic(chain, policy.stem, issuer)
        traffic.call(start, _caller(issuer, AGENTS, RARE_AGENT))
        while chain.records < records:
            now = start + int(span * _elapsed_share(chain.records / records))
            if traffic.counts["calls"] % CALLS_BETWEEN_ACTS == 1:
                traffic.block(now)
            traffic.call(now)
    return traffic.counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state_dir", type=Path)
    parser.add_argument("records", type=int)
    options = parser.parse_args()
    print(dict(write_trail(options.state_dir, options.records)))
