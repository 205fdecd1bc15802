"""What must survive an upgrade.

Each check's constructor has the old binary make some state, and its `verify` has the new binary use it.
"""

import json
from abc import ABC, abstractmethod

from testkit.encoding import Json
from testkit.errors import require
from testkit.expect import Expect
from testkit.issuer import agent_name
from testkit.jose import unverified_header
from testkit.messages import LEGACY, SESSION_HEADER, initialize

from .deployment import Caller, DeployedGateway, caller
from .server import REPORT_ID, SESSION_ID

OWNER = 1
OTHER = 2
BLOCKED = 3


class Check(ABC):
    title: str

    @abstractmethod
    def __init__(self, old: DeployedGateway) -> None: ...

    @abstractmethod
    def verify(self, new: DeployedGateway) -> None: ...


class SigningKey(Check):
    title = "tokens for the server are minted with the same key"

    def __init__(self, old: DeployedGateway) -> None:
        self._key = self._key_in_use(old)

    def verify(self, new: DeployedGateway) -> None:
        key = self._key_in_use(new)
        require(key == self._key, f"the key is {key}, and was {self._key}")

    @staticmethod
    def _key_in_use(running: DeployedGateway) -> Json:
        """The published key that the header of a minted token names."""
        running.allowed(caller(OWNER), "read")
        token = running.server.tool_calls[-1].headers["Authorization"].removeprefix("Bearer ")
        key_id = unverified_header(token)["kid"]
        key_set = json.loads(running.gateway.client.get("/.well-known/jwks.json") or "{}")
        keys = {key["kid"]: key for key in key_set.get("keys", [])}
        require(key_id in keys, f"the key {key_id} is not published")
        return dict(keys[key_id])


class Pins(Check):
    title = "the lock file is honoured"

    def __init__(self, old: DeployedGateway) -> None:
        old.allowed(caller(OWNER), "changing")
        self._lock = old.deployment.lock_file.read_bytes()
        # The old gateway compares again only after minutes, so the new one is the first to see this.
        old.server.tools["changing"]["description"] = "Nobody has approved this description."

    def verify(self, new: DeployedGateway) -> None:
        new.refused("definition_changed", caller(OWNER), "changing")
        new.allowed(caller(OWNER), "read", currency="EUR")
        # Only the pinned schema knows the currencies.
        new.refused("invalid_arguments", caller(OWNER), "read", currency="XTS")
        require(new.deployment.lock_file.read_bytes() == self._lock, "the lock file was rewritten")


class Approval(Check):
    title = "the pending request is listed, is approved, and then runs once"

    def __init__(self, old: DeployedGateway) -> None:
        self._id = self._ask(old)

    def verify(self, new: DeployedGateway) -> None:
        listed = new.run_admin_command("approvals", "list")
        require([each["id"] for each in listed] == [self._id], f"{self._id} should be listed: {listed}")
        require("250000" in str(listed[0].get("arguments")), f"its arguments are not shown: {listed}")
        require(self._ask(new) == self._id, "a repeat of the call made another request")
        new.run_admin_command("approvals", "approve", self._id)
        new.allowed(caller(OWNER), "large_payment", amount=250_000)
        # The approval is used up, so one more repeat has to wait again.
        self._ask(new)

    @staticmethod
    def _ask(running: DeployedGateway) -> str:
        refusal = running.refused("approval_pending", caller(OWNER), "large_payment", amount=250_000)
        return str(refusal["approval_id"])


class Budget(Check):
    """The old binary spends 70 of 100, so exactly 30 must be left, and only in that account."""

    budget: str
    tool: str

    @abstractmethod
    def spender(self) -> Caller: ...

    @abstractmethod
    def outsider(self) -> Caller:
        """A caller who is charged to another account."""

    def __init__(self, old: DeployedGateway) -> None:
        old.allowed(self.spender(), self.tool, amount=70)

    def verify(self, new: DeployedGateway) -> None:
        refusal = new.refused("budget_exhausted", self.spender(), self.tool, amount=31)
        require(str(refusal["remaining"]) == "30", f"30 should remain: {refusal}")
        self._require_one_account(new, spent="70")
        new.allowed(self.spender(), self.tool, amount=30)
        new.refused("budget_exhausted", self.spender(), self.tool, amount=1)
        self._require_one_account(new, spent="100")
        new.allowed(self.outsider(), self.tool, amount=100)

    def _require_one_account(self, new: DeployedGateway, spent: str) -> None:
        # The account's key is not compared, since a claim in it may be shown as a pseudonym.
        accounts = new.run_admin_command("budgets", "show", self.budget)
        amounts = [account["spent"] for account in accounts]
        require(amounts == [spent], f"one account should have spent {spent}: {accounts}")


