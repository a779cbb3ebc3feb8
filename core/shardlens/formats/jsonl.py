"""JSON lines with a list of ids in each. Nothing records their number, so opening parses them all."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

from shardlens import wording
from shardlens.findings import Finding
from shardlens.formats.containers import json_rows
from shardlens.formats.containers.json_rows import Lines
from shardlens.formats.format import File, Format
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.tables import damage, decoding
from shardlens.formats.tables.decoding import GROUP_BYTES, Groups
from shardlens.formats.tables.pieces import Piece, Pieces, Survey, in_threads
from shardlens.formats.tables.rows import Sizes
from shardlens.frozen import frozen
from shardlens.shards import roles
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.storage.lines import line_end, line_number
from shardlens.storage.memory import remembering

_ENDINGS = (".jsonl", ".ndjson", ".json")
_LONGEST_LINE = 1 << 27  # bytes, which hold twenty million ids
_FIRST_LOOK = 1 << 14  # bytes, for the first brace
_TELLING_LINES = 8  # the first may be damaged, or have no ids
_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_INTEGERS = re.compile(rb'"\s*:\s*\[\s*-?\d')
_LAYOUT = Layout("jsonl", rewritten_as="parquet", decoded=True, rows_are_parsed=True)
_ENDLESS = layout(f"JSON with a line of over {wording.size(_LONGEST_LINE)}", "Write one record on each line.")


def _lines(file: Source) -> Iterator[bytes]:
    start = 0
    while start < file.size and (stop := line_end(file, start, _LONGEST_LINE)):
        yield file.read(start, stop - start).tobytes()
        start = stop


@remembering(256)  # a page opens a shard again at every click
def _columns(file: Source, wanted: str | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys in order, and those of ids. Text may have other lists of integers, so these must be named so."""
    for line in islice(_lines(file), _TELLING_LINES):
        record: dict[str, Any] = (json_rows.record_of(line) if _INTEGERS.search(line) else None) or {}
        integers = [name for name, value in record.items() if value and json_rows.are_integers(value)]
        if ids := roles.id_columns(integers) or [name for name in integers if name == wanted]:
            return tuple(record), tuple(ids)
    return (), ()


@frozen
class _JsonLines(Piece):
    file: Source
    keys: tuple[str, ...]
    id_columns: tuple[str, ...]

    def _edges(self) -> list[int]:
        edges = [0]
        while edges[-1] < self.file.size:
            if (end := line_end(self.file, edges[-1] + GROUP_BYTES, _LONGEST_LINE)) is None:
                raise _ENDLESS.refusal(self.file.name)
            edges.append(end)
        return edges

    def _defect(self, bad: list[tuple[int, int]]) -> Finding:
        """For the bad lines, each as the start of its group and its number there."""
        (start, number), size = bad[0], self.file.size
        line = line_number(self.file, start) + number
        if len(bad) == 1 and line == line_number(self.file, size):  # no line feed follows it
            return damage.cut(self.name, size, f"inside line {line:,}")
        more = f", nor {wording.count(len(bad) - 1, 'later one')}" if len(bad) > 1 else ""
        return damage.inconsistent(self.name, f"is damaged: line {line:,} is not a JSON record with integer ids{more}")

    def survey(self) -> Survey:
        decoder, edges = Lines(self.name, self.file, self.id_columns), self._edges()

        def look(span: tuple[int, int]) -> tuple[Sizes, Any, list[tuple[int, int]]]:
            block = decoding.block(decoder, *span)
            return block.sizes, block.table.schema, [(span[0], number) for number in block.faults]

        sizes, schemas, faults = zip(*in_threads(look, list(pairwise(edges)), bool(self.file.seeks)), strict=True)
        rows, bad = Groups.of(decoder, edges, sizes), [fault for found in faults for fault in found]
        schema = json_rows.common_schema(self.keys, list(dict.fromkeys(schemas)))
        return Survey.lost(self._defect(bad), rows, schema) if bad else Survey(rows, schema)


def _claims(file: File) -> bool:
    may_be = file.has_extension(_ENDINGS[:2]) or _OPENING.match(file.source.head(_FIRST_LOOK))
    return bool(may_be and _columns(file.source, file.column)[1])


def _read(file: File) -> Shard:
    source = file.source
    piece = _JsonLines(file.name, source, *_columns(source, file.column))
    return Pieces(source.name, _LAYOUT, "JSON lines", (piece,), (source,)).shard(file.column)


FORMAT = Format(_read, claims=_claims, shared_endings=_ENDINGS)
