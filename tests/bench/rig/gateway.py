"""The gateway that serves a `Case`."""

import json
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from testkit.client import PATH
from testkit.config import base_config, pin_definitions
from testkit.encoding import Json
from testkit.gateway import RunningGateway, run_command
from testkit.keys import certificate
from testkit.log import LogPipe
from testkit.ports import LOOPBACK
from testkit.workspace import Workspace

from . import issuer
from .case import Case
from .machine import CPUS, LOAD_CPU


class Gateway(RunningGateway):
    def __init__(
        self, workspace: Workspace, case: Case, upstream_port: int, launcher: Sequence[str] = ()
    ) -> None:
        self.config = configure(workspace, case, upstream_port)
        self.policy = self.config.with_name("policy.yaml")
        env = {}
        if case.traced:
            env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{LOOPBACK}:{upstream_port}"
        env.update(case.env)

        started = time.perf_counter()
        command = [*launcher, *run_command(workspace.binary, self.config)]
        log_pipe = workspace.enter_context(closing(LogPipe())) if case.unread_log else None
        process = workspace.start("the gateway", command, CPUS[-case.workers :], env, log_pipe=log_pipe)
        super().__init__(process, case.tls)
        self.wait_until_ready()
        self.seconds_to_ready = time.perf_counter() - started

    def reload(self, policy: str) -> float:
        """Returns the seconds from SIGHUP until the new policy is in force."""
        self.policy.write_text(policy)
        return self.reload_files()


def configure(workspace: Workspace, case: Case, upstream_port: int) -> Path:
    """Writes gateway.yaml and all that it names into a new folder, and returns its path."""
    folder = workspace.folder()
    upstream = f"http://{LOOPBACK}:{upstream_port}"
    config = base_config(folder, issuer.signer())
    config["public_url"] = issuer.PUBLIC_URL
    config["servers"] = {"finance": _server_config(case, upstream)}
    if case.members:
        names = ["finance", *(f"other-{number}" for number in range(1, case.members))]
        config["servers"] = {name: _server_config(case, upstream) | {"path": False} for name in names}
        config["endpoints"] = {"all": {"path": PATH, "servers": "*"}}
    if case.introspected:
        config["issuers"] = [_introspected_issuer(upstream)]
    if case.authorizers:
        config["authorizers"] = {"permits": {"url": upstream}, "absent": {"url": f"{upstream}/answer"}}
    if case.tls:
        config["tls"] = {"cert_file": "cert.pem", "key_file": "key.pem"}
    config.update(case.config)

    certificate_pem, key_pem = certificate()
    files = {"policy.yaml": case.policy.encode(), "cert.pem": certificate_pem, "key.pem": key_pem}
    files.update(case.files)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    path = folder / "gateway.yaml"
    path.write_text(json.dumps(config, indent=2))
    if case.pinned:
        pin_definitions(workspace, path)
    return path


def _server_config(case: Case, upstream: str) -> Json:
    server: Json = {"path": PATH, "policy": "policy.yaml"}
    if case.stdio:
        server["command"] = _stdio_command(case.answer)
    else:
        server["url"] = upstream + PATH
    if case.pinned:
        server["pins"] = "lock.json"
    server.update(case.server)
    return server


def _stdio_command(answer: bytes) -> list[str]:
    # Left alone, the server would inherit the gateway's core.
    pinning = [str(shutil.which("taskset")), "--cpu-list", str(LOAD_CPU[0])]
    script = Path(__file__).with_name("stdio_server.py")
    return [*pinning, sys.executable, "-IS", str(script), answer.decode()]


def _introspected_issuer(upstream: str) -> Json:
    endpoint = {"url": f"{upstream}/introspect", "client_id": "bench", "client_secret": "none", "cache": "1h"}
    return {"issuer": issuer.ISSUER, "introspection": endpoint, "allow_http": True}
