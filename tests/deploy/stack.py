"""The services of deploy/compose as plain processes, on loopback and with scratch folders."""

import json
import os
import shutil
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from support import DEPLOY, UPSTREAM_DEMO, replaced, run
from testkit.client import bearer
from testkit.encoding import Json
from testkit.fetch import fetch
from testkit.messages import tool_call
from testkit.paths import BINARY, ROOT
from testkit.process import Process
from testkit.waiting import eventually

COMPOSE = DEPLOY / "compose"
FULL = ("--env-file", str(COMPOSE / "full.env"))
PROMETHEUS = "127.0.0.1:9091"
# Each image's entry point.
PROGRAMS = {
    "issuer": [UPSTREAM_DEMO],
    "health": [UPSTREAM_DEMO],
    "finance": [UPSTREAM_DEMO],
    "personal": [UPSTREAM_DEMO],
    "gateway": [BINARY],
    "login": ["socat"],
    "cerbos": list(ROOT.glob("tests/peers/installed/cerbos/node_modules/@cerbos/*/cerbos-*")),
    "valkey": ["valkey-server", "--bind", "127.0.0.1"],
    "token": ["curl", "--noproxy", "*"],
}
PORTS = {"health": 8001, "finance": 8002, "personal": 8003, "login": 9001, "cerbos": 3592}


def services(*options: str) -> Json:
    config = run("docker-compose", "--file", COMPOSE / "compose.yaml", *options, "config", "--format=json")
    return json.loads(config)["services"]


class Stack(ExitStack):
    def __init__(self, folder: Path, *options: str) -> None:
        super().__init__()
        self.folder = folder
        self.services = services("--profile", "tools") | services(*options)
        self.processes: dict[str, Process] = {}
        self.substitutions: dict[str, object] = {
            "0.0.0.0": "127.0.0.1",
            "//valkey": "//127.0.0.1",
            "//collector": "//127.0.0.1",
            '"gateway': '"127.0.0.1',
            "/data": folder,
            "/etc/mcp-pep": folder,
            "/etc/cerbos": folder / "cerbos",
            "/etc/policies": folder / "policies",
            "/etc/monitoring": DEPLOY / "monitoring",
            "/var/lib/mcp-pep": folder / "state",
        }
        shutil.copytree(ROOT / "policies", folder / "policies")
        shutil.copytree(COMPOSE, folder, dirs_exist_ok=True)
        for file in COMPOSE.rglob("*.yaml"):
            (folder / file.relative_to(COMPOSE)).write_text(self.substitute(file.read_text()))
        self.config = Path(self.substitute(self.services["gateway"]["environment"]["MCP_PEP_CONFIG"]))

    def substitute(self, text: str) -> str:
        return replaced(text, self.substitutions)

    def command(self, name: str) -> list[str | Path]:
        return PROGRAMS[name] + [self.substitute(word) for word in self.services[name]["command"]]

    def start(self, *names: str) -> None:
        for name in names:
            settings = self.services[name].get("environment", {})
            env = os.environ | {key: self.substitute(value) for key, value in settings.items()}
            process = Process(self.command(name), self.folder / f"{name}.log", env, own_group=True)
            self.processes[name] = self.enter_context(process)

    def up(self) -> None:
        """Starts the rest at once, as Compose does, and waits until it serves."""
        self.start(*(PROGRAMS.keys() & self.services.keys() - self.processes.keys() - {"token"}))
        self.processes["gateway"].wait_for_event("listening")
        eventually(lambda: fetch("http://127.0.0.1:9090/readyz")[0] == 200, "readiness")
        for name in PORTS.keys() & self.processes.keys():
            url = f"http://127.0.0.1:{PORTS[name]}/"
            self.processes[name].wait_for("it answered", lambda url=url: fetch(url)[0])
        self.token = json.loads(run(*self.command("token")))["access_token"]

    def start_prometheus(self) -> None:
        config = self.folder / "prometheus.yaml"
        config.write_text(config.read_text().replace("15s", "500ms"))
        options = [f"--web.listen-address={PROMETHEUS}", f"--storage.tsdb.path={self.folder}/tsdb"]
        log = self.folder / "prometheus.log"
        self.enter_context(Process(["prometheus", f"--config.file={config}", *options], log))
        eventually(lambda: fetch(f"http://{PROMETHEUS}/-/ready")[0] == 200, f"Prometheus: see {log}")

    def query_prometheus(self, what: str, **parameters: str) -> Json:
        status, body = fetch(f"http://{PROMETHEUS}/api/v1/{what}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def call(self, tool: str, url: str = "http://127.0.0.1:8080/finance/mcp", **arguments: object) -> str:
        request = tool_call(tool, arguments)
        status, body = fetch(url, request.body, {**bearer(self.token), **request.headers})
        return f"{status} {body}"

    def pay(self, amount: int, supplier: str = "Synthetic Supplies") -> str:
        return self.call("issue_payment", supplier=supplier, amount=amount)
