"""An option is declared once, as `Annotated[type, Option(...)]` on a parameter or a dataclass field.

The flag and its help, the job file, the shown command line, the docstring and the form's field all come from that.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, Unpack, get_args, get_origin

from shardlens.errors import ShardlensError
from shardlens.phrases import Mention, joined
from shardlens.wording import as_argument

REQUIRED = inspect.Parameter.empty
_LARGEST_NUMBER = 1 << 62  # sums of it still fit an int64
# A prefix or a folder is written to. A launch file names more files.
Kind = Literal["", "shards", "input", "launch", "prefix", "folder", "tokenizer", "dtype"]


@dataclass(frozen=True)
class Option:
    """Of several on one parameter, each later one changes only what it states.

    A switch stands for the opposite of its default, so one that is on by default is labelled for turning it off.
    """

    help: str = ""
    flags: str | None = ""  # such as "-o --output"; by default from the name; None for the library only
    metavar: str = ""
    positional: bool = False  # on the command line
    hidden: bool = False  # from --help and forms
    kind: Kind = ""
    choices: tuple[str, ...] = ()
    signed: bool = True  # for a recipe: whether an output that was made with another value is another output
    claim: str = ""  # what it states of the source, as `check` would call it; it says nothing of another source
    # In a form:
    label: str = ""  # by default from the name
    url: str | None = ""  # the parameter that holds it, by default the name; None where no link may set it
    placeholder: str = ""
    suggested: Any = None  # to start with, in place of the default
    minimum: int = 1
    advanced: bool = False  # folded away
    # From the parameter:
    name: str = ""
    takes: type = str  # or int, or bool
    many: bool = False
    default: Any = REQUIRED

    @cached_property
    def stated(self) -> dict[str, Any]:
        return {name: value for name, unset in _UNSET.items() if (value := getattr(self, name)) != unset}

    @property
    def spellings(self) -> list[str]:
        return (self.flags or "--" + self.name.replace("_", "-")).split()

    @property
    def title(self) -> str:
        return self.label or self.name.replace("_", " ").capitalize()

    @property
    def is_path(self) -> bool:
        return self.kind in ("shards", "input", "launch", "prefix", "folder")

    @property
    def is_output(self) -> bool:
        return self.kind in ("prefix", "folder")

    @property
    def turns_off(self) -> bool:
        """Whether its flag means False. A pair such as --lowercase/--no-lowercase can say either."""
        return self.default is True and "/" not in self.spellings[0]

    @property
    def description(self) -> str:
        return f"{self.help} One of {', '.join(self.choices)}." if self.choices else self.help

    def plain(self, value: Any) -> Any:
        """A value as JSON can hold it. What is left out becomes the default."""
        if value is None or (self.kind and value == ""):
            return self.default
        if not self.many:
            return os.fspath(value) if isinstance(value, os.PathLike) else value
        return tuple(map(os.fspath, [value] if isinstance(value, str | os.PathLike) else value))

    def words(self, value: Any) -> list[str]:
        """What to type for a value that is not the default."""
        if self.takes is bool:
            return self.spellings[:1]
        flag = [] if self.positional else self.spellings[:1]
        items = map(str, value if self.many else [value])
        return [word for item in items for word in (*flag, as_argument(item) if self.is_path else item)]


_UNSET = {item.name: item.default for item in fields(Option)}


def _declared(name: str, annotation: Any, default: Any, known: Iterable[Option] = ()) -> Option:
    accepted, *options = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    members = set(get_args(accepted) if get_origin(accepted) in (Union, UnionType) else [accepted]) - {NoneType}
    stated = {key: value for option in (*known, *options) for key, value in option.stated.items()}
    many = any(get_origin(member) in (Sequence, Iterable, list) for member in members)
    takes = members.pop() if members in ({bool}, {int}) else str
    stated.update(name=name, takes=takes, many=many, default=default)
    return Option(**stated)


def options_of(declaration: Callable[..., Any], known: Sequence[Option] = ()) -> Iterator[Option]:
    """Of a function or a dataclass. A parameter that is named as a `known` option refines it."""
    for name, parameter in inspect.signature(declaration).parameters.items():
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield _declared(name, parameter.annotation, parameter.default, [one for one in known if one.name == name])
        elif get_origin(parameter.annotation) is Unpack:
            for key, annotation in get_args(parameter.annotation)[0].__annotations__.items():
                yield _declared(key, annotation, None)


def require_positive(**options: int | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < _LARGEST_NUMBER:
            raise ShardlensError(joined([Mention(name), f" is {value}."]), "Give a positive number.")


def document(item: Any, options: Iterable[Option], title: str = "Args") -> None:
    """Add a section to a docstring."""
    lines = (f"    {option.name}: {option.description}" for option in options)
    item.__doc__ = "\n".join([inspect.cleandoc(item.__doc__ or ""), "", f"{title}:", *lines])


@dataclass(frozen=True)
class Command:
    name: str  # as it is typed, such as "vocab train"
    function: Callable[..., Any]  # the library's
    options: tuple[Option, ...]
    summary: str
    example: str  # the words after the name
    activity: str  # beside its progress bar

    def option(self, name: str) -> Option:
        return next(option for option in self.options if option.name == name)

    def meant_by(self, mention: Mention) -> Option | None:
        """A message about the source's dtype is not about the dtype to write, whichever of them has that name."""
        claiming = (option for option in self.options if option.claim == mention.option)
        return next(chain(claiming, (option for option in self.options if option.name == mention.option)), None)

    @property
    def settable(self) -> list[Option]:
        """The options that can be typed and stored, unlike a callback."""
        return [option for option in self.options if option.flags is not None]

    def values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A plain value for each settable option."""
        values = {option.name: option.plain(given.get(option.name)) for option in self.settable}
        if unknown := [name for name in given if name not in values]:
            raise ShardlensError(f"{self.name} has no option '{unknown[0]}'.", f"It has: {', '.join(values)}.")
        if lacking := [option for option in self.settable if values[option.name] is REQUIRED]:
            word = lacking[0].metavar if lacking[0].positional else lacking[0].spellings[0]
            raise ShardlensError(f"{self.name} needs {word}.", f"See: shardlens {self.name} --help")
        return values
