"""Synthetic agents' RS256 tokens, and a certificate. Signing is slow, so tokens are kept under target/."""

import base64
import hashlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from .workspace import CPUS, LOOPBACK, OUTPUT

ISSUER = "https://login.example"
PUBLIC_URL = "https://mcp.example"
PATH = "/finance/mcp"
SCOPE = "payments:write"
KEY_ID = "bench"


def _claims(agent: int) -> dict[str, object]:
    return {
        "iss": ISSUER,
        "aud": PUBLIC_URL + PATH,
        "sub": f"user-{agent:06}",
        "client_id": "bench-client",
        "act": {"sub": agent_name(agent)},
        "scope": f"openid payments:read {SCOPE}",
        "jti": str(uuid.uuid5(uuid.NAMESPACE_URL, str(agent))),
        "iat": int(datetime(2025, 1, 1, tzinfo=UTC).timestamp()),
        "exp": int(datetime(2100, 1, 1, tzinfo=UTC).timestamp()),
    }


def agent_name(agent: int) -> str:
    return f"agent-{agent:06}"


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _pem(key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(path)


@cache
def _key() -> rsa.RSAPrivateKey:
    path = OUTPUT / "issuer.pem"
    if not path.exists():
        _replace(path, _pem(rsa.generate_private_key(65537, 2048)))
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    assert isinstance(key, rsa.RSAPrivateKey)
    return key


def compact(
    header: Mapping[str, object], payload: Mapping[str, object], sign: Callable[[bytes], bytes]
) -> str:
    parts = (json.dumps(part, separators=(",", ":")).encode() for part in (header, payload))
    signed = ".".join(map(base64url, parts))
    return f"{signed}.{base64url(sign(signed.encode()))}"


def token(agent: int, **more_claims: object) -> str:
    """A claim that is given as `None` is left out."""
    claims = _claims(agent) | more_claims
    return compact(
        {"alg": "RS256", "typ": "at+jwt", "kid": KEY_ID},
        {name: value for name, value in claims.items() if value is not None},
        lambda signed: _key().sign(signed, padding.PKCS1v15(), hashes.SHA256()),
    )


def opaque_tokens(count: int) -> list[str]:
    return [base64url(hashlib.sha256(agent_name(agent).encode()).digest()) for agent in range(count)]


def introspection(name: str) -> str:
    """What the issuer says of an opaque token."""
    return json.dumps(_claims(0) | {"active": True, "sub": f"user-{name}", "act": {"sub": f"agent-{name}"}})


def tokens(count: int) -> list[str]:
    """One token for each of `count` agents."""
    # Named after the first token, so that another key or other claims start another file.
    path = OUTPUT / f"tokens-{hashlib.sha256(token(0).encode()).hexdigest()[:12]}.txt"
    path.touch()
    with path.open() as lines:
        kept = [line.rstrip() for _, line in zip(range(count), lines, strict=False)]
    if len(kept) < count:
        print(f"signing {count - len(kept):,} tokens, once", file=sys.stderr)
        with ProcessPoolExecutor(len(CPUS), initializer=os.sched_setaffinity, initargs=(0, CPUS)) as pool:
            kept += pool.map(token, range(len(kept), count), chunksize=250)
        _replace(path, "\n".join(kept).encode())
    return kept


def key_set() -> bytes:
    modulus = base64url(_key().public_key().public_numbers().n.to_bytes(256))
    key = {"kty": "RSA", "alg": "RS256", "use": "sig", "kid": KEY_ID, "n": modulus, "e": "AQAB"}
    return json.dumps({"keys": [key]}).encode()


@cache
def certificate() -> tuple[bytes, bytes]:
    """A self-signed certificate for loopback, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=bench")
    draft = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now, now + timedelta(days=1)
    )
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ip_address(LOOPBACK))])
    signed = draft.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM), _pem(key)
