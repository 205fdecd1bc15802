"""The `mcp-pep` binary, run on a configuration given as a dict."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from testkit.config import base_config
from testkit.encoding import Json
from testkit.gateway import RunningGateway, run_command
from testkit.issuer import Issuer
from testkit.paths import BINARY
from testkit.process import Process

ALLOW_ALL = {
    "name": "allow-all",
    "effect": "allow",
    **{target: ["*"] for target in ("tools", "prompts", "resources", "methods")},
}


def open_server(url: str) -> Json:
    """An entry of `servers` that lets any valid token do anything."""
    return {"url": url, "credential": "none", "policy": {"rules": [ALLOW_ALL]}}


class Gateway(RunningGateway):
    """`config` is gateway.yaml, in which a server's `policy` may be the policy itself.

    Unless it says otherwise, both listeners take a free port and `self.issuer` is the one issuer.
    """

    def __init__(self, folder: Path, config: Json) -> None:
        self.folder = folder
        self.issuer = Issuer()
        self.config_file = folder / "gateway.yaml"
        self.config = base_config(folder, self.issuer) | config
        self._write()
        super().__init__(Process(run_command(BINARY, self.config_file), folder / "gateway.log"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()

    def url(self, server: str) -> str:
        """The URL of a server or of an endpoint."""
        settings = (self.config["servers"] | self.config.get("endpoints", {}))[server]
        return self.public_url + settings.get("path", f"/{server}/mcp")

    def token(self, server: str, **claims: object) -> str:
        return self.issuer.token(self.url(server), **claims)

    def reload(self, config: Json) -> None:
        self.config = config
        self._write()
        self.reload_files()

    @contextmanager
    def changed(self, changes: Json) -> Iterator[None]:
        """Merges `changes` into the running configuration, and undoes them afterwards."""
        before = self.config
        try:
            self.reload(_merged(before, changes))
            yield
        finally:
            self.reload(before)

    def _write(self) -> None:
        config = copy.deepcopy(self.config)
        for name, server in config["servers"].items():
            if isinstance(policy := server["policy"], dict):
                server["policy"] = f"{name}.policy.yaml"
                (self.folder / server["policy"]).write_text(json.dumps(policy))
        self.config_file.write_text(json.dumps(config))


def _merged(base: Json, changes: Json) -> Json:
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(base.get(key), dict) and isinstance(value, dict):
            merged[key] = _merged(base[key], value)
        else:
            merged[key] = value
    return merged
