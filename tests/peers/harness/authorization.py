"""A real authorization server, and an SDK client that signs in at it."""

import json
import subprocess
from pathlib import Path
from urllib.parse import urlencode

from harness.clients import Client
from harness.programs import PEERS
from testkit.encoding import Json
from testkit.fetch import fetch_json
from testkit.jose import public_jwk
from testkit.keys import new_p256_key, private_pem
from testkit.process import Process

MACHINE = {"client_id": "machine", "client_secret": "synthetic secret"}


class AuthorizationServer(Process):
    """`gateway_client` is the settings with which the gateway proves itself to it."""

    def __init__(self, folder: Path) -> None:
        key = new_p256_key()
        key_file = folder / "gateway.pem"
        key_file.write_bytes(private_pem(key))
        self.gateway_client = {"client_id": "gateway", "private_key_file": str(key_file), "key_id": "k1"}
        public = public_jwk(key) | {"kid": "k1"}
        command = ["node", PEERS / "servers/authorization.js", json.dumps(public)]
        super().__init__(command, folder / "authorization.log")
        self.url = f"http://{self.wait_for_event('listening')['listen']}"

    def post(self, path: str, **form: str) -> Json:
        """As the client `machine`."""
        return fetch_json(self.url + path, urlencode(MACHINE | form).encode())

    def token(self, resource: str) -> str:
        answer = self.post("/token", grant_type="client_credentials", resource=resource, scope="read")
        return answer["access_token"]


class SigningInClient(Client):
    def __init__(self, folder: Path) -> None:
        command = ["node", PEERS / "clients/signing_in.js"]
        Process.__init__(
            self, command, folder / "signing_in.log", stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
