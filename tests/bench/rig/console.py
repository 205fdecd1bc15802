"""A person who is signed in to the gateway's console, with no browser."""

import http.client
import time
from urllib.parse import parse_qsl, urlsplit

from testkit.errors import require
from testkit.openid_provider import OpenIdProvider
from testkit.ports import LOOPBACK
from testkit.waiting import LONG_TIMEOUT


class ConsoleVisitor:
    """Every request goes to `port` on loopback, whatever host a link names."""

    def __init__(self, port: int, provider: OpenIdProvider, **claims: object) -> None:
        self._port = port
        self._cookies: dict[str, str] = {}
        provider.person = claims
        answer, _ = self._get("/console/sign-in")
        query = dict(parse_qsl(urlsplit(answer.headers["Location"]).query))
        answer, text = self._get(provider.authorize(query))
        require(answer.status == 303, f"signing in failed: {text[-400:]}")

    def view(self, url: str) -> tuple[float, str]:
        """Returns the seconds that a page took, and its HTML."""
        started = time.perf_counter()
        answer, text = self._get(url)
        require(answer.status == 200, f"{url} answered {answer.status}: {text[-400:]}")
        return time.perf_counter() - started, text

    def _get(self, url: str) -> tuple[http.client.HTTPResponse, str]:
        parts = urlsplit(url)
        cookies = "; ".join(f"{name}={value}" for name, value in self._cookies.items())
        connection = http.client.HTTPConnection(LOOPBACK, self._port, timeout=LONG_TIMEOUT)
        try:
            connection.request("GET", f"{parts.path}?{parts.query}", headers={"Cookie": cookies})
            answer = connection.getresponse()
            for cookie in answer.headers.get_all("Set-Cookie", []):
                name, _, value = cookie.partition(";")[0].partition("=")
                self._cookies[name] = value
            return answer, answer.read().decode()
        finally:
            connection.close()
