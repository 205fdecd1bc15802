"""A running `mcp-pep`."""

import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from . import issuer
from .case import Case
from .client import Client
from .workspace import CPUS, LOAD_CPU, LOOPBACK, Workspace, require


def _stdio_command(answer: bytes) -> list[str]:
    # Left alone, the server would inherit the gateway's core.
    pinning = [str(shutil.which("taskset")), "--cpu-list", str(LOAD_CPU[0])]
    return [
        *pinning,
        sys.executable,
        "-IS",
        str(Path(__file__).with_name("stdio_server.py")),
        answer.decode(),
    ]


def configure(workspace: Workspace, case: Case, upstream_port: int) -> Path:
    """Writes gateway.yaml and all that it names into a new folder, and returns its path."""
    folder, upstream = workspace.folder(), f"http://{LOOPBACK}:{upstream_port}"
    certificate, key = issuer.certificate()
    files = {"jwks.json": issuer.key_set(), "cert.pem": certificate, "key.pem": key, **case.files}
    for name, content in {"policy.yaml": case.policy.encode(), **files}.items():
        (folder / name).write_bytes(content)
    server = {
        **({"command": _stdio_command(case.answer)} if case.stdio else {"url": upstream + issuer.PATH}),
        "path": issuer.PATH,
        "policy": "policy.yaml",
        **({"pins": "lock.json"} if case.pinned else {}),
    }
    asking = {"url": f"{upstream}/introspect", "client_id": "bench", "client_secret": "none", "cache": "1h"}
    trust = {"introspection": asking, "allow_http": True} if case.introspected else {"jwks_file": "jwks.json"}
    config = {
        "listen": f"{LOOPBACK}:0",
        "admin": {"listen": f"{LOOPBACK}:0"},
        "public_url": issuer.PUBLIC_URL,
        "issuers": [{"issuer": issuer.ISSUER, **trust}],
        "servers": {"finance": {**server, **case.server}},
        **({"tls": {"cert_file": "cert.pem", "key_file": "key.pem"}} if case.tls else {}),
        **case.config,
    }
    path = folder / "gateway.yaml"
    path.write_text(json.dumps(config, indent=2))
    if case.pinned:
        workspace.run("pin", "--yes", "--by", "bench", "--config", path)
        # Pinning made the keys, and every start is to find an empty state folder.
        shutil.rmtree(folder / "state")
    return path


class _LogPipe:
    """A pipe for standard error that is read only on request, so that it can fill."""

    def __init__(self, workspace: Workspace) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        workspace.callback(os.close, self._reader)
        workspace.callback(os.close, self.writer)

    def copy_to(self, log: Path) -> None:
        with suppress(BlockingIOError), log.open("ab") as output:
            output.write(os.read(self._reader, 1 << 16))


class Gateway:
    def __init__(
        self,
        workspace: Workspace,
        case: Case,
        upstream_port: int,
        launcher: Sequence[str] = (),
        config: Path | None = None,
    ) -> None:
        """With `config`, it starts from an earlier gateway's configuration and state."""
        self.config = config or configure(workspace, case, upstream_port)
        self.policy = self.config.with_name("policy.yaml")
        sink = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{LOOPBACK}:{upstream_port}"}
        env = {**(sink if case.traced else {}), **case.env}

        started = time.perf_counter()
        command = [*launcher, str(workspace.binary), "run", "--config", str(self.config)]
        self._log_pipe = _LogPipe(workspace) if case.unread_log else None
        stderr = self._log_pipe.writer if self._log_pipe else None
        self.process = workspace.start("the gateway", command, CPUS[-case.workers :], env, stderr=stderr)
        self._log_read = 0
        listening = self._logged("listening")
        self.client = Client(int(listening["listen"].rpartition(":")[2]), case.tls)
        self._admin = Client(int(listening["admin"].rpartition(":")[2]))
        self.process.wait_for("it was ready", lambda: self._admin.get("/readyz"), interval=0.001)
        self.seconds_to_ready = time.perf_counter() - started

    def reload(self, policy: str) -> float:
        """Returns the seconds from SIGHUP until the new policy is in force."""
        self.policy.write_text(policy)
        started = time.perf_counter()
        self.process.child.send_signal(signal.SIGHUP)
        self._logged("reloaded")
        return time.perf_counter() - started

    def metric(self, name: str) -> int:
        """The sum over all of its labels."""
        lines = (self._admin.get("/metrics") or "").splitlines()
        named = (line for line in lines if line.startswith((f"{name} ", f"{name}{{")))
        return round(sum(float(line.split()[-1]) for line in named))

    def require_clean_log(self) -> None:
        lines = [line for line in self.process.output().splitlines() if '"level":"INFO"' not in line]
        require(not lines, f"the gateway complained {len(lines)} times: {lines[:2]}")

    def _logged(self, message: str) -> dict[str, Any]:
        def find() -> dict[str, Any] | None:
            if self._log_pipe:
                self._log_pipe.copy_to(self.process.log)
            with self.process.log.open("rb") as log:
                log.seek(self._log_read)
                while (line := log.readline()).endswith(b"\n"):
                    self._log_read += len(line)
                    if f'"message":"{message}"'.encode() in line:
                        return dict(json.loads(line))
            return None

        return self.process.wait_for(f"it logged {message!r}", find, interval=0.0005)
