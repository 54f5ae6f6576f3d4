"""Finding the `custom_vjp`, `custom_jvp` or `stop_gradient` that makes a gradient wrong, by leaving each one out."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax

MOST_RULES = 6  # each one that is tried costs a compilation


def wrong_rule(is_gradient_right: Callable[[], bool]) -> str | None:
    """Name the rule without which the gradient is right, or all the rules if it takes leaving out more than one."""
    rules: list[str] = []
    with _rules_left_out([], met=rules):
        if is_gradient_right():
            return None
    rules = list(dict.fromkeys(rules))
    attempts = [[rule] for rule in rules[:MOST_RULES]]
    if len(rules) > 1:
        attempts.append(rules)
    for suspects in attempts:
        # A rule may stand in for a derivative that JAX does not have, as that of a callback or a kernel.
        with contextlib.suppress(Exception), _rules_left_out(suspects, met=[]):
            if is_gradient_right():
                return f"the fault lies in {' and '.join(suspects)}: without that, JAX's own gradient is right"
    return None


@contextlib.contextmanager
def _rules_left_out(left_out: list[str], met: list[str]) -> Iterator[None]:
    """Within the block, JAX differentiates straight through these rules. Each rule that runs is added to `met`."""
    stop_gradient = jax.lax.stop_gradient

    def is_left_out(rule: str) -> bool:
        met.append(rule)
        return rule in left_out

    def maybe_stop_gradient(x: Any) -> Any:
        caller = inspect.stack(context=0)[1]
        rule = f"the stop_gradient in `{caller.function}`, on line {caller.lineno}"
        return x if not _is_jaxs(caller.frame.f_globals["__name__"]) and is_left_out(rule) else stop_gradient(x)

    def patched(kind: Any) -> Any:
        call = kind.__call__

        def maybe_with_rule(self: Any, *arguments: Any, **keywords: Any) -> Any:
            rule = f"the {kind.__name__} of `{getattr(self.fun, '__name__', type(self.fun).__name__)}`"
            if not _is_jaxs(getattr(self.fun, "__module__", "")) and is_left_out(rule):
                return self.fun(*arguments, **keywords)
            return call(self, *arguments, **keywords)

        return mock.patch.object(kind, "__call__", maybe_with_rule)

    jax.clear_caches()  # a jitted function must be traced again
    try:
        with (
            patched(jax.custom_vjp),
            patched(jax.custom_jvp),
            mock.patch.object(jax.lax, "stop_gradient", maybe_stop_gradient),
        ):
            yield
    finally:
        jax.clear_caches()


def _is_jaxs(module: object) -> bool:
    return str(module).partition(".")[0] == "jax"
