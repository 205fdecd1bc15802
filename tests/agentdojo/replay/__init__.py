"""Replays AgentDojo's recorded calls through a gateway. docs/history.md has the method and the figures."""

import sys
from importlib.metadata import distribution
from types import ModuleType

import yaml


def _stand_in_for(name: str, **members: object) -> None:
    module = ModuleType(name)
    vars(module).update(members)
    sys.modules[name] = module


# These two modules of AgentDojo import the clients of models, which are not installed.
_stand_in_for(
    "agentdojo.agent_pipeline",
    __path__=[str(distribution("agentdojo").locate_file("agentdojo/agent_pipeline"))],
)
_stand_in_for("agentdojo.agent_pipeline.llms.google_llm", EMPTY_FUNCTION_NAME="")

# AgentDojo parses an environment for each set of injections. PyYAML's parser in C is much faster.
yaml.SafeLoader = yaml.CSafeLoader
