"""What a process remembers of files between commands, so that all of it can be forgotten at once."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])
_forgetters: list[Callable[[], None]] = []


def remembering(most: int) -> Callable[[Function], Function]:
    """For a function of files, whose arguments change when those do, as far as a file system or a server tells."""

    def decorate(function: Function) -> Function:
        cached = lru_cache(most)(function)
        _forgetters.append(cached.cache_clear)
        return cast(Function, cached)

    return decorate


def forget_everything() -> None:
    for forget in _forgetters:
        forget()
