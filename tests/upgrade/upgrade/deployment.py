"""One configuration, state folder, store and server, which first one binary serves and then another."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rig import issuer
from rig.case import Case
from rig.client import Connection, bearer
from rig.gateway import Gateway, configure
from rig.messages import MODERN, request
from rig.redis import Redis
from rig.scripted_server import ScriptedServer
from rig.workspace import LOOPBACK, Workspace, require

from .server import Server

Json = dict[str, Any]
Caller = Mapping[str, str]

POLICY = Path(__file__).with_name("policy.yaml")


def caller(number: int, **claims: object) -> Caller:
    """The headers of a synthetic user and their agent. Each number is another user and another agent."""
    return bearer(issuer.token(number, **claims))


def _operator_token() -> str:
    """The console refuses a token that names an agent, so this one has no `act`."""
    roles = ["manager", "mcp-pep-admin"]
    return issuer.token(0, sub="operator", aud=f"{issuer.PUBLIC_URL}/console", act=None, roles=roles)


class Deployment:
    def __init__(self, workspace: Workspace, has_redis: bool) -> None:
        """`workspace` has the old binary, which pins the server's tools here."""
        self.server = Server()
        self.server_port = ScriptedServer(workspace, self.server.answer).port
        self.redis = Redis(workspace) if has_redis else None
        self.case = Case(
            policy=POLICY.read_text(),
            config={"store": self.redis.url} if self.redis else {},
            pinned=list(self.server.tools.values()),
        )
        self.config = configure(workspace, self.case, self.server_port)
        self.state = self.config.with_name("state")
        self.lock_file = self.config.with_name("lock.json")

    @contextmanager
    def served_by(self, binary: Path) -> Iterator["RunningGateway"]:
        with Workspace(binary) as workspace:
            yield RunningGateway(workspace, self)


class RunningGateway:
    """A gateway of one binary, as its callers and its operator use it."""

    def __init__(self, workspace: Workspace, deployment: Deployment) -> None:
        self.workspace, self.deployment, self.server = workspace, deployment, deployment.server
        self.gateway = Gateway(workspace, deployment.case, deployment.server_port, config=deployment.config)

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
        call = request("tools/call", {"name": tool, "arguments": arguments}, version)
        with closing(Connection(self.gateway.client.port)) as connection:
            _, body = connection.send(call, who)
        return json.loads(body), self.server.times_called(tool) - runs_before
