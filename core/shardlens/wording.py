"""How numbers, commands and untrusted text are put into words."""

import os
import re
import shlex
from collections.abc import Sequence

_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SCHEME = r"(?i:https?|s3|tcp|tls)://"
# A password may hold an @, a path spaces, and a query quotes; only a quote at its end is not the query's.
_SECRETS = re.compile(rf"({_SCHEME})(?:[^/\s]*@)?((?:(?!{_SCHEME})[^?\n])*)(?:\?\S*[^\s'\"])?")


def visible(text: str) -> str:
    """Spell out the characters that would steer a terminal or reorder a line; keep tabs and newlines."""
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def without_secrets(text: str) -> str:
    """Drop passwords and query strings, which hold signatures, from the URLs in a text."""
    return _SECRETS.sub(r"\1\2", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def some_of(items: Sequence[str], most: int = 3) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def roughly(number: int) -> str:
    """An estimate, to two digits."""
    return f"about {round(number, min(0, 2 - len(str(number)))):,}" if number else "none seen"


def percent(part: float, whole: float) -> str:
    share = 100 * part / whole if whole else 0.0
    if 0 < share < 0.01:
        return "under 0.01%"
    if 99.9 < share < 100:
        return "over 99.9%"
    return f"{share:.2f}%" if 0 < share < 1 else f"{share:.3g}%" if share < 1000 else f"{share:,.0f}%"


def size(amount: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1000
    return f"{amount:,.1f} TB"


def duration(seconds: float) -> str:
    minutes, hours = seconds / 60, seconds / 3600
    return f"{seconds:.0f} s" if minutes < 2 else f"{minutes:.0f} min" if hours < 2 else f"{hours:,.1f} h"


def _escaped(character: str) -> str:
    if character.isprintable():
        return "\\" + character if character in "'\\" else character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))


def quoted(word: str) -> str:
    """One word for a shell. What a terminal would not show as it is gets spelled out, in bash's and zsh's $'…'."""
    word = without_secrets(word)
    return shlex.quote(word) if word.isprintable() else f"$'{''.join(map(_escaped, word))}'"


def as_argument(path: str) -> str:
    """The same path, spelled so that it can't be taken for a flag."""
    return f"./{path}" if path.startswith("-") else path


def command(*words: object) -> str:
    """A shardlens command line that is safe to paste into a shell."""
    return " ".join(["shardlens", *(quoted(str(word)) for word in words)])


def shared_start(texts: list[str]) -> str:
    first, last = min(texts), max(texts)
    return first[: next((n for n, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))]


def short_names(paths: list[str]) -> list[str]:
    """Without the folders that all of them share."""
    shared = shared_start(paths).rfind("/") + 1
    return [path[shared:] for path in paths]
