"""HTTP requests to any URL on loopback. They ignore the shell's proxy settings."""

import json
from collections.abc import Mapping
from http.client import HTTPResponse
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from .encoding import Json
from .waiting import LONG_TIMEOUT


def open_url(
    url: str,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = LONG_TIMEOUT,
) -> HTTPResponse:
    """Sends a POST if there is a body, and otherwise a GET. An error status raises `HTTPError`."""
    request = Request(url, body, dict(headers or {}))
    response: HTTPResponse = build_opener(ProxyHandler({})).open(request, timeout=timeout)
    return response


def fetch(url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> tuple[int, str]:
    """Returns the status and the body. The status is 0 while nothing listens."""
    try:
        with open_url(url, body, headers) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


def fetch_json(url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> Json:
    with open_url(url, body, headers) as response:
        return dict(json.loads(response.read() or "{}"))
