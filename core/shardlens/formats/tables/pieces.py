"""A table that lies in one file or many. Each is surveyed for its whole rows, and the shard is made of those."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import field, replace
from functools import partial
from typing import Any

from shardlens.errors import Undecodable
from shardlens.findings import Finding
from shardlens.formats.tables import damage, lists, table
from shardlens.formats.tables.decoding import unforeseen
from shardlens.formats.tables.rows import RowSet, Series, Sizes, View
from shardlens.frozen import frozen
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.storage.memory import remembering

_SURVEYED_BYTES = 1 << 25  # a local table up to this size is verified whenever it is opened, which takes under a second
_LOCAL_THREADS, _REMOTE_THREADS = 2, 8  # each may hold an unpacked file


@frozen
class Survey:
    """What one file holds."""

    rows: RowSet | None = None  # those that are whole
    schema: Any = None
    defects: tuple[Finding, ...] = ()
    has_all_rows: bool = True
    is_thorough: bool = True
    is_in_place: bool = False  # the values need no decoding

    @staticmethod
    def lost(defect: Finding, rows: RowSet | None = None, schema: Any = None) -> "Survey":
        return Survey(rows, schema, (defect,), has_all_rows=False)


@frozen
class Piece:
    name: str  # from the dataset's folder

    def survey(self) -> Survey:
        """Verifies all that is recorded of the file. Raises `NoVerdict` for a variant that can't be read."""
        raise NotImplementedError

    def glance(self) -> Survey:
        """As cheaply as the rows and tokens can be counted."""
        return surveyed(self)


@remembering(4096)  # a survey holds a few numbers for each group
def surveyed(piece: Piece) -> Survey:
    return piece.survey()


@frozen
class Absent(Piece):
    why: str

    def survey(self) -> Survey:
        return Survey.lost(damage.missing(self.name, self.why))


@frozen
class Foreseen(View):
    """The rows of a file whose sizes follow from an index. It is surveyed when they are first read."""

    piece: Piece

    @staticmethod
    def survey_of(piece: Piece, sizes: Sizes, schema: Any) -> Survey:
        return Survey(Foreseen(sizes, piece), schema, is_thorough=False)

    def viewed(self) -> RowSet:
        found = surveyed(self.piece)
        if found.rows is not None and found.rows.sizes == self.sizes:
            return found.rows
        if found.defects:
            raise Undecodable(found.defects[0].message, found.defects[0].fix)
        raise unforeseen(self.piece.name)


@frozen
class Pieces:
    """A dataset as its records describe it."""

    path: str
    layout: Layout
    noun: str  # for one that has no ids
    pieces: tuple[Piece, ...]
    files: tuple[Source, ...]  # those with rows, then the records
    defects: tuple[Finding, ...] = field(default=(), hash=False)  # of the records
    unread: tuple[str, ...] = ()
    own_checksums: str | None = None
    has_names: bool = True  # for its columns
    has_rows: bool = True  # if not, its one row is a stream of ids

    def shard(self, column: str | None, thorough: bool = False) -> Shard:
        is_small = len(self.files) and not self.files[0].seeks and sum(f.size for f in self.files) <= _SURVEYED_BYTES
        return _shard(self, column, thorough or bool(is_small))


def in_threads(work: Callable[[Any], Any], items: Sequence[Any], is_remote: bool) -> list[Any]:
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(_REMOTE_THREADS if is_remote else _LOCAL_THREADS) as threads:
        return list(threads.map(work, items))


def _look(thorough: bool, piece: Piece) -> Survey:
    return surveyed(piece) if thorough else piece.glance()


def _alike(name: str, found: Survey, schema: Any, first: str) -> Survey:
    if found.schema is None or found.schema.equals(schema):
        return found
    return Survey.lost(damage.inconsistent(name, f"has other columns or types than {first}"))


@remembering(32)
def _surveys(stored: Pieces, thorough: bool) -> list[Survey]:
    is_remote = any(file.seeks for file in stored.files[:1])
    found: list[Survey] = in_threads(partial(_look, thorough), stored.pieces, is_remote)
    named = [(piece.name, survey) for piece, survey in zip(stored.pieces, found, strict=True)]
    kinds = [(str(it.schema.remove_metadata()), name, it.schema) for name, it in named if it.schema is not None]
    if len({kind for kind, _, _ in kinds}) > 1:
        spelled = [kind for kind, _, _ in kinds]
        _, first, schema = kinds[spelled.index(max(dict.fromkeys(spelled), key=spelled.count))]
        found = [_alike(name, survey, schema, first) for name, survey in named]
    return found


@remembering(32)
def _shard(stored: Pieces, column: str | None, thorough: bool) -> Shard:
    surveys = _surveys(stored, thorough)
    defects = (*stored.defects, *damage.by_cause(defect for survey in surveys for defect in survey.defects))
    left_out = tuple(piece.name for piece, it in zip(stored.pieces, surveys, strict=True) if not it.has_all_rows)
    schema = next((survey.schema for survey in surveys if survey.schema is not None), None)
    if schema is None:
        empty = Shard.unreadable(stored.path, damage.missing(stored.path, ""), stored.layout)
        return replace(empty, files=stored.files, defects=defects, left_out=left_out, tokens=None if defects else 0)
    if (ids := lists.id_column(stored.path, schema, column)) is None:
        raise lists.without_ids(stored.noun, schema).refusal(stored.path)
    read = [survey for survey in surveys if survey.rows is not None]
    rows = Series.of([survey.rows for survey in read if survey.rows is not None])
    seeks = table.seeks_of(stored.files, all(survey.is_in_place for survey in read))
    shard = table.shard_of(stored.path, stored.layout, stored.files, rows, schema, ids, seeks)
    if not all(survey.is_thorough for survey in surveys) and isinstance(shard.data, table.ListValues):
        shard = shard.with_ids(data=replace(shard.data, unverified=stored))
    if not stored.has_rows:
        shard = replace(shard, index=None, columns=tuple(replace(column, index=None) for column in shard.columns))
    return replace(
        shard,
        table=shard.table if stored.has_names and stored.has_rows else None,
        defects=defects,
        left_out=left_out,
        own_checksums=stored.own_checksums,
        unread=stored.unread,
    )
