"""Writes a chain of the audit trail as docs/audit.md describes it, for trails too long or old to record."""

import hashlib
import json
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import IO

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from .encoding import base64url, decode_base64url, encode

FILE_BYTES = 64 << 20
MAX_UNSIGNED_RECORDS = 10_000


def members(**values: object) -> str:
    """Returns a record's own members, without braces."""
    return encode(values).decode()[1:-1]


@lru_cache(maxsize=1)
def _second_text(second: int) -> str:
    return f"{datetime.fromtimestamp(second, UTC):%Y-%m-%dT%H:%M:%S}"


class ChainWriter:
    """A new chain in `state_dir`, signed with the keys there. Times are milliseconds since the epoch."""

    def __init__(self, state_dir: Path, name: str) -> None:
        stored = json.loads((state_dir / "keys.json").read_text())["audit"]
        key = serialization.load_der_private_key(decode_base64url(stored), None)
        assert isinstance(key, Ed25519PrivateKey)
        self._key, self._folder, self._name = key, state_dir / "audit", name
        self._file: IO[bytes] | None = None
        self._file_number = self._file_bytes = self._unsigned = 0
        self._head = self._time = ""
        self.records = 0

    def append(self, milliseconds: int, record_type: str, own_members: str) -> None:
        self._time = f"{_second_text(milliseconds // 1000)}.{milliseconds % 1000:03}Z"
        if self._file is None or self._file_bytes >= FILE_BYTES:
            self._begin_file()
        elif self._unsigned >= MAX_UNSIGNED_RECORDS:
            self._checkpoint()
        self._write(record_type, own_members)
        self._unsigned += 1

    def close(self) -> None:
        if self._file:
            self._checkpoint()
            self._file.close()
            self._file = None

    def _begin_file(self) -> None:
        self.close()
        self._file_number += 1
        self._file_bytes = 0
        self._file = (self._folder / f"{self._name}-{self._file_number:06}.jsonl").open("xb")
        self._checkpoint()

    def _checkpoint(self) -> None:
        signed = f"mcp-pep audit 1\n{self._name}\n{self.records + 1}\n{self._time}\n{self._head}"
        signature = base64url(self._key.sign(signed.encode()))
        self._write("checkpoint", members(chain=self._name, head=self._head, signature=signature))
        self._unsigned = 0

    def _write(self, record_type: str, own_members: str) -> None:
        assert self._file
        self.records += 1
        text = f'{{"v":1,"seq":{self.records},"time":"{self._time}","type":"{record_type}",{own_members}'
        self._head = base64url(hashlib.sha256((self._head + text).encode()).digest())
        self._file_bytes += self._file.write(f'{text},"hash":"{self._head}"}}\n'.encode())
