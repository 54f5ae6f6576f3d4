"""Running the oracle on several cores. NumPy releases the GIL, so threads are enough.

Work is always cut up in the same way and put together in order, so no result depends on the count of cores.
"""

import functools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = 1
_this_thread = threading.local()


def use_cores(count: int) -> None:
    """Let the oracle use this many cores in this process. With one, no thread is ever started."""
    global _cores
    _cores = count


def cores() -> int:
    """Return how many cores the caller can spread its work over. A part of such work has just its own."""
    return 1 if getattr(_this_thread, "is_in_the_pool", False) else _cores


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    items = list(items)
    if cores() == 1 or len(items) < 2:
        return list(map(function, items))
    return list(_pool(_cores).map(_with_the_callers_error_handling(function), items))


def in_background(function: Callable[[], Result]) -> Callable[[], Result]:
    """Start the function if there is a core for it, and return one that waits for its result."""
    if cores() == 1:
        return functools.cache(function)
    return _background().submit(_with_the_callers_error_handling(function)).result


def _with_the_callers_error_handling(function: Callable[..., Result]) -> Callable[..., Result]:
    """Each thread has its own `np.errstate`."""
    handling: Any = np.geterr()

    def call(*arguments: Any) -> Result:
        with np.errstate(**handling):
            return function(*arguments)

    return call


@functools.cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, initializer=lambda: setattr(_this_thread, "is_in_the_pool", True))


@functools.cache
def _background() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
