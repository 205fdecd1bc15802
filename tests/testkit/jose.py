"""JWTs and JWKs, with RS256 for an RSA key and ES256 for a P-256 key."""

import json
from collections.abc import Mapping

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from .encoding import Json, base64url, decode_base64url, encode
from .keys import PrivateKey

P256_BYTES = 32


def algorithm(key: PrivateKey) -> str:
    return "RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256"


def public_jwk(key: PrivateKey) -> dict[str, str]:
    """Returns only the required members, in the order that a thumbprint needs (RFC 7638)."""
    if isinstance(key, rsa.RSAPrivateKey):
        numbers = key.public_key().public_numbers()
        return {"e": _unsigned(numbers.e), "kty": "RSA", "n": _unsigned(numbers.n)}
    point = key.public_key().public_numbers()
    return {
        "crv": "P-256",
        "kty": "EC",
        "x": base64url(point.x.to_bytes(P256_BYTES)),
        "y": base64url(point.y.to_bytes(P256_BYTES)),
    }


def sign_jwt(key: PrivateKey, header: Mapping[str, object], claims: Mapping[str, object]) -> str:
    encoded_header = base64url(encode({"alg": algorithm(key), **header}))
    signing_input = f"{encoded_header}.{base64url(encode(claims))}"
    return f"{signing_input}.{base64url(_signature(key, signing_input.encode()))}"


def unverified_header(token: str) -> Json:
    return dict(json.loads(decode_base64url(token.split(".")[0])))


def unverified_claims(token: str) -> Json:
    return dict(json.loads(decode_base64url(token.split(".")[1])))


def _signature(key: PrivateKey, data: bytes) -> bytes:
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(data, padding.PKCS1v15(), hashes.SHA256())
    r, s = utils.decode_dss_signature(key.sign(data, ec.ECDSA(hashes.SHA256())))
    return r.to_bytes(P256_BYTES) + s.to_bytes(P256_BYTES)


def _unsigned(number: int) -> str:
    return base64url(number.to_bytes((number.bit_length() + 7) // 8))
