"""`@frozen` makes a dataclass whose fields the type checker keeps from changing.

`dataclass(frozen=True)` compiles six methods for each class, which would be a third of a small check's time.
This compiles `__init__` alone. What reaches a user's program stays with the former, which also refuses at run time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)


@cache
def _getter(kind: Any, for_hash: bool) -> Callable[[Any], Any]:
    names = (it.name for it in fields(kind) if (it.hash if for_hash and it.hash is not None else it.compare))
    return attrgetter("__class__.__name__", *names)


def _equals(self: Any, other: Any) -> Any:
    values = _getter(self.__class__, False)
    return values(self) == values(other) if other.__class__ is self.__class__ else NotImplemented


def _hash(self: Any) -> int:
    return hash(_getter(self.__class__, True)(self))


def _repr(self: Any) -> str:
    shown = (f"{it.name}={getattr(self, it.name)!r}" for it in fields(self) if it.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


@overload
def frozen(kind: Class, /) -> Class: ...
@overload
def frozen(*, eq: bool = True, kw_only: bool = False) -> Callable[[Class], Class]: ...


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(kind: Any = None, /, *, eq: bool = True, kw_only: bool = False) -> Any:
    def make(kind: Any) -> Any:
        for name, method in ({"__repr__": _repr} | ({"__eq__": _equals, "__hash__": _hash} if eq else {})).items():
            if vars(kind).get(name) is None:
                setattr(kind, name, method)
        kind.__doc__ = kind.__doc__ or kind.__name__  # or `dataclass` writes one from the signature, slowly
        return dataclass(kind, repr=False, eq=False, kw_only=kw_only)

    return make(kind) if kind else make
