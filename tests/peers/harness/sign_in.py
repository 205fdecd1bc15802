"""An OpenID provider with a login form, and a person who signs in at it with a browser."""

import json
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from playwright.sync_api import Page, expect

from harness.clients import Client
from harness.programs import PEERS
from harness.remote import Remote
from testkit.encoding import Json
from testkit.fetch import fetch_json
from testkit.process import Process

APPLICATION = {"client_id": "mcp-pep", "client_secret": "a synthetic secret"}
# To a browser, each address is another site, so cookies must survive the way back from there.
PROVIDER_HOST = "127.0.0.3"
POLL_MILLISECONDS = 20

T = TypeVar("T")


class Provider(Process):
    """servers/login.js, which describes `settings`."""

    def __init__(self, folder: Path, **settings: object) -> None:
        super().__init__(["node", PEERS / "servers/login.js", json.dumps(settings)], folder / "provider.log")
        self.url: str = self.wait_for_event("listening")["issuer"]

    def remove(self, account: str) -> None:
        fetch_json(f"{self.url}/remove/{account}", b"")

    def grants(self, account: str, grant: str) -> list[Json]:
        events = self.events()
        return [event for event in events if (event.get("account"), event.get("grant")) == (account, grant)]


def application_at(public_url: str) -> Json:
    """What an operator registers at the provider."""
    return APPLICATION | {"redirect_uris": [f"{public_url}/console/callback"]}


def sign_in_settings(**more: object) -> Json:
    """The recipe for oidc-provider in docs/sign-in.md."""
    scopes = {"engineer": ["tools:read", "tools:write"], "intern": ["tools:read"]}
    return APPLICATION | {"scopes": scopes, "provider_parameters": {"prompt": "consent"}, **more}


class Person:
    """A synthetic person with one role, and a browser of their own."""

    def __init__(self, page: Page, role: str) -> None:
        self.page = page
        self._urls_seen: dict[Client | Remote, int] = {}
        self.name = f"{role}-{uuid.uuid4().hex[:8]}"
        self.account_at_notes = f"writer-{uuid.uuid4().hex[:8]}"

    def press(self, name: str, role: str = "button") -> None:
        self.page.get_by_role(role, name=name, exact=True).click()

    def sees(self, heading: str) -> None:
        expect(self.page.get_by_role("heading", level=1)).to_contain_text(heading)

    def allow(self, url: str) -> None:
        """Allows a client. That is all that it takes while the provider remembers the person."""
        self.page.goto(url)
        self.press("Allow and sign in")

    def deny(self, url: str) -> None:
        self.page.goto(url)
        self.press("Deny")

    def log_in(self, account: str) -> None:
        self.page.get_by_label("Account").fill(account)
        self.press("Log in")

    def sign_in(self, url: str) -> None:
        self.allow(url)
        self.log_in(self.name)

    def attend(self, client: Client | Remote, work: Callable[[], T], visit: Callable[[str], None]) -> T:
        """Returns what `work` does. Meanwhile the client must open a browser once, for `visit`."""
        # A client whose standing stream was refused has asked already, before `work` begins.
        seen = self._urls_seen.get(client, len(client.urls_to_open()))
        self._urls_seen[client] = seen + 1
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(work)
            while not outcome.done() and len(client.urls_to_open()) == seen:
                self.page.wait_for_timeout(POLL_MILLISECONDS)
            assert client.urls_to_open()[seen:], f"the client opened no browser: {outcome.result()}"
            try:
                visit(client.urls_to_open()[seen])
            except BaseException:
                # Otherwise it would go on waiting for its code.
                client.kill()
                raise
            value = outcome.result()
        assert len(client.urls_to_open()) == seen + 1, "the client opened a second browser"
        return value
