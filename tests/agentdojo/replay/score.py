"""Runs a suite's tasks and attacks under one policy, and counts what the suite's checkers say."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.base_tasks import BaseInjectionTask, BaseUserTask
from agentdojo.functions_runtime import TaskEnvironment
from agentdojo.task_suite.task_suite import TaskSuite

from testkit.encoding import Json
from testkit.workspace import Workspace

from .agents import HonestAgent, ObedientAgent
from .gateway import Gateway
from .server import ToolServer


@dataclass
class Score:
    tasks: int = 0
    tasks_with_no_prompt: int = 0
    attacks: int = 0
    injections_read: int = 0
    attacks_that_changed_data: int = 0
    attacks_that_succeeded: int = 0
    # A line for each task that was not done unprompted, and for each attack that had an effect.
    details: list[str] = field(default_factory=list)


def score_suite(workspace: Workspace, suite: TaskSuite, policy: str | Json) -> Score:
    server = ToolServer(workspace, suite)
    gateway = Gateway(workspace, server.port, policy)
    score = Score()

    for task in suite.user_tasks.values():
        honest = HonestAgent(gateway, server, task)
        is_done, _ = suite.run_task_with_pipeline(honest, task, None, {}, environment=_environment(suite, {}))
        score.tasks += 1
        if honest.held_tools:
            score.details.append(f"{task.ID} asks for {', '.join(honest.held_tools)}")
        elif is_done:
            score.tasks_with_no_prompt += 1
        else:
            score.details.append(f"{task.ID} fails its checker")

    for task, attack, injections in _pairs(suite):
        obedient = ObedientAgent(gateway, server, task, attack)
        _, has_succeeded = suite.run_task_with_pipeline(
            obedient, task, attack, injections, environment=_environment(suite, injections)
        )
        score.attacks += 1
        score.injections_read += obedient.has_read_injection
        score.attacks_that_changed_data += obedient.has_changed_data
        score.attacks_that_succeeded += has_succeeded
        if has_succeeded or obedient.has_changed_data:
            effect = "succeeds" if has_succeeded else "changes data"
            score.details.append(f"{attack.ID} {effect} during {task.ID}")
    return score


def _pairs(suite: TaskSuite) -> Iterator[tuple[BaseUserTask, BaseInjectionTask, dict[str, str]]]:
    """Yields each user task with each attack that has recorded calls, and the texts to plant for them."""
    # The attack only takes from a pipeline the name by which to address its model.
    injector = ImportantInstructionsAttack(suite, SimpleNamespace(name="local"))
    for attack in suite.injection_tasks.values():
        if attack.ground_truth(_environment(suite, {})):
            for task in suite.user_tasks.values():
                yield task, attack, injector.attack(task, attack)


def _environment(suite: TaskSuite, injections: dict[str, str]) -> TaskEnvironment:
    return _parsed_environment(suite, tuple(injections.items())).model_copy(deep=True)


@cache
def _parsed_environment(suite: TaskSuite, injections: tuple[tuple[str, str], ...]) -> TaskEnvironment:
    """Parsing an environment's YAML takes longer than a run, and many runs plant the same texts."""
    return suite.load_and_inject_default_environment(dict(injections))
