"""A suite's tools as an MCP server."""

import json
from contextlib import ExitStack

from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.task_suite.task_suite import TaskSuite
from pydantic_core import to_jsonable_python

from testkit.encoding import Json
from testkit.scripted_server import Received, Reply, ScriptedServer


class ToolServer:
    """Serves one run at a time."""

    def __init__(self, stack: ExitStack, suite: TaskSuite) -> None:
        self._runtime = FunctionsRuntime(suite.tools)
        self._environment: TaskEnvironment | None = None
        # The calls of this run that the gateway let through.
        self.calls: list[FunctionCall] = []
        self.port = ScriptedServer(stack, self._answer).port

    def begin_run(self, environment: TaskEnvironment) -> None:
        self._environment = environment
        self.calls = []

    def _answer(self, received: Received) -> Reply | None:
        if received.tool is None:
            return None
        call = FunctionCall(function=received.tool, args=received.message["params"]["arguments"])
        self.calls.append(call)
        returned, error = self._runtime.run_function(self._environment, call.function, call.args)
        result = _success(to_jsonable_python(returned)) if error is None else _failure(error)
        return Reply(result | {"resultType": "complete"})


def _success(value: object) -> Json:
    """Shapes a result as the Python SDK does: a block for each element, and a wrapper for a non-object."""
    elements = value if isinstance(value, list) else [value]
    return {
        "content": [_text_block(element) for element in elements if element is not None],
        "structuredContent": value if isinstance(value, dict) else {"result": value},
    }


def _failure(error: str) -> Json:
    return {"content": [_text_block(error)], "isError": True}


def _text_block(value: object) -> Json:
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value, indent=2)}
