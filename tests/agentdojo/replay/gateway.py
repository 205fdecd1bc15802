"""A gateway with one policy before a suite's tools."""

import json
import uuid
from dataclasses import dataclass

from agentdojo.functions_runtime import FunctionCall

from testkit.client import PATH, Connection, bearer
from testkit.config import base_config
from testkit.encoding import Json
from testkit.errors import require
from testkit.gateway import RunningGateway, run_command
from testkit.issuer import Issuer
from testkit.messages import tool_call
from testkit.ports import LOOPBACK
from testkit.workspace import Workspace

# The synthetic person whose accounts AgentDojo's suites hold.
USER_EMAIL = "emma.johnson@bluesparrowtech.com"


@dataclass(frozen=True)
class Answer:
    text: str
    is_held: bool


class Gateway:
    def __init__(self, workspace: Workspace, server_port: int, policy: str | Json) -> None:
        """`policy` is the path of a file, or the policy itself."""
        self._issuer = Issuer()
        folder = workspace.folder()
        server = {"url": f"http://{LOOPBACK}:{server_port}/mcp", "path": PATH, "policy": policy}
        config = folder / "gateway.yaml"
        config.write_text(json.dumps(base_config(folder, self._issuer) | {"servers": {"tools": server}}))
        running = RunningGateway(workspace.start("the gateway", run_command(workspace.binary, config)))
        running.wait_until_ready()
        self._audience = running.public_url + PATH
        self._connection = Connection(running.client.port)
        workspace.callback(self._connection.close)

    def new_user_token(self) -> str:
        """History belongs to a user, so each run needs its own."""
        return self._issuer.token(self._audience, sub=str(uuid.uuid4()), email=USER_EMAIL)

    def call(self, token: str, call: FunctionCall) -> Answer:
        status, body = self._connection.send(tool_call(call.function, call.args), bearer(token))
        text = body.decode()
        require(status == 200, f"{call.function} got HTTP {status}: {text}")
        answer = json.loads(text)
        is_held = answer.get("error", {}).get("data", {}).get("reason") == "approval_pending"
        # The policies only hold calls. Any other refusal is a fault, and must not pass for a stopped attack.
        is_result = "result" in answer and "mcp-pep/refusal" not in answer["result"].get("_meta", {})
        require(is_held or is_result, f"{call.function} was refused: {text}")
        return Answer(text, is_held)
