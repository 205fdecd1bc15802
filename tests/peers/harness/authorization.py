"""A real authorization server, and an SDK client that signs in at it."""

import json
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.clients import Client
from harness.process import PEERS, TIMEOUT, Json, Process

MACHINE = {"client_id": "machine", "client_secret": "synthetic secret"}


def fetch(request: Request) -> Json:
    with build_opener(ProxyHandler({})).open(request, timeout=TIMEOUT) as response:
        return json.loads(response.read() or "{}")


class AuthorizationServer(Process):
    """`gateway_client` is the settings with which the gateway proves itself to it."""

    def __init__(self, folder: Path) -> None:
        key, key_file = ec.generate_private_key(ec.SECP256R1()), folder / "gateway.pem"
        key_file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        self.gateway_client = {"client_id": "gateway", "private_key_file": str(key_file), "key_id": "k1"}
        public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "k1"}
        command = ["node", PEERS / "servers/authorization.js", json.dumps(public)]
        super().__init__(command, folder / "authorization.log")
        self.url = f"http://{self.wait_for('listening')['listen']}"

    def post(self, path: str, **form: str) -> Json:
        """As the client `machine`."""
        return fetch(Request(self.url + path, urlencode(MACHINE | form).encode()))

    def token(self, resource: str) -> str:
        answer = self.post("/token", grant_type="client_credentials", resource=resource, scope="read")
        return answer["access_token"]


class SigningInClient(Client):
    def __init__(self, folder: Path) -> None:
        self.name = "signing_in"
        command = ["node", PEERS / "clients/signing_in.js"]
        Process.__init__(self, command, folder / "signing_in.log", piped=True)