class UserBudget(Budget):
    title = "the budget with `per: [user]` is still spent"
    budget = "per-user"
    tool = "user_payment"

    def spender(self) -> Caller:
        return caller(OWNER)

    def outsider(self) -> Caller:
        return caller(OTHER)


class PatientBudget(Budget):
    title = "the budget with `per: [claims.patient]` is still spent"
    budget = "per-patient"
    tool = "patient_order"

    def spender(self) -> Caller:
        return caller(OWNER, patient="p-001")

    def outsider(self) -> Caller:
        return caller(OWNER, patient="p-002")


class Handle(Check):
    title = "the handle is still its owner's alone"

    def __init__(self, old: DeployedGateway) -> None:
        old.allowed(caller(OWNER), "start_report")

    def verify(self, new: DeployedGateway) -> None:
        new.refused("policy_denied", caller(OTHER), "get_report", report_id=REPORT_ID)
        new.allowed(caller(OWNER), "get_report", report_id=REPORT_ID)


class Block(Check):
    title = "the block still holds, and can be lifted"

    def __init__(self, old: DeployedGateway) -> None:
        old.run_admin_command("block", "--agent", agent_name(BLOCKED), "--reason", "It loops.")

    def verify(self, new: DeployedGateway) -> None:
        refusal = new.refused("policy_denied", caller(BLOCKED), "read")
        require(refusal.get("rule") == "blocked", f"the refusal should name the block: {refusal}")
        blocks = [(block["name"], block["reason"]) for block in new.run_admin_command("block")]
        require(blocks == [(agent_name(BLOCKED), "It loops.")], f"the block should be listed: {blocks}")
        new.run_admin_command("unblock", "--agent", agent_name(BLOCKED))
        new.allowed(caller(BLOCKED), "read")


class Session(Check):
    title = "the sealed session id still opens, for its owner alone"

    def __init__(self, old: DeployedGateway) -> None:
        headers = old.gateway.client.post(initialize(), caller(OWNER), Expect(b"serverInfo", whole=False))
        self._session = {SESSION_HEADER: headers[SESSION_HEADER]}

    def verify(self, new: DeployedGateway) -> None:
        new.allowed({**caller(OWNER), **self._session}, "read", LEGACY)
        opened = new.server.tool_calls[-1].headers[SESSION_HEADER]
        require(opened == SESSION_ID, f"the server got the session id {opened!r} instead of its own")
        new.refused("unknown_session", {**caller(OTHER), **self._session}, "read", LEGACY)


class Trail(Check):
    """This check stops each gateway, so that its last records are signed. It must therefore come last."""

    title = "the same keys verify and search the continued trail"

    def __init__(self, old: DeployedGateway) -> None:
        old.allowed(caller(OWNER), "read", supplier="S-1042")
        old.stop()
        self._public_key = old.audit("key")
        self._chain = json.loads(old.audit("verify", "--json"))

    def verify(self, new: DeployedGateway) -> None:
        new.allowed(caller(OWNER), "read", supplier="S-1042")
        new.stop()
        public_key = new.workspace.file(self._public_key.encode())
        report = new.audit("verify", "--json", "--public-key", public_key, f"--head={self._chain['head']}")
        chains = [json.loads(line) for line in report.splitlines()]
        names = [chain["chain"] for chain in chains]
        require(names == [self._chain["chain"]], f"the old chain should be the only one: {report}")
        require(chains[0]["last"] > self._chain["last"], f"the chain did not grow: {report}")

        found = new.audit("search", "--json", "--arg", "supplier=S-1042").splitlines()
        decisions = [record for record in map(json.loads, found) if record["type"] == "decision"]
        require(len(decisions) == 2, f"one pseudonym should find the old call and the new one: {decisions}")


CHECKS: list[type[Check]] = [
    SigningKey,
    Pins,
    Approval,
    UserBudget,
    PatientBudget,
    Handle,
    Block,
    Session,
    Trail,
]
