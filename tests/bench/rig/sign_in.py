"""People who sign a client in through the gateway, with the development key, as a browser would."""

import hashlib
import http.client
import json
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import parse_qs, urlencode, urlsplit

from testkit.client import Client, bearer
from testkit.encoding import base64url
from testkit.errors import require
from testkit.ports import LOOPBACK
from testkit.waiting import TIMEOUT

# The development key signs in only at an address on loopback.
HOST = "localhost"
PUBLIC_URL = f"http://{HOST}"
REDIRECT_URI = "http://localhost:1/callback"
RETRY_SECONDS = 0.05


@dataclass(frozen=True)
class Answer:
    body: str
    location: str


class Browser:
    def __init__(self, gateway: Client) -> None:
        self._http = http.client.HTTPConnection(LOOPBACK, gateway.port, timeout=TIMEOUT)
        self._cookies: dict[str, str] = {}

    def send(self, url: str, body: str | None = None) -> Answer:
        """Posts `body` if there is one. Waits while a rate limit refuses the request."""
        cookies = "; ".join(f"{name}={value}" for name, value in self._cookies.items())
        headers = {"Host": HOST, "Origin": PUBLIC_URL, "Cookie": cookies}
        while True:
            self._http.request("GET" if body is None else "POST", url.removeprefix(PUBLIC_URL), body, headers)
            answer = self._http.getresponse()
            text = answer.read().decode()
            if answer.status != http.HTTPStatus.TOO_MANY_REQUESTS:
                break
            time.sleep(RETRY_SECONDS)
        require(answer.status < http.HTTPStatus.BAD_REQUEST, f"{url} answered {answer.status}: {text[-500:]}")
        for cookie in answer.headers.get_all("Set-Cookie", []):
            name, _, value = cookie.split(";")[0].partition("=")
            self._cookies[name] = value
        return Answer(text, answer.headers.get("Location", ""))

    def close(self) -> None:
        self._http.close()


def signed_in(gateway: Client, user: str) -> Mapping[str, str]:
    """Returns the headers of `user`'s client. The user pastes a key if the server wants one."""
    verifier = secrets.token_urlsafe(32)
    with closing(Browser(gateway)) as browser:
        registration = browser.send("/oauth/register", json.dumps({"redirect_uris": [REDIRECT_URI]}))
        client_id = json.loads(registration.body)["client_id"]
        request = {
            "response_type": "code",
            "client_id": client_id,
            "code_challenge": base64url(hashlib.sha256(verifier.encode()).digest()),
            "code_challenge_method": "S256",
        }
        choice = browser.send(f"/console/authorize?{urlencode(request)}", "answer=allow").location
        callback = browser.send(choice, urlencode({"user": user})).location
        destination = browser.send(callback).location
        if not destination.startswith(REDIRECT_URI):
            _paste_key(browser)
            destination = browser.send(destination).location
        redemption = {
            "grant_type": "authorization_code",
            "client_id": client_id,
            "code": parse_qs(urlsplit(destination).query)["code"][0],
            "code_verifier": verifier,
        }
        return bearer(json.loads(browser.send("/oauth/token", urlencode(redemption)).body)["access_token"])


def _paste_key(browser: Browser) -> None:
    page = "/console/connect/finance"
    form_token = re.findall(r'name="token" value="([^"]+)"', browser.send(page).body)[0]
    browser.send(page, urlencode({"token": form_token, "secret": secrets.token_urlsafe(32)}))
