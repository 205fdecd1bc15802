"""One configuration, state folder, store and server, which first one binary serves and then another."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from testkit.client import PATH, Connection, bearer
from testkit.config import base_config, pin_definitions
from testkit.encoding import Json
from testkit.errors import require
from testkit.gateway import RunningGateway, run_command
from testkit.issuer import Issuer, agent_name, user_name
from testkit.messages import MODERN, tool_call
from testkit.ports import LOOPBACK
from testkit.redis import Redis
from testkit.scripted_server import ScriptedServer
from testkit.workspace import Workspace

from .server import Server

Caller = Mapping[str, str]

POLICY = Path(__file__).with_name("policy.yaml")
PUBLIC_URL = "https://mcp.example"
ISSUER = Issuer()


def caller(number: int, **claims: object) -> Caller:
    """The headers of a synthetic user and their agent. Each number is another user and another agent."""
    token = ISSUER.token(PUBLIC_URL + PATH, sub=user_name(number), act={"sub": agent_name(number)}, **claims)
    return bearer(token)


def _operator_token() -> str:
    """The console refuses a token that names an agent, so this one has no `act`."""
    roles = ["manager", "mcp-pep-admin"]
    return ISSUER.token(f"{PUBLIC_URL}/console", sub="operator", roles=roles)


class Deployment:
    def __init__(self, workspace: Workspace, has_redis: bool) -> None:
        """`workspace` has the old binary, which pins the server's tools here."""
        self.server = Server()
        self.redis = Redis(workspace) if has_redis else None
        folder = workspace.folder()
        self.config = folder / "gateway.yaml"
        self.state = folder / "state"
        self.lock_file = folder / "lock.json"

        port = ScriptedServer(workspace, self.server.answer).port
        server = {
            "url": f"http://{LOOPBACK}:{port}{PATH}",
            "path": PATH,
            "policy": POLICY.name,
            "pins": self.lock_file.name,
        }
        settings = base_config(folder, ISSUER) | {"public_url": PUBLIC_URL, "servers": {"finance": server}}
        if self.redis:
            settings["store"] = self.redis.url
        (folder / POLICY.name).write_text(POLICY.read_text())
        self.config.write_text(json.dumps(settings))
        pin_definitions(workspace, self.config)

    @contextmanager
    def served_by(self, binary: Path) -> Iterator["DeployedGateway"]:
        with Workspace(binary) as workspace:
            yield DeployedGateway(workspace, self)


class DeployedGateway:
    """A gateway of one binary, as its callers and its operator use it."""

    def __init__(self, workspace: Workspace, deployment: Deployment) -> None:
        self.workspace, self.deployment, self.server = workspace, deployment, deployment.server
        process = workspace.start("the gateway", run_command(workspace.binary, deployment.config))
        self.gateway = RunningGateway(process)
        self.gateway.wait_until_ready()

    def allowed(self, who: Caller, tool: str, version: str = MODERN, **arguments: object) -> None:
        """Makes a call that must reach the server once, and bring back its result."""
        answer, runs = self._call(who, tool, version, arguments)
        is_result = "structuredContent" in answer.get("result", {})
        require(is_result and runs == 1, f"`{tool}` should run once, but ran {runs} times: {answer}")

    def refused(
        self, reason: str, who: Caller, tool: str, version: str = MODERN, **arguments: object
    ) -> Json:
        """Makes a call that must be refused for `reason`, and returns the refusal's data."""
        answer, runs = self._call(who, tool, version, arguments)
        require(runs == 0, f"`{tool}` should be refused as {reason}, but it ran")
        if "error" in answer:
            data = answer["error"].get("data", {})
        else:
            # Invalid arguments come back as a tool's error result.
            data = answer.get("result", {}).get("_meta", {}).get("mcp-pep/refusal", {})
        require(data.get("reason") == reason, f"`{tool}` should be refused as {reason}: {answer}")
        return dict(data)

    def run_admin_command(self, *words: str) -> list[Json]:
        """Runs a command that acts through the console's API, as an approver who is also an admin."""
        url = f"http://{LOOPBACK}:{self.gateway.client.port}"
        _, output = self.workspace.run(
            *words, "--url", url, "--json", env={"MCP_PEP_TOKEN": _operator_token()}
        )
        return [json.loads(line) for line in output.splitlines()]

    def audit(self, *words: str | Path) -> str:
        _, output = self.workspace.run("audit", *words, "--config", self.deployment.config)
        return output

    def stop(self) -> None:
        process = self.gateway.process
        process.stop()
        require(process.child.returncode == 0, f"the gateway ended with {process.child.returncode}")

    def _call(self, who: Caller, tool: str, version: str, arguments: Json) -> tuple[Json, int]:
        """Returns the answer, and how many times the call reached the server."""
        runs_before = self.server.times_called(tool)
        call = tool_call(tool, arguments, version)
        with closing(Connection(self.gateway.client.port)) as connection:
            _, body = connection.send(call, who)
        return json.loads(body), self.server.times_called(tool) - runs_before
