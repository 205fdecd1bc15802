"""Tokens that are bound to an agent's own key, and ES256 proofs of holding it (RFC 9449)."""

import hashlib
import itertools
import time
import uuid

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from . import issuer
from .client import Client
from .issuer import base64url
from .messages import encode


def _digest(data: bytes) -> str:
    return base64url(hashlib.sha256(data).digest())


class DpopClients:
    def __init__(self, agents: int) -> None:
        self._keys: dict[str, tuple[ec.EllipticCurvePrivateKey, dict[str, str]]] = {}
        for agent in range(agents):
            key = ec.generate_private_key(ec.SECP256R1())
            point = key.public_key().public_numbers()
            # In the order that a thumbprint needs.
            jwk = {
                "crv": "P-256",
                "kty": "EC",
                "x": base64url(point.x.to_bytes(32)),
                "y": base64url(point.y.to_bytes(32)),
            }
            self._keys[issuer.token(agent, cnf={"jkt": _digest(encode(jwk))})] = key, jwk

    def tokens(self, count: int) -> list[str]:
        """The agents' tokens in turn, one for each of `count` calls."""
        return list(itertools.islice(itertools.cycle(self._keys), count))

    def prove(self, _: Client, token: str) -> dict[str, str]:
        key, jwk = self._keys[token]

        def sign(signed: bytes) -> bytes:
            halves = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
            return b"".join(half.to_bytes(32) for half in halves)

        claims = {
            "htm": "POST",
            "htu": issuer.PUBLIC_URL + issuer.PATH,
            "ath": _digest(token.encode()),
            "iat": int(time.time()),
            "jti": str(uuid.uuid4()),
        }
        proof = issuer.compact({"alg": "ES256", "typ": "dpop+jwt", "jwk": jwk}, claims, sign)
        return {"Authorization": f"DPoP {token}", "DPoP": proof}
