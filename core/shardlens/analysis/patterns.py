"""Regular expressions over decoded documents. The engine is RE2, in Arrow, which takes linear time."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardlens.analysis.excerpts import Excerpt, excerpt
from shardlens.dataset.corpus import in_files
from shardlens.dataset.sections import Documents
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, offsets_of

LONGEST_PATTERN = 100_000  # characters, as a list of banned words may take
_OPEN, _CLOSE = 0xFE, 0xFF  # bytes that UTF-8 never has
_ASCII_ONLY = re.compile(r"\\[wWbB]")
_CONTEXT = 45  # characters on each side of a match, which about fills a line


def literal(text: str) -> str:
    """A pattern for just this text."""
    return "".join(f"\\{it}" if it in "\\.+*?()|[]{}^$" else "\\n" if it == "\n" else it for it in text)


def ignoring_case(pattern: str) -> str:
    return f"(?i){pattern}"


def _strings(texts: Sequence[str]) -> Any:
    import pyarrow as pa

    return pa.array(texts, pa.large_string())


@frozen
class Hit:
    shard: int
    start: int  # in its file
    tokens: int
    excerpt: Excerpt


@frozen
class Hits:
    count: int
    documents: Array  # those of the part that have any
    first: list[Hit]


@frozen
class Regex:
    pattern: str

    @staticmethod
    def checked(pattern: str) -> "Regex":
        fix = "See RE2's syntax, which has no lookaround and no backreferences. Put \\ before a plain . * + ? ( or [."
        if len(pattern) > LONGEST_PATTERN:
            raise ShardlensError(f"The pattern is over the limit of {LONGEST_PATTERN:,} characters.", "Shorten it.")
        try:
            Regex(pattern)._spans([""])
        except ValueError as error:  # Arrow's own, or half of a surrogate pair
            why = str(error).removeprefix("Invalid regular expression: ").removesuffix(".")
            raise ShardlensError(f"That is not a regular expression: {why[:200]}.", fix) from None
        return Regex(pattern)

    @property
    def warnings(self) -> list[str]:
        if self.pattern.isascii() or not _ASCII_ONLY.search(self.pattern.replace("\\\\", "")):
            return []
        return ["In a pattern, \\w and \\b know only ASCII letters. For those of any script, use \\pL."]

    def _spans(self, texts: Sequence[str]) -> tuple[Array, Array, Array]:
        """Of the matches that are not empty: their texts, and their starts and stops in bytes."""
        import pyarrow.compute as pc

        replacement = bytes([_OPEN, *b"\\0", _CLOSE])  # no other function of Arrow gives every match
        marked = pc.replace_substring_regex(_strings(texts), pattern=self.pattern, replacement=replacement)
        offsets = np.frombuffer(marked.buffers()[1], np.int64, len(texts) + 1)
        marks = np.flatnonzero(np.frombuffer(marked.buffers()[2] or b"", np.uint8, offsets[-1]) >= _OPEN)
        which = np.searchsorted(offsets, marks, side="right") - 1
        starts, stops = (
            (marks - offsets[which] - np.arange(len(marks)) + np.searchsorted(which, which)).reshape(-1, 2).T
        )
        return which[::2][starts < stops], starts[starts < stops], stops[starts < stops]

    def matching(self, documents: Documents) -> Array:
        """True for the documents that it matches, if only with nothing, as `^$` does."""
        import pyarrow.compute as pc

        found = (pc.match_substring_regex(_strings(texts), self.pattern) for _, texts in documents.texts())
        return np.concatenate([np.zeros(0, bool), *(it.to_numpy(zero_copy_only=False) for it in found)])

    def hits(self, most: int, documents: Documents) -> Hits:
        """All are counted, and the first few described."""
        count, holding, listed = 0, [np.zeros(0, np.int64)], list[Hit]()
        for first, texts in documents.texts():
            which, starts, stops = self._spans(texts)
            count, room = count + len(which), max(most - len(listed), 0)
            holding.append(np.unique(which) + first)
            for number in np.unique(which[:room]).tolist():
                own = np.flatnonzero(which[:room] == number)
                listed += _described(documents, first + number, texts[number], starts[own], stops[own])
        return Hits(count, np.concatenate(holding), listed)


def _described(documents: Documents, number: int, text: str, starts: Array, stops: Array) -> list[Hit]:
    content, (ids, positions) = np.frombuffer(text.encode(), np.uint8), documents.tokens(number)
    section = documents.section
    ends = np.cumsum(section.text_lengths(ids))
    ends -= max(int(ends[-1]) - len(content), 0)  # a space that the tokenizer put in front is no part of the text
    firsts, lasts = (np.minimum(np.searchsorted(ends, it, side="right"), len(ids) - 1) for it in (starts, stops - 1))
    shards, in_file = in_files(section, positions[firsts])
    characters = offsets_of(content & 0xC0 != 0x80)
    columns = (shards, in_file, lasts + 1 - firsts, characters[starts], characters[stops])
    return [
        Hit(shard, start, tokens, excerpt(text, low, high, _CONTEXT))
        for shard, start, tokens, low, high in np.column_stack(columns).tolist()
    ]
