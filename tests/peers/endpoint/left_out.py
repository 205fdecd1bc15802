"""What a client can do with a server directly, and not through an endpoint. `pytest -rx` prints it."""

from itertools import product

SESSION_CLIENTS = ["python1", "typescript1"]
STATELESS_CLIENTS = ["python2", "typescript2"]
STATELESS_TO_SESSION = list(product(STATELESS_CLIENTS, ["python1", "everything"]))
SESSION_TO_STATELESS = list(product(SESSION_CLIENTS, ["python2"]))

# Each entry has the scenarios, the pairs of client and member, and the reason.
LEFT_OUT = [
    (
        ["test_sampling", "test_elicitation"],
        STATELESS_TO_SESSION,
        "a server with sessions cannot send a request to a 2026-07-28 client",
    ),
    (
        [
            "test_a_form_confirms_one_call",
            "test_a_user_who_does_not_agree",
            "test_a_link_is_opened_and_the_call_goes_on",
        ],
        STATELESS_TO_SESSION,
        "a call that is held for a server with sessions gives a 2026-07-28 client its link as text",
    ),
    (["test_resumption"], SESSION_TO_STATELESS, "a 2026-07-28 server's stream cannot be resumed"),
]


def reason_left_out(scenario: str, client: str, member: str) -> str | None:
    for scenarios, pairs, reason in LEFT_OUT:
        if scenario in scenarios and (client, member) in pairs:
            return reason
    return None
