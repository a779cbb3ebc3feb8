"""The items to look for: the records of files, or the documents of shards."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from shardlens import wording
from shardlens.analysis.overlap.words import Words
from shardlens.dataset.corpus import Corpus
from shardlens.errors import ShardlensError
from shardlens.formats import records
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.storage import Source
from shardlens.storage.local import LocalFile

MOST_TOKENS = 100_000_000  # of shards, whose runs of words then take several GB
_SHOWN_KEYS = 12
_QUESTIONS = ("question", "prompt", "query", "problem", "instruction", "goal", "sentence")


class Item(NamedTuple):
    path: str
    fields: list[str]
    question: str = ""  # among several fields, the one that is worth finding alone


def _strings(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            yield value
        elif isinstance(value, Mapping | list | tuple):
            waiting += reversed(list(value.values() if isinstance(value, Mapping) else value))


def _under(value: Any, key: str) -> list[Any]:
    """`a.b` is the key `b` of whatever `a` holds. Letter case counts only where it tells two keys apart."""
    if isinstance(value, list | tuple):
        return [found for member in value for found in _under(member, key)]
    if not isinstance(value, Mapping):
        return []
    if key in value:
        return [value[key]]
    first, _, rest = key.partition(".")
    alike = [value[name] for name in value if str(name).lower() == key.lower()]
    return alike or (_under(_under(value, first), rest) if rest else [])


def _question(record: Any, fields: Sequence[str]) -> str:
    """By its name, or else as the one with most spaces, which no id or address has."""
    named = (text for key in _QUESTIONS for text in _strings(_under(record, key)) if text in fields)
    return next(named, None) or max(fields, key=lambda text: (text.count(" "), len(text.encode(errors="replace"))))


def _unwrapped(value: Any) -> list[Any]:
    """The records of a JSON object that has them in lists, or under their ids."""
    members = list(value.values()) if isinstance(value, Mapping) else []
    if lists := [it for it in members if isinstance(it, list) and it and isinstance(it[0], Mapping)]:
        return [record for some in lists for record in some]
    return members if members and all(isinstance(it, Mapping) for it in members) else [value]


def _require_keys(source: Source, values: Sequence[Any], keys: Sequence[str]) -> None:
    for key in keys:
        if not any(any(_strings(_under(value, key))) for value in values):
            known = list(dict.fromkeys(str(name) for it in values[:100] if isinstance(it, Mapping) for name in it))
            has = f"its keys are {wording.some_of(known, _SHOWN_KEYS)}" if known else "its records have no keys"
            raise ShardlensError(
                f"{source.name} has no text under '{key}': {has}.", phrase("Name another with {@keys}, or none.")
            )


@frozen
class Items:
    """Where they are. Any process can read them from this, and it differs once a file has changed."""

    origins: tuple[Source | Corpus, ...]
    keys: tuple[str, ...] = ()
    encoding: str = "utf-8"

    @property
    def files(self) -> list[Source]:
        shards = (shard for it in self.origins if isinstance(it, Corpus) for shard in it.shards)
        return [*(it for it in self.origins if isinstance(it, Source)), *(file for it in shards for file in it.files)]

    @property
    def local_files(self) -> list[str]:
        of_shards = (path for it in self.origins if isinstance(it, Corpus) for path in it.local_files)
        return [*(it.path for it in self.origins if isinstance(it, LocalFile)), *of_shards]

    def _of_file(self, source: Source) -> Iterator[Item]:
        found = records.records_in(source, self.encoding)
        values = _unwrapped(found.values[0]) if found.may_be_wrapped else found.values
        _require_keys(source, values, self.keys)
        for value in values:
            fields = list(_strings([_under(value, key) for key in self.keys] if self.keys else value))
            yield Item(source.name, fields, _question(value, fields) if len(fields) > 1 else "")

    def read(self) -> Iterator[Item]:
        for origin in self.origins:
            if isinstance(origin, Source):
                yield from self._of_file(origin)
                continue
            for section, part in origin.parts():
                path = section.segment.shards[0].path
                yield from (Item(path, [text]) for text in Words.of(section, section.read(part).of_text).texts)
