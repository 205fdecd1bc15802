"""The benchmark's table. A row names a measure, and says how its case differs from the small call."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from rig.case import MAX_AMOUNT, Case, policy
from rig.payloads import KIB, MIB, call, entries, prose, text_result, tool
from testkit.client import Client, bearer
from testkit.encoding import encode
from testkit.expect import Expect, refusal
from testkit.messages import LEGACY, MODERN, SESSION_HEADER, Request, event, initialize, request, result

from . import (
    endpoints,
    features,
    old_account,
    remote_commands,
    results,
    setup_commands,
    slow_conditions,
    slow_edits,
    slow_redaction,
    sql,
)
from .commands import check_rules, every_command, run_cases
from .cost import against, against_nginx, against_one_thread, against_small_call, peak_memory
from .full_store import full_store
from .latency import added_latency
from .loading import reload, start_to_ready
from .long_trail import long_trail
from .row import Row
from .streams import open_streams
from .trail import audit_commands


def small_event() -> Case:
    return Case(answer=event(text_result()), answer_type="text/event-stream")


def large_answer() -> Case:
    return Case(answer=text_result(prose(256 * KIB)))


def large_request() -> Case:
    return Case(request=call(memo=prose(256 * KIB)))


def half_hidden_list() -> Case:
    tools = [tool(number) for number in range(200)]
    return Case(
        request=request("tools/list", {}),
        answer=result({"tools": tools, "ttlMs": 60_000, "cacheScope": "public"}),
        expect=Expect(b'"tools":' + encode(tools[::2]), whole=False),
    )


def many_agents() -> Case:
    return Case(agents=100_000, shuffled=True)


def with_globs(rules: int) -> Case:
    # Tool 6 is granted by the hardest kind of glob.
    return Case(request=call(tool=6), policy=policy(rules, globs=True))


def with_session(gateway: Client, token: str) -> Mapping[str, str]:
    answer = gateway.post(initialize(), bearer(token), Expect(text_result()))
    return bearer(token) | {SESSION_HEADER: answer[SESSION_HEADER]}


def with_limit_spent(gateway: Client, token: str) -> Mapping[str, str]:
    gateway.post(call(), bearer(token), Expect(text_result()))
    return bearer(token)


def with_bad_signature(_: Client, token: str) -> Mapping[str, str]:
    return bearer(token[:-20] + token[-20:-2][::-1] + token[-2:])


def adding(headers: Mapping[str, str]) -> Callable[[Client, str], Mapping[str, str]]:
    return lambda _, token: bearer(token) | dict(headers)


def bounded(name: str, title: str, case: Callable[[], Case], target: float, aim: float) -> Row:
    """A shared host's speed changes from second to second, so the rounds are short and many."""
    return Row(name, title, against_nginx, case, target, aim, rounds=21, seconds=0.5)


def headline(name: str, title: str, case: Callable[[], Case], target: float, aim: float) -> Row:
    return replace(bounded(name, title, case, target, aim), charted=True)


def guided(name: str, title: str, case: Callable[[], Case]) -> Row:
    return replace(bounded(f"{name}-guided", f"{title}, released build", case, 1.25, 1.15), guided=True)


def cost(name: str, title: str, case: Callable[[], Case]) -> Row:
    return Row(name, title, against_nginx, case)


def against_tuned_nginx(name: str, title: str, case: Callable[[], Case], target: float) -> Row:
    def tuned() -> Case:
        return replace(case(), tuned_nginx=True)

    return Row(f"{name}-tuned", f"{title}, tuned nginx", against_nginx, tuned, target, rounds=11, seconds=0.5)


def feature(name: str, title: str, case: Callable[[], Case]) -> Row:
    return Row(name, title, against_small_call, case)


def refused(name: str, title: str, expect: Expect, case: Case) -> Row:
    """nginx forwards the same request, so the ratio is to a call that it lets through."""
    return Row(
        f"refuse-{name}", f"Refusal: {title}", against_nginx, lambda: replace(case, expect=expect), rounds=1
    )


