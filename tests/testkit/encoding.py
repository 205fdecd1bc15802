"""Compact JSON and base64url."""

import base64
import json
from typing import Any

Json = dict[str, Any]


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode_base64url(text: str) -> bytes:
    # The decoder needs padding, and ignores any that is left over.
    return base64.urlsafe_b64decode(text + "==")
