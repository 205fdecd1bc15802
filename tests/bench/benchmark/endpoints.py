"""Calls and lists through an endpoint of twenty servers."""

from collections.abc import Mapping
from dataclasses import replace

from rig.case import Case
from rig.payloads import call, text_result, tool
from testkit.client import Client, bearer
from testkit.encoding import encode
from testkit.expect import Expect
from testkit.messages import LEGACY, MODERN, SESSION_HEADER, Request, initialize, message, request, result

MEMBERS = 20
PAID = Expect(b"Payment P-20931 is scheduled.", whole=False)
# nginx cannot echo an id, and an endpoint passes a null one. This also serves as the answer to `initialize`.
ANSWER_IN_SESSION = message(
    id=None, result={"content": [{"type": "text", "text": PAID.text.decode()}], "protocolVersion": LEGACY}
)


def _prefixed(direct: Request) -> Request:
    headers = {name: value.replace("ledger_", "finance__ledger_") for name, value in direct.headers.items()}
    return Request(direct.body.replace(b'"ledger_', b'"finance__ledger_'), headers)


def _with_session(gateway: Client, token: str) -> Mapping[str, str]:
    answer = gateway.post(initialize(), bearer(token), Expect(b"protocolVersion", whole=False))
    return bearer(token) | {SESSION_HEADER: answer[SESSION_HEADER]}


def through_endpoint(direct: Case) -> Case:
    return replace(direct, request=_prefixed(direct.request), members=MEMBERS)


def small_call() -> Case:
    return through_endpoint(Case(listed=[tool(42)]))


def direct_in_session() -> Case:
    return Case(
        request=call(version=LEGACY),
        caller=_with_session,
        answer=ANSWER_IN_SESSION,
        answer_headers={SESSION_HEADER: "5f0c2a9e7b1d4c6f8a3e9d2b7c4f1a60"},
        agents=200,
    )


def in_session() -> Case:
    return through_endpoint(direct_in_session())


def to_session_server() -> Case:
    server = {"protocol_versions": [LEGACY]}
    return replace(in_session(), request=_prefixed(call()), caller=Case().caller, server=server, expect=PAID)


def to_stateless_server() -> Case:
    return replace(
        in_session(),
        answer=text_result(),
        answer_headers={},
        listed=[tool(42)],
        server={"protocol_versions": [MODERN]},
        expect=PAID,
    )


def merged_list(tools: int) -> Case:
    each = [tool(number) for number in range(tools // MEMBERS)]
    last = each[-1] | {"name": f"other-{MEMBERS - 1}__{each[-1]['name']}"}
    return Case(
        request=request("tools/list", {}),
        answer=result({"tools": each}),
        expect=Expect(encode(last) + b"]", whole=False),
        policy='rules: [{ name: all, effect: allow, tools: ["*"] }]',
        listed=each,
        members=MEMBERS,
        agents=10,
        connections=4,
        calls=200_000 // tools,
    )
