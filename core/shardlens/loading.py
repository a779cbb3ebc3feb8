"""Import a module of this package when it is first needed."""

import threading
from importlib import import_module
from types import ModuleType

_one_at_a_time = threading.RLock()  # two threads that enter one package by different modules can deadlock


def imported(module: str) -> ModuleType:
    """`module` is named from the package, as in "commands.check"."""
    with _one_at_a_time:
        return import_module(f"shardlens.{module}")
