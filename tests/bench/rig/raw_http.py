"""HTTP/1.1 as bytes, for wrk and for bare sockets."""

from collections.abc import Mapping

from testkit.client import PATH
from testkit.messages import Request
from testkit.ports import LOOPBACK


def header_lines(headers: Mapping[str, str]) -> bytes:
    return "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()


def head(headers: Mapping[str, str], path: str = PATH) -> bytes:
    """The start of a POST, to which more headers may be added."""
    return f"POST {path} HTTP/1.1\r\n".encode() + header_lines({"Host": LOOPBACK, **headers})


def raw_request(request: Request, caller: Mapping[str, str], path: str = PATH) -> bytes:
    length = {"Content-Length": str(len(request.body))}
    return head({**request.headers, **caller, **length}, path) + b"\r\n" + request.body


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)
