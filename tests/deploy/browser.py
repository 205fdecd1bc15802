"""Enough of a browser to sign a client in through the gateway, at the demo's issuer."""

import base64
import hashlib
import html
import re
import secrets
from urllib.parse import parse_qs, urlencode, urljoin, urlsplit

import httpx2

GATEWAY = "http://127.0.0.1:8080"
CLIENT = "http://127.0.0.1:7777/callback"


class Browser:
    def __init__(self) -> None:
        self._http = httpx2.Client(trust_env=False)

    def open(self, url: str) -> None:
        self._arrive(self._http.get(url))

    def submit(self, **fields: str) -> None:
        """Submits the page's last form, with its hidden fields."""
        attributes, form = re.findall(r"(?s)<form([^>]*)>(.*?)</form>", self.page)[-1]
        action = re.search(r'action="(.*?)"', attributes)
        url = urljoin(self.url, html.unescape(action[1])) if action else self.url
        hidden = dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', form))
        origin = {"Origin": urljoin(self.url, "/").removesuffix("/")}
        self._arrive(self._http.post(url, data=hidden | fields, headers=origin))

    def sign_in_a_client(self, resource: str, user: str) -> str:
        """Returns the client's access token."""
        registration = self._http.post(f"{GATEWAY}/oauth/register", json={"redirect_uris": [CLIENT]})
        client = {"client_id": registration.json()["client_id"], "redirect_uri": CLIENT, "resource": resource}
        verifier = secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        request = {"response_type": "code", "code_challenge": challenge, "code_challenge_method": "S256"}
        self.open(f"{GATEWAY}/console/authorize?{urlencode(client | request)}")
        self.submit(answer="allow")
        self.submit(user=user)
        # A page offers to connect the person's own accounts, if a server takes them.
        if skip := re.search(r'href="([^"]*)">Skip for now', self.page):
            self.open(urljoin(self.url, skip[1]))
        (code,) = parse_qs(urlsplit(self.url).query)["code"]
        grant = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier}
        return self._http.post(f"{GATEWAY}/oauth/token", data=client | grant).json()["access_token"]

    def _arrive(self, response: httpx2.Response) -> None:
        """Follows redirects, but for the last one, since no client listens there."""
        self.url, self.page = str(response.url), response.text
        refresh = re.search(r'http-equiv="refresh" content="0; *url=(.*?)"', self.page)
        if target := response.headers.get("Location") or (refresh and html.unescape(refresh[1])):
            self.url = urljoin(self.url, target)
            if not self.url.startswith(CLIENT):
                self.open(self.url)
        else:
            assert response.is_success, self.page
