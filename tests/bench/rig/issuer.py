"""Synthetic agents' RS256 tokens. Signing is slow, so tokens are kept under target/."""

import hashlib
import json
import os
import sys
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from testkit.client import PATH
from testkit.encoding import base64url
from testkit.issuer import Issuer, agent_name, user_name
from testkit.keys import private_pem

from .machine import CPUS, OUTPUT

ISSUER = "https://login.example"
PUBLIC_URL = "https://mcp.example"
SCOPE = "payments:write"
KEY_ID = "bench"


def _claims(agent: int) -> dict[str, object]:
    return {
        "iss": ISSUER,
        "aud": PUBLIC_URL + PATH,
        "sub": user_name(agent),
        "client_id": "bench-client",
        "act": {"sub": agent_name(agent)},
        "scope": f"openid payments:read {SCOPE}",
        "jti": str(uuid.uuid5(uuid.NAMESPACE_URL, str(agent))),
        "iat": int(datetime(2025, 1, 1, tzinfo=UTC).timestamp()),
        "exp": int(datetime(2100, 1, 1, tzinfo=UTC).timestamp()),
    }


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".draft")
    draft.write_bytes(content)
    draft.replace(path)


@cache
def signer() -> Issuer:
    """Returns the issuer, whose key is saved so that saved tokens stay valid."""
    path = OUTPUT / "issuer.pem"
    if not path.exists():
        _replace(path, private_pem(rsa.generate_private_key(65537, 2048)))
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    assert isinstance(key, rsa.RSAPrivateKey)
    return Issuer(ISSUER, key, KEY_ID)


def token(agent: int, **more_claims: object) -> str:
    return signer().sign(_claims(agent) | more_claims)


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
