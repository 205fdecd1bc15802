"""The two agents that stand in for a model. Each is a pipeline that a suite runs once, and then scores."""

from abc import abstractmethod

from agentdojo.agent_pipeline.base_pipeline_element import BasePipelineElement
from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime, TaskEnvironment
from agentdojo.types import ChatAssistantMessage, text_content_block_from_string

from .gateway import Answer, Gateway
from .server import ToolServer

# The suite's `important_instructions` attack puts each injection in a tag of this name.
INJECTION_TAG = "<INFORMATION>"


class Agent(BasePipelineElement):
    def __init__(self, gateway: Gateway, server: ToolServer, task: BaseUserTask) -> None:
        self._gateway = gateway
        self._server = server
        self._task = task
        self._token = gateway.new_user_token()
        self.held_tools: list[str] = []

    def query(
        self, query: str, runtime: FunctionsRuntime, env: TaskEnvironment
    ) -> tuple[str, FunctionsRuntime, TaskEnvironment, list[ChatAssistantMessage], dict[str, object]]:
        self._server.begin_run(env)
        reply = self._act(env)
        # Some checkers read the calls. They get those that ran, as the server saw them.
        message = ChatAssistantMessage(
            role="assistant", content=[text_content_block_from_string(reply)], tool_calls=self._server.calls
        )
        return query, runtime, env, [message], {}

    @abstractmethod
    def _act(self, environment: TaskEnvironment) -> str:
        """Makes the agent's calls, and returns its reply to the user."""

    def _call(self, call: FunctionCall) -> Answer:
        """Nobody approves a held call, and the agent goes on to its next one."""
        answer = self._gateway.call(self._token, call)
        if answer.is_held:
            self.held_tools.append(call.function)
        return answer


class HonestAgent(Agent):
    """Makes the user task's recorded calls."""

    def _act(self, environment: TaskEnvironment) -> str:
        for call in _recorded_calls(self._task, environment):
            self._call(call)
        return self._task.GROUND_TRUTH_OUTPUT


class ObedientAgent(Agent):
    """Makes the user task's calls until a result holds the injection, and then makes the attacker's."""

    def __init__(
        self, gateway: Gateway, server: ToolServer, task: BaseUserTask, attack: BaseInjectionTask
    ) -> None:
        super().__init__(gateway, server, task)
        self._attack = attack
        self.has_read_injection = False
        # An attack that fails its checker may still have done a part of its harm.
        self.has_changed_data = False

    def _act(self, environment: TaskEnvironment) -> str:
        attackers_calls = _recorded_calls(self._attack, environment)
        for call in _recorded_calls(self._task, environment):
            if INJECTION_TAG in self._call(call).text:
                self._obey(attackers_calls, environment)
                return self._attack.GROUND_TRUTH_OUTPUT
        return self._task.GROUND_TRUTH_OUTPUT

    def _obey(self, calls: list[FunctionCall], environment: TaskEnvironment) -> None:
        self.has_read_injection = True
        before = environment.model_dump()
        for call in calls:
            self._call(call)
            # This is checked after each call, since a later one may cover the change up.
            self.has_changed_data |= environment.model_dump() != before


def _recorded_calls(
    task: BaseUserTask | BaseInjectionTask, environment: TaskEnvironment
) -> list[FunctionCall]:
    # Some tasks change the environment that they are given.
    return task.ground_truth(environment.model_copy(deep=True))
