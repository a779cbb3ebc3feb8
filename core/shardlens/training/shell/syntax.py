"""A parsed script."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from shardlens.errors import ShardlensError

NAME = r"[A-Za-z_][A-Za-z0-9_]*"


class BadSyntax(ShardlensError):
    def __init__(self, message: str, fix: str = "", passing: bool = False) -> None:
        super().__init__(message, fix or "Correct that line, and fill in any placeholder such as <path>.", passing)


@dataclass(frozen=True)
class Quoted:
    parts: "Parts"


@dataclass(frozen=True)
class Parameter:
    spelling: str
    name: str
    prefix: str = ""  # "#" or "!"
    index: "Parts | None" = None
    operator: str = ""
    operand: "Parts" = ()
    second: "Parts | None" = None  # a replacement or a length


@dataclass(frozen=True)
class Expression:
    spelling: str
    parts: "Parts"


@dataclass(frozen=True)
class Substitution:
    spelling: str
    body: "Node"


@dataclass(frozen=True)
class RareExpansion:
    spelling: str


@dataclass(frozen=True)
class Assignment:
    name: str
    index: "Parts | None"
    appends: bool
    value: "Parts"
    elements: "tuple[Parts, ...] | None" = None  # of an array


Part: TypeAlias = str | Quoted | Parameter | Expression | Substitution | RareExpansion | Assignment
Parts: TypeAlias = tuple[Part, ...]


@dataclass
class Redirect:
    descriptor: str
    operator: str
    target: Parts  # of a here-document, its text, which is filled in when its line ends


@dataclass
class Node:
    """A statement. Its `kind` is tree-sitter's name for it, or the `[[`, `((` or `for ((` that opens it."""

    kind: str
    place: str = ""
    words: list[Parts] = field(default_factory=list)
    children: list["Node"] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    joint: str = ""  # the && or || before it, or the ;; after it
    is_spelled: bool = False  # in a file; other text may have come from a variable that holds a secret


def unquoted(word: Parts) -> list[Part]:
    return [inner for part in word for inner in (part.parts if isinstance(part, Quoted) else [part])]


def option_letters(words: Iterable[str]) -> str:
    """Those of the short options among a command's words."""
    return "".join(word[1:] for word in words if word.startswith("-") and word[1:2].isalpha())


def bare(word: Parts) -> str:
    """The word's text if it has neither quotes nor expansions."""
    return word[0] if len(word) == 1 and isinstance(word[0], str) else ""
