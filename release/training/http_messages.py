"""Just enough HTTP/1.1 for the training's client and server."""

import asyncio
from collections.abc import Mapping


def encode(first_line: str, headers: Mapping[str, str], body: bytes) -> bytes:
    lines = [first_line, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, f"content-length: {len(body)}", "", ""]).encode() + body


async def read(reader: asyncio.StreamReader) -> tuple[dict[str, str], bytes]:
    """Returns the headers and the body of the next message."""
    head = await reader.readuntil(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().strip().split("\r\n")[1:])
    if "transfer-encoding" not in headers:
        return headers, await reader.readexactly(int(headers.get("content-length", 0)))
    body = b""
    while size := int(await reader.readline(), 16):
        body += await reader.readexactly(size)
        await reader.readline()
    await reader.readline()
    return headers, body
