"""Loops that Numba compiles, where it is installed. That takes a second or two, so only large data is worth it."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from threading import Lock
from typing import Any

_one_at_a_time = Lock()


@cache
def is_possible() -> bool:
    return find_spec("numba") is not None


@cache
def _compiled(loop: Callable[..., Any], types: tuple[Any, ...]) -> Any:
    import numba

    return numba.njit(types, nogil=True)(loop)


def run(loop: Callable[..., Any], *arguments: Any) -> Any:
    """Without the GIL. It is compiled for each set of types, and two threads that did so at once could fail."""
    with _one_at_a_time:
        import numba

        compiled = _compiled(loop, tuple(map(numba.typeof, arguments)))
    return compiled(*arguments)
