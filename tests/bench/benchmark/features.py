"""The small call, with one more feature switched on."""

from dataclasses import replace

from rig import sign_in
from rig.case import Case, policy
from rig.dpop import DpopClients
from rig.issuer import opaque_tokens
from rig.payloads import call, tool, tool_name
from testkit.expect import refusal
from testkit.issuer import user_name
from testkit.keys import new_p256_key, private_pem

BUDGET = 10**12


def budgeted() -> Case:
    # The probe's tool has no ceiling, so only the budget can stop it.
    additions = f"""\
  - {{ name: any-amount, effect: allow, tools: [{tool_name(1)}] }}
budgets:
  - {{ name: daily, tools: ["ledger_*"], sum: args.amount, max: {BUDGET}, window: 24h, per: [user] }}
"""
    # The whole budget would fit if the warm-up had not been charged.
    return Case(
        policy=policy(rate=None) + additions, probe=(call(tool=1, amount=BUDGET), refusal("budget_exhausted"))
    )


def pinned(case: Case | None = None) -> Case:
    # Only the pinned schema knows the currencies.
    probe = call(currency="XTS"), refusal("invalid_arguments")
    return replace(case or Case(), pinned=[tool(number) for number in range(200)], probe=probe)


def with_proofs() -> Case:
    clients = DpopClients(Case.agents)
    return Case(
        server={"dpop": "required"},
        # Here an agent stands for one call, with a proof of its own.
        agents=20_000,
        fresh_tokens=True,
        tokens=clients.tokens,
        caller=clients.prove,
        # The warm-up has used this proof.
        probe=(call(), refusal("unauthenticated", 401)),
    )


def introspected() -> Case:
    return Case(introspected=True, tokens=opaque_tokens)


def signed_in() -> Case:
    return Case(
        config={
            "public_url": sign_in.PUBLIC_URL,
            "issuers": [{"issuer": "development", "dev_key_file": "development.pem"}],
            "sign_in": {"token_lifetime": "1h"},
        },
        files={"development.pem": private_pem(new_p256_key())},
        tokens=lambda count: [user_name(number) for number in range(count)],
        caller=sign_in.signed_in,
    )


def with_users_keys() -> Case:
    return replace(signed_in(), server={"credential": "user_secret"})


def authorized() -> Case:
    # Both tools are allowed, so only its authorizer can stop the probe.
    additions = f"""\
  - {{ name: entitled, effect: external_authz, authorizer: permits, tools: [{tool_name(42)}] }}
  - {{ name: probe, effect: external_authz, authorizer: absent, tools: [{tool_name(2)}] }}
"""
    return Case(
        policy=policy() + additions, authorizers=True, probe=(call(tool=2), refusal("authorizer_unavailable"))
    )
