"""Single calls to a gateway, for set-up and for checks that need no speed."""

import http.client
import ssl
from collections.abc import Mapping
from dataclasses import dataclass

from .expect import Expect
from .keys import certificate
from .messages import Request
from .ports import LOOPBACK
from .waiting import TIMEOUT

# The suites serve their main server at this path.
PATH = "/finance/mcp"


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


class Connection:
    """One plain connection that is kept from call to call. After an error, the next call opens another."""

    def __init__(self, port: int, timeout: float = TIMEOUT) -> None:
        self._http = http.client.HTTPConnection(LOOPBACK, port, timeout=timeout)

    def send(self, request: Request, caller: Mapping[str, str]) -> tuple[int, bytes]:
        """Returns the answer's status and body."""
        try:
            self._http.request("POST", PATH, request.body, {**request.headers, **caller})
            answer = self._http.getresponse()
            return answer.status, answer.read()
        except (OSError, http.client.HTTPException):
            self.close()
            raise

    def post(self, request: Request, caller: Mapping[str, str], expect: Expect) -> None:
        status, body = self.send(request, caller)
        expect.check(status, body)

    def close(self) -> None:
        self._http.close()


@dataclass(frozen=True)
class Client:
    port: int
    tls: bool = False

    @property
    def url(self) -> str:
        return f"{'https' if self.tls else 'http'}://{LOOPBACK}:{self.port}{PATH}"

    def post(self, request: Request, caller: Mapping[str, str], expect: Expect) -> http.client.HTTPMessage:
        """Checks the answer, and returns its headers."""
        answer, body = self._send("POST", PATH, request.body, {**request.headers, **caller})
        expect.check(answer.status, body)
        return answer.headers

    def get(self, path: str) -> str | None:
        answer, body = self._send("GET", path, None, {})
        return body.decode() if answer.status == 200 else None

    def _send(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> tuple[http.client.HTTPResponse, bytes]:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=TIMEOUT)
        if self.tls:
            trust = ssl.create_default_context(cadata=certificate()[0].decode())
            connection = http.client.HTTPSConnection(LOOPBACK, self.port, timeout=TIMEOUT, context=trust)
        try:
            connection.request(method, path, body, headers)
            answer = connection.getresponse()
            return answer, answer.read()
        finally:
            connection.close()
