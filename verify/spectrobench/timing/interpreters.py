"""The interpreter behind each of asv's environments."""

import contextlib
import os
import sys

from asv.environment import Environment, ExistingEnvironment

from spectrobench.project.workspace import ENVIRONMENT_TYPE
from spectrobench.verification.interpreter import Interpreter


class Interpreters:
    """Each starts when it is first needed. `lent` is this Python, if that runs already."""

    def __init__(self, stack: contextlib.ExitStack, lent: Interpreter | None) -> None:
        self._stack = stack
        self._running = {(sys.executable, ""): lent} if lent else {}

    def of(self, env: Environment) -> Interpreter:
        python = sys.executable
        if not is_ours(env):
            python = env._executable if isinstance(env, ExistingEnvironment) else env.find_executable("python")
        key = python, variables(env)
        if key not in self._running:
            path = {"PYTHONPATH": os.environ["ASV_PYTHONPATH"]} if "ASV_PYTHONPATH" in os.environ else {}
            self._running[key] = self._stack.enter_context(contextlib.closing(Interpreter(python, path | env.env_vars)))
        return self._running[key]


def is_ours(env: Environment) -> bool:
    return env.tool_name == ENVIRONMENT_TYPE


def variables(env: Environment) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(env.env_vars.items()))
