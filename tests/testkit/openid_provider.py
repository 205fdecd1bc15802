"""An OpenID provider in this process, which signs in whoever it is told to without asking."""

import secrets
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from .encoding import Json, encode
from .http_server import serve_in_thread
from .issuer import Issuer
from .ports import LOOPBACK


class _Handler(BaseHTTPRequestHandler):
    server: "OpenIdProvider"

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/authorize":
            self.send_response(303)
            self.send_header("Location", self.server.authorize(dict(parse_qsl(url.query))))
            self.end_headers()
        elif url.path == "/keys":
            self._send(self.server.issuer.key_set())
        else:
            self._send(self.server.metadata())

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        id_token = self.server.id_tokens.pop(form["code"])
        self._send({"id_token": id_token, "access_token": "opaque", "token_type": "Bearer"})

    def _send(self, document: Json) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(encode(document))

    def log_message(self, format: str, *arguments: object) -> None:
        """A line for each request would bury the report."""


class OpenIdProvider(ThreadingHTTPServer):
    """`person` has the claims of whoever signs in next. `issuer` also makes access tokens."""

    def __init__(self, stack: ExitStack) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.issuer = Issuer(f"http://{LOOPBACK}:{self.server_port}")
        self.person: Json = {}
        self.id_tokens: dict[str, str] = {}
        stack.enter_context(serve_in_thread(self))

    def metadata(self) -> Json:
        url = self.issuer.name
        return {
            "issuer": url,
            "authorization_endpoint": f"{url}/authorize",
            "token_endpoint": f"{url}/token",
            "jwks_uri": f"{url}/keys",
            "code_challenge_methods_supported": ["S256"],
        }

    def authorize(self, query: dict[str, str]) -> str:
        """Returns the URL that takes the browser back to the client."""
        code = secrets.token_hex()
        self.id_tokens[code] = self.issuer.id_token(query["client_id"], nonce=query["nonce"], **self.person)
        return f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"
