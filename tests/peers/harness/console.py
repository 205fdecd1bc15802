"""A gateway in front of a synthetic bank, and a browser's tab at its console."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import httpx2
from playwright.sync_api import Page, expect

from testkit.encoding import Json
from testkit.messages import LEGACY, tool_call
from testkit.openid_provider import OpenIdProvider
from testkit.ports import LOOPBACK
from testkit.scripted_server import Received, Reply, ScriptedServer

from .gateway import Gateway

Person = Mapping[str, object]

ADMIN = {"sub": "synthetic-admin", "roles": ["mcp-pep-admin"]}
MANAGER = {"sub": "Synthetic.Manager", "roles": ["manager"]}
CLERK = {"sub": "Synthetic.Clerk"}
# The bank declines the first amount, and answers the second too late.
DECLINED, SLOW = 4021, 4080


def _bank(received: Received) -> Reply:
    if not received.tool:
        return Reply({})
    amount = received.message["params"]["arguments"].get("amount")
    if amount == SLOW:
        time.sleep(4)
    return Reply({"content": [{"type": "text", "text": "synthetic"}], "isError": amount == DECLINED})


class Site:
    """`policy` is the bank's. `other_servers` are further entries of `servers`."""

    def __init__(
        self, stack: ExitStack, folder: Path, page: Page, policy: Json, other_servers: Json | None = None
    ) -> None:
        self.page, self.provider = page, OpenIdProvider(stack)
        self.http = stack.enter_context(httpx2.Client(trust_env=False, timeout=30))
        port = ScriptedServer(stack, _bank).port
        bank = {"url": f"http://{LOOPBACK}:{port}/mcp", "policy": policy, "timeout": "2s"}
        config = {
            "issuers": [{"issuer": self.provider.issuer.name}],
            "console": {"client_id": "console"},
            "limits": {"pending_approvals": 100},
            "servers": {"bank": bank, **(other_servers or {})},
        }
        self.gateway = stack.enter_context(Gateway(folder, config))
        self.gateway.wait_until_ready()
        self.url = f"{self.gateway.public_url}/console"

    def call(self, tool: str, person: Person = CLERK, **arguments: object) -> httpx2.Response:
        url = self.gateway.url("bank")
        token = self.provider.issuer.token(url, act={"sub": "payables-agent"}, **person)
        request = tool_call(tool, arguments, LEGACY)
        headers = {**request.headers, "Authorization": f"Bearer {token}"}
        return self.http.post(url, content=request.body, headers=headers)

    def hold(self, person: Person = CLERK, **arguments: object) -> str:
        """Makes a payment that waits, and returns its path below the console."""
        link = self.call("pay", person, **arguments).json()["error"]["data"]["approval_url"]
        return link.removeprefix(self.url)

    def get_as(self, person: Person, path: str) -> Json:
        return self.http.get(f"{self.url}/api{path}", headers=self._bearer(person)).raise_for_status().json()

    def post_as(self, person: Person, path: str, **body: object) -> None:
        self.http.post(f"{self.url}/api{path}", json=body, headers=self._bearer(person)).raise_for_status()

    def pay_with_approval(self, amount: int) -> str:
        path = self.hold(amount=amount)
        self.post_as(MANAGER, f"{path}/approve", reason="The invoice matches")
        self.call("pay", amount=amount)
        return path

    def sign_in(self, person: Person, path: str = "") -> None:
        self.provider.person = dict(person)
        self.page.goto(self.url + path)
        self.page.get_by_role("link", name="Sign in").click()
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()

    def _bearer(self, person: Person) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.provider.issuer.token(self.url, **person)}"}
