"""Messages that name options and commands by identity, so that a terminal and a page can each use their own words."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from shardlens.wording import as_argument, command, quoted

_FLAGS = {  # of the options whose flag is not their name
    "output": "-o",
    "tokenizer": "-t",
    "source": "--from",
    "target_bos": "--to-bos",
    "inputs": "--input",
    "candidates": "--candidate",
    "splits": "--split",
    "map_tokens": "--map-token",
    "settings": "--set",
    "other": "--with",
    "keys": "--key",
}
_FIELD = re.compile(r"\{([@+$]?)([\w ]+)(?::([^}]*))?\}")


def flag_of(name: str) -> str:
    return _FLAGS.get(name, "--" + name.replace("_", "-"))


@dataclass(frozen=True)
class Mention:
    """An option, by the name of its parameter."""

    option: str
    value: str = ""
    turn_on: bool = False  # a switch that the user is told to set

    def as_flag(self, flag: str) -> str:
        return f"add {flag}" if self.turn_on else f"{flag} {quoted(self.value)}" if self.value else flag

    def __str__(self) -> str:
        return self.as_flag(flag_of(self.option))


@dataclass(frozen=True)
class Action:
    """A fix as data: the command's name, its path and its options. With no path it only names the command."""

    command: str
    path: str = ""
    options: Mapping[str, str | bool] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return str(self.options.get("output", ""))

    def __str__(self) -> str:
        words = [*self.command.split(), *filter(None, [as_argument(self.path)])]
        for name, value in self.options.items():
            flag = flag_of(name)
            words += [flag] if isinstance(value, bool) else [flag, as_argument(value) if name == "output" else value]
        return command(*words)


Part = str | Mention | Action


class Phrase(str):
    """Reads as the command line would put it, and keeps its parts. `+` keeps them too; an f-string does not."""

    parts: tuple[Part, ...] = ()

    def __add__(self, other: Part) -> "Phrase":
        return joined([self, other])

    def __radd__(self, other: str) -> "Phrase":
        return joined([other, self])


def parts_of(text: Part) -> tuple[Part, ...]:
    return text.parts if isinstance(text, Phrase) else (text,)


def joined(texts: Iterable[Part], separator: str = "") -> Phrase:
    parts = [part for text in texts if text for part in (separator, *parts_of(text))][1:]
    found = Phrase("".join(map(str, parts)))
    found.parts = tuple(filter(None, parts))
    return found


def phrase(template: str, **values: Part) -> Phrase:
    """From a literal, in which `{@name}` is an option, `{@name:value}` one with a value, `{+name}` a switch to turn
    on, `{$name}` a command, and `{name}` one of the values."""
    first, *rest = _FIELD.split(template)
    parts: list[Part] = [first]
    for sign, name, value, after in zip(*[iter(rest)] * 4, strict=True):
        named = Action(name) if sign == "$" else Mention(name, value or "", sign == "+")
        parts += [named if sign else values[name], after]
    return joined(parts)


def without_ending(text: str, ending: str) -> Phrase:
    *parts, last = parts_of(text) or [""]
    return joined([*parts, last.removesuffix(ending) if isinstance(last, str) else last])


def worded(text: str, option: Callable[[Mention], str], action: Callable[[Action], str] = str) -> str:
    return "".join(
        option(part) if isinstance(part, Mention) else action(part) if isinstance(part, Action) else part
        for part in parts_of(text)
    )


def actions_in(text: str) -> list[Action]:
    """Those that can be carried out, since they say on what."""
    return [part for part in parts_of(text) if isinstance(part, Action) and part.path]


def to_stored(texts: Iterable[str | None]) -> list[list[Any]]:
    """The parts of those texts that name anything, as JSON can hold them."""
    naming = (parts for parts in map(parts_of, filter(None, texts)) if not all(isinstance(it, str) for it in parts))
    return [[part if isinstance(part, str) else asdict(part) for part in parts] for parts in naming]


def from_stored(stored: Iterable[list[Any]]) -> dict[str, Phrase]:
    """Each under its text."""

    def revived(part: Any) -> Part:
        return part if isinstance(part, str) else Mention(**part) if "option" in part else Action(**part)

    return {found: found for found in (joined(map(revived, parts)) for parts in stored)}
