"""The gateway between official SDK clients and oidc-provider."""

import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError

import jwt
import pytest

from harness.authorization import MACHINE, AuthorizationServer, SigningInClient
from harness.clients import text_of
from harness.servers import Server
from testkit.fetch import fetch_json
from testkit.http_server import serve_in_thread
from testkit.messages import message
from testkit.paths import BINARY
from testkit.waiting import eventually

POLICY = {
    "rules": [
        {"name": "echo", "effect": "allow", "tools": ["echo"], "scopes": ["read"]},
        {"name": "sum", "effect": "allow", "tools": ["get-sum"], "scopes": ["write"]},
    ]
}


class TokenEcho(BaseHTTPRequestHandler):
    """An upstream whose result is the token that it was shown."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        result = {"token": self.headers["Authorization"].removeprefix("Bearer ")}
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(message(id=1, result=result))


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with AuthorizationServer(tmp_path_factory.mktemp("provider")) as server:
        yield server


@pytest.fixture(scope="module")
def gateway(start_gateway, provider, tmp_path_factory):
    with (
        Server("everything", tmp_path_factory.mktemp("server")) as everything,
        serve_in_thread(ThreadingHTTPServer(("127.0.0.1", 0), TokenEcho)) as echo_port,
    ):
        real = {"url": everything.url, "policy": POLICY, "scopes_supported": ["read"]}
        echoing = {"url": f"http://127.0.0.1:{echo_port}/mcp", "policy": POLICY}
        grant = {"token_url": f"{provider.url}/token", "resource": "urn:upstream", "scopes": ["write"]}
        issuer = {
            "issuer": provider.url,
            "refresh": "1s",
            "claims": {"user": ["sub", "client_id"]},
            "introspection": provider.gateway_client | {"cache": "100ms"},
        }
        servers = {
            "jwt": real,
            "opaque": real,
            "bound": real | {"dpop": "required"},
            "bound-opaque": real | {"dpop": "required"},
            "minting": echoing,
            "minting-opaque": echoing,
            "secret": echoing | {"credential": {"client_credentials": grant | MACHINE}},
            "assertion": echoing | {"credential": {"client_credentials": grant | provider.gateway_client}},
        }
        yield start_gateway({"issuers": [issuer], "servers": servers})


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    with SigningInClient(tmp_path_factory.mktemp("app")) as client:
        yield client


def ping(gateway, server, token):
    """The token that the upstream was shown, or the status of a refusal."""
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        return fetch_json(gateway.url(server), message(id=1, method="ping"), headers)["result"]["token"]
    except HTTPError as error:
        return error.code


def verified(token, key_set_url, **expected):
    keys = jwt.PyJWKSet.from_dict(fetch_json(key_set_url))
    return jwt.decode(token, keys[jwt.get_unverified_header(token)["kid"]], ["ES256", "RS256"], **expected)


@pytest.mark.parametrize(
    ("sdk", "server", "dpop"),
    [
        (1, "jwt", None),
        (2, "jwt", None),
        (2, "opaque", None),
        (2, "bound", "ES256"),
        (2, "bound", "PS256"),
        (2, "bound-opaque", "EdDSA"),
    ],
)
def test_a_client_discovers_the_issuer_signs_in_and_steps_up(gateway, app, sdk, server, dpop):
    app.do("connect", url=gateway.url(server), sdk=sdk, dpop=dpop)
    assert text_of(app.call("echo", message="hello")) == "Echo: hello"
    assert 403 not in app.do("history")["statuses"]
    assert "5" in text_of(app.call("get-sum", a=2, b=3))
    # A client that had traded one scope for the other would now sign in a third time.
    assert text_of(app.call("echo", message="again")) == "Echo: again"
    history = app.do("history")
    app.do("close")

    assert [status for status in history["statuses"] if status in (401, 403)] == [401, 403]
    first, second = history["sign_ins"]
    assert first["scope"] == "read"
    assert {"read", "write"} <= set(second["scope"].split())
    for sign_in in first, second:
        assert (sign_in["resource"], sign_in["code_challenge_method"]) == (gateway.url(server), "S256")
    token = history["tokens"]["access_token"]
    assert ("." not in token) == ("opaque" in server)
    assert history["tokens"]["token_type"] == ("DPoP" if dpop else "Bearer")
    assert ping(gateway, server if dpop else "minting", token) == 401


@pytest.mark.parametrize(("server", "dpop"), [("jwt", None), ("opaque", None), ("bound", "ES256")])
def test_a_machine_comes_with_client_credentials(gateway, app, server, dpop):
    app.do("connect", url=gateway.url(server), sdk=2, secret=MACHINE["client_secret"], dpop=dpop)
    assert text_of(app.call("echo", message="hello")) == "Echo: hello"
    app.do("close")


def test_a_revoked_token_stops_working(gateway, provider):
    token = provider.token(gateway.url("minting-opaque"))
    minted = jwt.decode(ping(gateway, "minting-opaque", token), options={"verify_signature": False})
    assert (minted["sub"], minted["scope"]) == ("machine", "read")
    provider.post("/token/revocation", token=token)
    eventually(lambda: ping(gateway, "minting-opaque", token) == 401, "the revocation")


@pytest.mark.parametrize(("server", "client_id"), [("secret", "machine"), ("assertion", "gateway")])
def test_the_gateway_gets_its_own_token_for_an_upstream(gateway, provider, server, client_id):
    shown = ping(gateway, server, provider.token(gateway.url(server)))
    claims = verified(shown, f"{provider.url}/jwks", issuer=provider.url, audience="urn:upstream")
    assert (claims["client_id"], claims["scope"]) == (client_id, "write")


def test_the_issuer_rotates_its_key(gateway, provider):
    def passes(token):
        return isinstance(ping(gateway, "minting", token), str)

    old = provider.token(gateway.url("minting"))
    assert passes(old)
    provider.post("/keys/add")
    new = provider.token(gateway.url("minting"))
    assert jwt.get_unverified_header(new)["kid"] != jwt.get_unverified_header(old)["kid"]
    eventually(lambda: passes(new), "the new key")
    assert passes(old)
    provider.post("/keys/drop")
    eventually(lambda: ping(gateway, "minting", old) == 401, "the old key's withdrawal")
    assert passes(new)


def test_the_gateway_rotates_its_key(gateway, provider):
    def mint():
        return ping(gateway, "minting", provider.token(gateway.url("minting")))

    old = mint()
    subprocess.run([BINARY, "keys", "rotate", "--after", "0s", "--config", gateway.config_file], check=True)
    gateway.process.wait_for_event("the signing keys were read again")
    new = eventually(lambda: (token := mint()).split(".")[0] != old.split(".")[0] and token, "the new key")
    expected = {"issuer": gateway.public_url, "audience": gateway.config["servers"]["minting"]["url"]}
    for token in old, new:
        assert verified(token, f"{gateway.public_url}/.well-known/jwks.json", **expected)["sub"] == "machine"