def linear(name: str, title: str, case: Callable[[int], Case]) -> Row:
    """Linear time is 1 here, and quadratic time 10. The target leaves room for the CPU's caches."""

    def sized(size: int) -> Case:
        return replace(case(size), agents=1, connections=1, calls=100 * MIB // size)

    measure = against("1 MiB", partial(sized, MIB), per_byte=True)
    return Row(name, f"{title}: 10 MiB against 1 MiB, per byte", measure, partial(sized, 10 * MIB), target=2)


# fmt: off
ROWS = [
    headline("small", "Small call, JSON answer", Case, 1.4, 1.25),
    headline("sse", "Small call, SSE answer", small_event, 1.4, 1.25),
    guided("small", "Small call, JSON answer", Case),
    guided("sse", "Small call, SSE answer", small_event),
    headline("large-answer", "256 KiB answer", large_answer, 1.0, 0.6),
    headline("large-request", "256 KiB request", large_request, 1.5, 1.0),
    headline("list", "List of 200 tools, half hidden", half_hidden_list, 2.0, 1.0),
    Row("memory", "Peak memory, small calls", peak_memory, target=28, aim=20, rounds=1, seconds=4),

    against_tuned_nginx("large-answer", "256 KiB answer", large_answer, 1.0),
    against_tuned_nginx("list", "List of 200 tools", half_hidden_list, 2.0),
    cost("large-event", "256 KiB answer as an event",
         lambda: Case(answer=event(large_answer().answer), answer_type="text/event-stream")),
    bounded("dense-request", "256 KiB request of dense JSON",
            lambda: Case(request=call(memo=entries(256 * KIB))), 1.8, 1.3),
    cost("dense-answer", "256 KiB answer of dense JSON",
         lambda: Case(answer=result({"content": [], "structuredContent": {"entries": entries(256 * KIB)}}))),
    Row("latency", "Added latency against nginx's", added_latency, target=2, rounds=3, seconds=2),
    Row("rules", "10,000 rules against 10, with globs", against("10 rules", partial(with_globs, 10)),
        partial(with_globs, 10_000), target=1.2, rounds=3),
    Row("start", "Start to ready", start_to_ready, target=50, rounds=9),
    Row("load", "Start to ready, 10,000 rules", start_to_ready, partial(with_globs, 10_000), 200, rounds=5),
    Row("start-pins", "Start to ready, 200 pinned tools", start_to_ready, features.pinned, rounds=5),
    Row("reload", "Reload of 10,000 rules", reload, partial(with_globs, 10_000), target=200, rounds=3),
    Row("threads", "Two worker threads against one", against_one_thread, lambda: Case(workers=2)),

    cost("new-tokens", "A new token on every call", lambda: Case(agents=50_000, fresh_tokens=True)),
    Row("agents", "100,000 agents in random order", against_nginx, many_agents, 2.0, 1.6, rounds=7),
    Row("agents-memory", "Peak memory, 100,000 agents", peak_memory, many_agents, 160, 96, rounds=1),
    cost("tls", "TLS from the client", lambda: Case(tls=True)),
    cost("http2", "HTTP/2 from the client, one agent", lambda: Case(http2=True, agents=1, calls=30_000)),
    bounded("tracing", "Tracing on", lambda: Case(traced=True), 1.6, 1.4),
    bounded("sessions", "Small call in a 2025 session", lambda: Case(
        request=call(version=LEGACY), caller=with_session,
        answer_headers={SESSION_HEADER: "5f0c2a9e7b1d4c6f8a3e9d2b7c4f1a60"}), 1.5, 1.3),
    Row("streams", "Open streams", lambda workspace, row: open_streams(workspace, row.quick)),

    feature("budget", "Budget on SQLite", features.budgeted),
    feature("budget-redis", "Budget on Redis", lambda: replace(features.budgeted(), redis=True)),
    feature("rate-redis", "Shared rate limit on Redis", lambda: Case(redis=True)),
    Row("pins", "Small call with pins against without", against("without", Case), features.pinned,
        target=1.15, rounds=5),
    Row("list-pins", "List of 200 tools with pins against without", against("without", half_hidden_list),
        lambda: features.pinned(half_hidden_list())),
    bounded("redact", "Small call, with `secrets`, `card` and `email` redacted", results.small_redacted,
            1.7, 1.4),
    bounded("redact-large", "256 KiB answer of prose, likewise", results.large_redacted, 1.5, 0.8),
    bounded("path-edit", "256 KiB of rows, with one column removed from both copies", results.column_removed,
            4, 2),
    bounded("label", "Small call that reads a label, on SQLite", results.label_read, 1.8, 1.5),
    feature("authorizer", "An authorizer asked on every call", features.authorized),
    feature("sql", "A short query under `sql`", sql.short_query),
    feature("sql-report", "A report of eight lines under `sql`", sql.report),
    cost("sql-deep", "Refusal: 60 KiB of nested SQL", sql.deeply_nested),
    feature("dpop", "DPoP", features.with_proofs),
    feature("introspection", "Introspection, cached", features.introspected),
    feature("introspection-new", "Introspection of a new token on every call",
            lambda: replace(features.introspected(), agents=30_000, fresh_tokens=True)),
    feature("sign-in", "A token from the gateway's own sign-in", features.signed_in),
    feature("user-secret", "That token, and each user's stored credential", features.with_users_keys),
    feature("stdio", "stdio, one caller", lambda: Case(stdio=True, agents=1)),
    feature("stdio-callers", "stdio, eight callers", lambda: Case(stdio=True, agents=8)),

    bounded("endpoint", "Small call through an endpoint of 20 servers", endpoints.small_call, 1.6, 1.35),
    Row("endpoint-session", "The same in a 2025 session, against a direct call",
        against("direct", endpoints.direct_in_session), endpoints.in_session, rounds=11, seconds=0.5),
    feature("endpoint-to-2025", "A 2026 client and a 2025 server", endpoints.to_session_server),
    feature("endpoint-to-2026", "A 2025 client and a 2026 server", endpoints.to_stateless_server),
    Row("endpoint-large", "256 KiB request through an endpoint, against a direct one",
        against("direct", large_request), lambda: endpoints.through_endpoint(
            replace(large_request(), server={"protocol_versions": [MODERN]})), rounds=5),
    Row("endpoint-list", "Merged list: 1,000 tools against 100, per byte",
        against("100 tools", partial(endpoints.merged_list, 100), per_byte=True),
        partial(endpoints.merged_list, 1000), target=1),
    Row("endpoint-long-list", "Merged list: 10,000 tools against 1,000, per byte",
        against("1,000 tools", partial(endpoints.merged_list, 1000), per_byte=True),
        partial(endpoints.merged_list, 10_000), target=2),

    linear("huge-request", "Request of prose", lambda size: Case(request=call(memo=prose(size)))),
    linear("huge-answer", "Answer of prose", lambda size: Case(answer=text_result(prose(size)))),
    linear("many-values", "Arguments of small values", lambda size: Case(request=call(lines=entries(size)))),
    linear("many-keys", "Arguments with many keys",
           lambda size: Case(request=call(totals={f"k{key:07}": key % 97 for key in range(size // 14)}))),

    refused("no-token", "no token", refusal("unauthenticated", 401), Case(caller=lambda _, token: {})),
    refused("signature", "bad signature", refusal("unauthenticated", 401), Case(caller=with_bad_signature)),
    refused("scope", "missing scope", refusal("insufficient_scope", 403), Case(policy=policy(scope="admin"))),
    refused("policy", "denied by policy", refusal("policy_denied"),
            Case(request=call(amount=25 * MAX_AMOUNT))),
    refused("arguments", "invalid argument", refusal("invalid_arguments"), Case(request=call(amount="250"))),
    refused("rate", "rate limit", refusal("rate_limited"),
            Case(policy=policy(rate="1/day"), caller=with_limit_spent)),
    refused("malformed", "malformed JSON", refusal("malformed", 400),
            Case(request=Request(call().body[:-1], call().headers))),
    refused("mismatch", "header mismatch", refusal("header_mismatch", 400),
            Case(request=Request(call().body, call(tool=44).headers))),
    refused("version", "unsupported version", refusal("unsupported_version", 400),
            Case(server={"protocol_versions": [LEGACY]})),
    refused("method", "unknown method", refusal("unknown_method", 404), Case(request=request("tools/x", {}))),
    refused("session", "unknown session", refusal("unknown_session", 404),
            Case(request=call(version=LEGACY), caller=adding({SESSION_HEADER: "A" * 80}))),
    refused("origin", "foreign origin", refusal("origin_denied", 403),
            Case(caller=adding({"Origin": "https://elsewhere.example"}))),
    refused("size", "too large", refusal("too_large", 413),
            Case(request=call(memo=prose(2 * KIB)), config={"limits": {"request_size": "1KiB"}})),
    refused("outage", "upstream down", refusal("upstream_unavailable"), Case(upstream_down=True)),

    Row("audit", "Audit commands", audit_commands),
    Row("long-trail", "A long trail", long_trail, seconds=3),
    Row("check", "`check`, 10,000 rules", check_rules, target=1, rounds=3),
    Row("full-sqlite", "A full store, SQLite", full_store, seconds=6),
    Row("full-redis", "A full store, Redis", full_store, lambda: Case(redis=True), seconds=6),
    Row("test", "`test`, 10,000 cases", run_cases, target=1, rounds=3),
    # Linear time is at most 10 here, and quadratic time 100.
    Row("commands", "ten times the input", every_command, target=20, rounds=3),
    *setup_commands.ROWS,
    *remote_commands.ROWS,
    *old_account.ROWS,
    *slow_redaction.ROWS,
    *slow_conditions.ROWS,
    *slow_edits.ROWS,
]
# fmt: on
