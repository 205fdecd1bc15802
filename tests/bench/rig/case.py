"""One kind of traffic, and the gateway that serves it. The defaults are the headline small call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from testkit.client import Client, bearer
from testkit.expect import Expect
from testkit.messages import Request

from . import issuer
from .issuer import SCOPE
from .payloads import call, text_result, tool_name

MAX_AMOUNT = 10_000


def policy(
    rules: int = 100,
    rate: str | None = "6000000/min",
    globs: bool = False,
    scope: str = SCOPE,
    tools: int = 0,
) -> str:
    """Allows each even-numbered tool, starting at 0. With `globs`, by a name, a prefix, a suffix or both.

    With `tools`, the rules start again at the first tool after that many.
    """
    lines = ["rate_limits:", f"  - {{ name: per-agent, rate: {rate}, per: [agent] }}"] if rate else []
    lines.append("rules:")
    for rule in range(rules):
        name = tool_name(2 * (rule % (tools or rules)))
        start, end = name.removesuffix("pay"), name.removeprefix("ledger")
        target = [name, f"{start}*", f"*{end}", f"l*{end[:-1]}?"][rule % 4 if globs else 0]
        lines += [
            f"  - name: pay-{rule}",
            "    effect: allow",
            f'    tools: ["{target}"]',
            f"    scopes: [{scope}]",
            "    when:",
            f"      args.amount: {{ gt: 0, lte: {MAX_AMOUNT + rule} }}",
        ]
    return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Case:
    request: Request = field(default_factory=call)
    # What the upstream sends, and what the gateway must then answer, if that differs.
    answer: bytes = text_result()
    answer_type: str = "application/json"
    answer_headers: Mapping[str, str] = field(default_factory=dict)
    expect: Expect | None = None
    upstream_down: bool = False
    # Gives the nginx that is compared with 64 KiB buffers for answers, in place of its default of one page.
    tuned_nginx: bool = False

    # `config` and `server` are laid over gateway.yaml and its one server; `files` are put beside it.
    policy: str = policy()
    config: Mapping[str, object] = field(default_factory=dict)
    server: Mapping[str, object] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    workers: int = 1
    tls: bool = False
    traced: bool = False
    redis: bool = False
    stdio: bool = False
    introspected: bool = False
    # Defines the authorizers `permits`, which the upstream plays, and `absent`, which answers 404.
    authorizers: bool = False
    # Makes the gateway's standard error a pipe that nobody reads once the gateway listens.
    unread_log: bool = False
    # The tools that the upstream lists, and that `mcp-pep pin` approves before the gateway starts.
    pinned: Sequence[Mapping[str, object]] = ()
    # The tools that the upstream lists when the gateway asks, where they are not pinned.
    listed: Sequence[Mapping[str, object]] = ()
    # Puts the server behind an endpoint, among this many like it.
    members: int = 0
    # The first agent sends this after the warm-up. Its answer shows that the feature is in force.
    probe: tuple[Request, Expect] | None = None

    agents: int = 1000
    tokens: Callable[[int], list[str]] = issuer.tokens
    # Turns an agent's token into its headers, before the load starts. It may call the gateway.
    caller: Callable[[Client, str], Mapping[str, str]] = lambda _, token: bearer(token)
    # Agents call in turn, unless `shuffled`. With `fresh_tokens`, no token is sent twice.
    shuffled: bool = False
    fresh_tokens: bool = False
    connections: int = 32
    http2: bool = False
    # Makes a round this many calls, instead of a time.
    calls: int | None = None
