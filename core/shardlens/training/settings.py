"""A trainer's settings by name. One that is not known is an error only when it is asked for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, overload

from shardlens.errors import ShardlensError
from shardlens.phrases import Mention, Phrase, phrase
from shardlens.training.shell.words import Doubt, Word
from shardlens.wording import one_line, without_secrets

Value = TypeVar("Value")
_LARGEST = 1 << 53  # the trainers count in floats
_MOST_NAMED, _LONGEST_SHOWN = 3, 60  # variables in a message, and characters of a value


def key_of(name: str) -> str:
    return name.lstrip("-").replace("-", "_")


def offer(name: str, value: str = "VALUE") -> Phrase:
    return phrase("Give it with {setting}.", setting=Mention("settings", f"{name}={value}"))


def unresolved(what: str, doubt: Doubt, name: str = "") -> ShardlensError:
    """`name` is what to set where no variable holds the value."""
    fix = (
        offer(named)
        if (named := doubt.name or name)
        else phrase("Put it in a variable, and give that with {@settings}.")
    )
    return ShardlensError(f"{what} is not known: {doubt.reason}.", fix)


def if_known(get: Callable[[], Value]) -> Value | None:
    try:
        return get()
    except ShardlensError:
        return None


@dataclass(frozen=True)
class Settings:
    values: Mapping[str, Sequence[Word]]
    origin: str  # as in "train.sh"
    spelled: Callable[[str], str] = str  # as the trainer's users write a name
    unset: Sequence[Doubt] = ()  # variables that were taken for empty, any of which may hold what is lacking
    asked: set[str] = field(default_factory=set)

    def has(self, name: str) -> bool:
        self.asked.add(name)
        return name in self.values

    @property
    def passed_over(self) -> list[str]:
        """The settings that were not asked for, and whose first value may be any number of words."""
        unasked = ((name, words[0]) for name, words in self.values.items() if words and name not in self.asked)
        return [
            self.spelled(name)
            for name, word in unasked
            if word.is_open and word.doubt and not word.doubt.is_unset and not word.text.startswith("--")
        ]

    def lacks(self, *names: str) -> ShardlensError:
        message = f"There is no {' or '.join(map(self.spelled, names))} in {self.origin}."
        if not self.unset:
            return ShardlensError(
                message, phrase("Add it, or give it with {it}.", it=Mention("settings", f"{names[0]}=VALUE"))
            )
        reasons = "; ".join(doubt.why for doubt in self.unset[:_MOST_NAMED])
        return ShardlensError(f"{message} It may be in a variable: {reasons}.", offer(self.unset[0].name))

    def words(self, name: str) -> list[str]:
        words = self.values[name] if self.has(name) else ()
        if doubt := next((word.doubt for word in words if word.doubt), None):
            raise unresolved(f"The value of {self.spelled(name)}", doubt, name)
        return [word.text for word in words]

    def is_on(self, name: str) -> bool:
        return self.has(name) and [word.lower() for word in self.words(name)] not in (["false"], ["0"])

    def text(self, name: str, default: str = "") -> str:
        if not self.has(name):
            return default
        if len(words := self.words(name)) != 1:
            raise self.invalid(name, "one value")
        return words[0]

    def invalid(self, name: str, wanted: str) -> ShardlensError:
        shown = one_line(without_secrets(" ".join(self.words(name)))[:_LONGEST_SHOWN])
        given = f"'{shown}'" if shown else "empty"
        return ShardlensError(
            f"{self.spelled(name)} is {given} in {self.origin}, where the trainer takes {wanted}.", "Correct it."
        )

    @overload
    def number(self, name: str, default: int = ..., least: int = ...) -> int: ...
    @overload
    def number(self, name: str, default: None, least: int = ...) -> int | None: ...
    def number(self, name: str, default: int | None = -1, least: int = 1) -> int | None:
        """Without a default it is needed."""
        if not self.has(name):
            if default == -1:
                raise self.lacks(name)
            return default
        text = self.text(name)
        try:
            if least <= (number := int(text)) < _LARGEST:
                return number
        except ValueError:
            pass
        raise self.invalid(name, f"a whole number from {least} up")

    def reals(self, name: str, texts: Sequence[str] | None = None) -> list[float]:
        """Its words, or some `texts` that were cut from them."""
        try:
            numbers = list(map(float, self.words(name) if texts is None else texts))
        except ValueError:
            numbers = [math.nan]
        if not all(0 <= number < _LARGEST for number in numbers):
            raise self.invalid(name, "numbers from 0 up")
        return numbers
