"""Lists of documents, which `search` and `overlap` write and `select` reads."""

import json
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import xxhash

from shardlens import storage, wording
from shardlens.dataset import discovery
from shardlens.dataset.corpus import Census, Corpus, Locator, place_of
from shardlens.dataset.passes import Pool, spans
from shardlens.errors import ShardlensError
from shardlens.formats import records, text_files
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage import Source

VERSION = 1
_HEADER = b'{"list": "documents"'
_LINES_AT_ONCE, _STAMPED_TOKENS = 1 << 16, 1 << 14
_LINE = re.compile(r"\s*(?:(?P<path>\S.*?)\s*[\s,;:]\s*)?(?P<document>\d{1,15})\s*")
_NUMBER = re.compile(r"\s*(\d{1,15})(?:\.0+)?\s*")


def _stamp(shard: Shard) -> str:
    """The same for a copy, and another once its documents have other numbers."""
    ends = (
        shard.ids(0, _STAMPED_TOKENS),
        shard.ids(max(shard.readable_tokens - _STAMPED_TOKENS, 0), shard.readable_tokens),
    )
    return xxhash.xxh3_64_hexdigest(np.concatenate([[shard.readable_tokens], *ends]).astype(np.int64).data)


def as_lines(shards: Sequence[Shard], census: Census, indexes: Array) -> bytes:
    """JSON lines, with whole paths so that they hold in any folder."""
    whole = [wording.without_secrets(storage.absolute(shard.path)) for shard in shards]
    header = {"list": "documents", "version": VERSION, "shards": dict(zip(whole, map(_stamp, shards), strict=True))}
    paths = list(map(json.dumps, whole))
    content = bytearray(json.dumps(header).encode() + b"\n")
    for span in spans(len(indexes), _LINES_AT_ONCE):
        named = np.column_stack(census.named(indexes[slice(*span)])).tolist()
        content += "".join(f'{{"path": {paths[shard]}, "document": {number}}}\n' for shard, number in named).encode()
    return bytes(content)


def _own_lines(source: Source) -> Iterator[Any]:
    """A part at a time, since such a list may be longer than any other. What is no JSON stays text."""
    for part in text_files.records_of(source, "utf-8"):
        for line in filter(str.strip, part.decoded()):
            try:
                yield json.loads(line)
            except (ValueError, RecursionError):
                yield line


def _entries(source: Source, shard_at: Callable[[str], Shard | None]) -> Iterator[Any]:
    is_own = source.head(len(_HEADER)) == _HEADER
    for value in _own_lines(source) if is_own else records.records_in(source).values:
        if not isinstance(value, Mapping):
            yield value
        elif isinstance(matches := value.get("matches"), list):  # what --json prints
            if isinstance(count := value.get("count"), int) and count > len(matches):
                raise ShardlensError(
                    f"{source.name} lists only {len(matches):,} of {count:,} matches.",
                    phrase("Have {$search} or {$overlap} write all the documents, with {@save}."),
                )
            yield from matches
        elif value.get("list") != "documents":
            yield value
        elif value.get("version") != VERSION:
            raise ShardlensError(f"{source.name} was written by a later release.", "Upgrade shardlens.")
        elif isinstance(stamps := value.get("shards"), Mapping):
            for shard, stamp in ((shard_at(path), stamp) for path, stamp in stamps.items()):
                if shard and _stamp(shard) != stamp:
                    raise ShardlensError(f"{shard.path} has changed since {source.name} was made.", "Make it again.")


def _parsed(entry: Any) -> tuple[str, tuple[int, ...]] | None:
    """A path or none, and a document's number or else a sequence and an offset."""
    if not isinstance(entry, Mapping):
        found = _LINE.fullmatch(" ".join(map(str, entry)) if isinstance(entry, list) else str(entry))
        entry = found.groupdict("") if found else {}
    entry = {str(key).lower(): value for key, value in entry.items()}
    keys = ("document",) if "document" in entry else ("sequence", "offset")
    numbers = tuple(int(found[1]) for key in keys if (found := _NUMBER.fullmatch(str(entry.get(key)))))
    is_valid = len(numbers) == len(keys) and ("document" in entry or "path" in entry)
    return (str(entry.get("path") or ""), numbers) if is_valid else None


def _key(path: str) -> str:
    return discovery.identity(path.rstrip("/"))


@frozen
class DocumentList:
    source: Source
    numbers: Mapping[str, Sequence[int]]  # by shard; under no name, those that count through all the shards
    places: Mapping[str, list[tuple[int, ...]]]  # by shard: sequences and offsets
    foreign: Sequence[str]  # the other shards that it names

    @staticmethod
    def read(source: Source, shards: Sequence[Shard]) -> "DocumentList":
        known = {_key(shard.path): shard for shard in shards}

        @cache
        def shard_of(path: str) -> str | None:
            tried = () if "\0" in path else (path, storage.joined(os.path.dirname(source.name), path), f"{path}.idx")
            return next((key for key in map(_key, tried) if key in known), None) if path else ""

        numbers: dict[str, array[int]] = defaultdict(lambda: array("q"))
        places, foreign = defaultdict(list), dict[str, None]()
        for entry in _entries(source, lambda path: known.get(shard_of(path) or "")):
            if (found := _parsed(entry)) is None:
                shown = wording.one_line(wording.without_secrets(str(entry))[:80])
                raise ShardlensError(
                    f"{source.name} has an entry that names no document: {shown}",
                    phrase("Give a list that {$search} or {$overlap} wrote, or a path and a number on each line."),
                )
            path, where = found
            if (key := shard_of(path)) is None:
                foreign[wording.without_secrets(path)] = None
            elif len(where) == 1:
                numbers[key].append(where[0])
            else:
                places[key].append(where)
        if foreign and not (numbers or places):
            raise ShardlensError(
                f"{source.name} lists documents of other shards only, such as {next(iter(foreign))}.",
                "Make the list again from these shards, or correct its paths.",
            )
        return DocumentList(source, dict(numbers), dict(places), list(foreign))

    def _lacking(self, what: str, where: str) -> ShardlensError:
        return ShardlensError(
            f"{self.source.name} lists {what}, which {where} does not have.",
            "It was made from other data. Make it again.",
        )

    def _positions(self, shard: Shard) -> Array:
        found = []
        for sequence, offset in self.places.get(_key(shard.path), ()):
            start, stop = shard.boundaries.span(sequence) if sequence < shard.boundaries.count else (0, 0)
            if start + offset >= stop:
                raise self._lacking(f"sequence {sequence:,}, offset {offset:,}", shard.path)
            found.append(start + offset)
        return np.sort(np.array(found, np.int64))

    def indexes(self, corpus: Corpus, census: Census, pool: Pool) -> Iterator[Array]:
        """`census` is of the whole corpus."""
        locator = Locator(corpus, pool)
        ranges = [(_key(it.path), it.path, *census.numbers_in(number)) for number, it in enumerate(corpus.shards)]
        for key, name, there, shift in [("", "the data", range(census.documents), 0), *ranges]:
            if (last := max(numbers := self.numbers.get(key, []), default=None)) is not None and last not in there:
                raise self._lacking(f"document {last:,}", name)
            yield np.array(numbers, np.int64) + shift
        for number, shard in enumerate(corpus.shards):
            yield locator.indexes(place_of(number, self._positions(shard)))
