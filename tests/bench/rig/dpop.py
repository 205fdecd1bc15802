"""Tokens that are bound to an agent's own key, and ES256 proofs of holding it (RFC 9449)."""

import hashlib
import itertools
import time
import uuid

from testkit.client import PATH, Client
from testkit.encoding import base64url, encode
from testkit.jose import public_jwk, sign_jwt
from testkit.keys import PrivateKey, new_p256_key

from . import issuer


def _digest(data: bytes) -> str:
    return base64url(hashlib.sha256(data).digest())


class DpopClients:
    def __init__(self, agents: int) -> None:
        self._keys: dict[str, tuple[PrivateKey, dict[str, str]]] = {}
        for agent in range(agents):
            key = new_p256_key()
            jwk = public_jwk(key)
            self._keys[issuer.token(agent, cnf={"jkt": _digest(encode(jwk))})] = key, jwk

    def tokens(self, count: int) -> list[str]:
        """The agents' tokens in turn, one for each of `count` calls."""
        return list(itertools.islice(itertools.cycle(self._keys), count))

    def prove(self, _: Client, token: str) -> dict[str, str]:
        key, jwk = self._keys[token]
        claims = {
            "htm": "POST",
            "htu": issuer.PUBLIC_URL + PATH,
            "ath": _digest(token.encode()),
            "iat": int(time.time()),
            "jti": str(uuid.uuid4()),
        }
        proof = sign_jwt(key, {"typ": "dpop+jwt", "jwk": jwk}, claims)
        return {"Authorization": f"DPoP {token}", "DPoP": proof}
