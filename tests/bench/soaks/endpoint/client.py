"""A gateway with one endpoint, and its clients of either revision."""

import http.client
import json
from collections.abc import Mapping
from contextlib import closing

from rig import issuer
from rig.machine import CPUS
from testkit.client import PATH, bearer
from testkit.config import base_config
from testkit.encoding import Json
from testkit.errors import Fault, require
from testkit.gateway import RunningGateway, run_command
from testkit.messages import LEGACY, MODERN, SESSION_HEADER, Request, initialize, message, request
from testkit.ports import LOOPBACK
from testkit.workspace import Workspace

TIMEOUT = 60


def start_gateway(workspace: Workspace, servers: Mapping[str, Json]) -> RunningGateway:
    folder = workspace.folder()
    config = base_config(folder, issuer.signer())
    config["public_url"] = issuer.PUBLIC_URL
    config["servers"] = {name: server | {"path": False} for name, server in servers.items()}
    # The first list starts the stdio servers, which is slow on a busy machine.
    config["endpoints"] = {"all": {"path": PATH, "servers": "*", "list_timeout": f"{TIMEOUT}s"}}
    path = folder / "gateway.yaml"
    path.write_text(json.dumps(config, indent=2))
    gateway = RunningGateway(workspace.start("the gateway", run_command(workspace.binary, path), CPUS))
    gateway.wait_until_ready()
    return gateway


def allowing(tool: str) -> Json:
    return {"rules": [{"name": "use", "effect": "allow", "tools": [tool]}]}


class User:
    """Users with an even number speak 2026-07-28. The others open a session and its stream."""

    def __init__(self, workspace: Workspace, gateway: RunningGateway, number: int, token: str) -> None:
        self.number = number
        self.version = LEGACY if number % 2 else MODERN
        self._workspace = workspace
        self._port = gateway.client.port
        self._headers = bearer(token)
        self._connection = self._connect()
        # Every user counts from 1, so that the same ids are in flight for several of them.
        self._last_id = 0
        if self.version == LEGACY:
            self._open_session()

    def ask(self, method: str, params: Mapping[str, object]) -> Json:
        """Returns the one response, which may be an error."""
        self._last_id += 1
        response, body = self._post(request(method, params, self.version, self._last_id))
        texts = [body]
        if response.headers.get_content_type() == "text/event-stream":
            texts = [line[len(b"data:") :] for line in body.splitlines() if line.startswith(b"data:")]
        messages: list[Json] = [json.loads(text) for text in texts if text.strip()]
        answers = [each for each in messages if "method" not in each]
        if [answer.get("id") for answer in answers] != [self._last_id]:
            raise Fault(f"request {self._last_id} got {response.status} with {body[:300]!r}")
        return answers[0]

    def call(self, tool: str, arguments: Mapping[str, object]) -> tuple[bool, str]:
        """Returns whether the call succeeded, and its text or else the whole response."""
        answer = self.ask("tools/call", {"name": tool, "arguments": arguments})
        if "result" not in answer or answer["result"].get("isError"):
            return False, json.dumps(answer)
        return True, answer["result"]["content"][0]["text"]

    def _open_session(self) -> None:
        opening = initialize()
        response, body = self._post(opening)
        require(response.status == 200, f"initialize got {response.status} with {body[:300]!r}")
        self._headers[SESSION_HEADER] = response.headers[SESSION_HEADER]
        self._post(Request(message(method="notifications/initialized"), opening.headers))
        stream = self._connect()
        stream.request("GET", PATH, headers={**opening.headers, **self._headers})
        status = self._workspace.enter_context(stream.getresponse()).status
        require(status == 200, f"the session's stream got {status}")

    def _connect(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(LOOPBACK, self._port, timeout=TIMEOUT)
        return self._workspace.enter_context(closing(connection))

    def _post(self, sent: Request) -> tuple[http.client.HTTPResponse, bytes]:
        self._connection.request("POST", PATH, sent.body, {**sent.headers, **self._headers})
        response = self._connection.getresponse()
        return response, response.read()
