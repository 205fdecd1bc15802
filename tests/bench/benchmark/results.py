"""Calls whose result is edited, or whose rule reads a label."""

from collections.abc import Mapping

from rig.case import Case, policy
from rig.payloads import KIB, call, entries, prose, text_result, tool_name
from testkit.client import Client, bearer
from testkit.encoding import encode
from testkit.expect import Expect, refusal
from testkit.messages import result

# This number passes the checksum, and belongs to no card.
CARD = "4242 4242 4242 4242"
REDACTION = 'results: [{ name: no-secrets, tools: ["*"], redact: [secrets, card, email] }]\n'


def redacted(text: str) -> Case:
    """One number ends the text, so that each answer shows that all of it was read."""
    return Case(
        policy=policy() + REDACTION,
        answer=text_result(f"{text} Card: {CARD}."),
        expect=Expect(text_result(f"{text} Card: [REDACTED:card].")),
    )


def small_redacted() -> Case:
    return redacted("Payment P-20931 is scheduled.")


def large_redacted() -> Case:
    return redacted(prose(256 * KIB))


def _in_both_copies(rows: list[dict[str, object]]) -> bytes:
    data = {"rows": rows}
    return result({"content": [{"type": "text", "text": encode(data).decode()}], "structuredContent": data})


def column_removed() -> Case:
    """The two copies together are about 256 KiB."""
    rows = entries(118 * KIB)
    kept = [{key: value for key, value in row.items() if key != "amount"} for row in rows]
    return Case(
        policy=policy() + 'results: [{ name: no-amount, tools: ["*"], remove: ["result.rows[*].amount"] }]\n',
        answer=_in_both_copies(rows),
        expect=Expect(_in_both_copies(kept)),
    )


def _with_label(gateway: Client, token: str) -> Mapping[str, str]:
    gateway.post(call(tool=0), bearer(token), Expect(text_result()))
    return bearer(token)


def label_read() -> Case:
    """Every caller has one label, which the store returns for each call."""
    additions = f"""\
  - name: large-after-untrusted-input
    effect: deny
    tools: [{tool_name(42)}]
    when: {{ caller.labels: {{ contains: untrusted }}, args.amount: {{ gt: 5000 }} }}
labels: [{{ name: untrusted, tools: [{tool_name(0)}] }}]
"""
    # Only the label stands against the probe's amount.
    probe = call(amount=6000), refusal("policy_denied")
    return Case(policy=policy() + additions, caller=_with_label, probe=probe)
