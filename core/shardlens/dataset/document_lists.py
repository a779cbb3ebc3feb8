"""Lists of documents, which `search` and `overlap` write and `select` reads."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from shardlens import storage, wording
from shardlens.dataset import discovery
from shardlens.dataset.corpus import Census, Corpus, Locator, place_of
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.formats import records
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage import Source

VERSION = 1
_LINE = re.compile(r"\s*(?:(?P<path>\S.*?)\s*[\s,;:]\s*)?(?P<document>\d{1,15})\s*")
_NUMBER = re.compile(r"\s*\d{1,15}\s*")


def as_lines(shards: Sequence[Shard], census: Census, indexes: Array) -> bytes:
    """JSON lines, with whole paths so that they hold in any folder."""
    paths = [json.dumps(wording.without_secrets(storage.absolute(shard.path))) for shard in shards]
    named = zip(*(column.tolist() for column in census.named(indexes)), strict=True)
    lines = (f'{{"path": {paths[shard]}, "document": {number}}}\n' for shard, number in named)
    return (json.dumps({"list": "documents", "version": VERSION}) + "\n" + "".join(lines)).encode()


def _entries(source: Source) -> Iterator[Any]:
    for value in records.records_in(source).values:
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


def _parsed(entry: Any) -> tuple[str, tuple[int, ...]] | None:
    """A path or none, and a document's number or else a sequence and an offset."""
    if not isinstance(entry, Mapping):
        found = _LINE.fullmatch(" ".join(map(str, entry)) if isinstance(entry, list) else str(entry))
        entry = found.groupdict("") if found else {}
    entry = {str(key).lower(): value for key, value in entry.items()}
    numbers = [entry.get(key) for key in (("document",) if "document" in entry else ("sequence", "offset"))]
    is_valid = all(_NUMBER.fullmatch(str(number)) for number in numbers) and ("document" in entry or "path" in entry)
    return (str(entry.get("path") or ""), tuple(map(int, map(str, numbers)))) if is_valid else None


def _key(path: str) -> str:
    return discovery.identity(path.rstrip("/"))


@dataclass(frozen=True)
class DocumentList:
    source: Source
    numbers: Mapping[str, list[int]]  # by shard; under no name, those that count through all the shards
    places: Mapping[str, list[tuple[int, ...]]]  # by shard: sequences and offsets
    foreign: Sequence[str]  # the other shards that it names

    @staticmethod
    def read(source: Source, shards: Sequence[Shard]) -> "DocumentList":
        known = {_key(shard.path) for shard in shards}

        @cache
        def shard_of(path: str) -> str | None:
            tried = (path, storage.joined(os.path.dirname(source.name), path), f"{path}.idx")
            return next((key for key in map(_key, tried) if key in known), None) if path else ""

        numbers, places, foreign = defaultdict(list), defaultdict(list), dict[str, None]()
        for entry in _entries(source):
            if (found := _parsed(entry)) is None:
                raise ShardlensError(
                    f"{source.name} has an entry that names no document: {wording.one_line(str(entry)[:80])}",
                    phrase("Give a list that {$search} or {$overlap} wrote, or a path and a number on each line."),
                )
            path, where = found
            if (key := None if "\0" in path else shard_of(path)) is None:
                foreign[path] = None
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
