"""One endpoint of three servers, presented so that a scenario written for a single server runs unchanged."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from harness.clients import Client
from harness.gateway import Gateway
from testkit.encoding import Json

ENDPOINT = "all"
# A URI leads to one member, so each has a scheme of its own. That of server-everything cannot be changed.
SCHEMES = {"python1": "python1", "python2": "python2", "everything": "demo"}


class EndpointGateway(Gateway):
    """`url(server)` and `token(server)` are those of the endpoint, whichever member is named."""

    def __init__(self, folder: Path, members: Json, policy: Json) -> None:
        servers = {
            name: settings | {"path": False, "policy": _with_own_uris(policy, name)}
            for name, settings in members.items()
        }
        # A stdio member starts with its first list, which can be slow on a busy machine.
        endpoint = {"servers": list(members), "list_timeout": "30s"}
        super().__init__(folder, {"servers": servers, "endpoints": {ENDPOINT: endpoint}})

    def url(self, server: str) -> str:
        return super().url(ENDPOINT)


def _with_own_uris(policy: Json, member: str) -> Json:
    own_uris = {"resources": [f"{SCHEMES[member]}://**"]}
    return policy | {"rules": [rule | own_uris if "resources" in rule else rule for rule in policy["rules"]]}


class MemberClient:
    """A client that, at the endpoint, uses one member under that server's own names and `demo://` URIs."""

    call = Client.call

    def __init__(self, client: Client, member: str) -> None:
        self._client = client
        self.name = client.name
        self._prefix = f"{member}__"
        self._scheme = f"{SCHEMES[member]}://"
        self._is_at_endpoint = False

    @contextmanager
    def connected(self, url: str, token: str | None = None, **options: object) -> Iterator[str]:
        self._is_at_endpoint = url.endswith(f"/{ENDPOINT}/mcp")
        with self._client.connected(url, token, **options) as version:
            yield version

    def do(self, command: str, **arguments: Any) -> Any:  # noqa: ANN401
        if not self._is_at_endpoint:
            return self._client.do(command, **arguments)
        for key in arguments.keys() & {"tool", "prompt", "name"}:
            arguments[key] = self._prefix + arguments[key]
        if "uri" in arguments:
            arguments["uri"] = arguments["uri"].replace("demo://", self._scheme)

        value = self._client.do(command, **arguments)
        if command == "list":
            value = self._own_entries(value)
        elif command == "followed_tools" and value is not None:
            value = [entry["name"] for entry in self._own_entries([{"name": name} for name in value])]
        return json.loads(json.dumps(value).replace(self._scheme, "demo://"))

    def _own_entries(self, entries: list[Json]) -> list[Json]:
        own = []
        for entry in entries:
            uri = entry.get("uri") or entry.get("uriTemplate")
            if uri and uri.startswith(self._scheme):
                own.append(entry)
            elif not uri and entry["name"].startswith(self._prefix):
                own.append(entry | {"name": entry["name"].removeprefix(self._prefix)})
        return own


def scenarios_of(module: ModuleType) -> dict[str, object]:
    """A module's tests, to be added to the globals of another, whose fixtures they then get."""
    return {name: test for name, test in vars(module).items() if name.startswith("test_")}
