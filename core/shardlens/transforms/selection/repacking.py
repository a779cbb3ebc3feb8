"""How the chosen documents go back into rows like those that they came from."""

from collections.abc import Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from shardlens.dataset.padding import Padding
from shardlens.dataset.sections import Packing, Section
from shardlens.dataset.tuning.scheme import LossColumn, Scheme
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Carried
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, offsets_of, positions_of
from shardlens.transforms.packers import Packer
from shardlens.transforms.row_packers import RowPacker

_LONGEST_ROW = 1 << 20  # a longer one is a chunk of a file, and no model's context


@frozen
class Rows:
    """Packed ones."""

    packing: Packing
    length: int
    bos: int | None = None  # starts each
    overlap: bool = False
    padding: Padding | None = None
    scheme: Scheme = field(default_factory=Scheme)
    numbers_examples: bool = False  # its attention mask does, from 1 in each row

    def packer(self, plain: Packer, keep_last: bool) -> Packer:
        runs_on = self.packing is Packing.RUN_ON
        return RowPacker(plain.name, self.length, self.bos, self.overlap, keep_last) if runs_on else plain

    def _firsts(self, offsets: Array) -> Array:
        """The first document of each row, and the end. A row takes them in order, for as long as they fit."""
        following = np.searchsorted(offsets, offsets[:-1] + self.length, side="right") - 1
        firsts = [0]
        while firsts[-1] < len(following):
            firsts.append(max(int(following[firsts[-1]]), firsts[-1] + 1))
        return np.array(firsts)

    def _fields(self, carried: Carried, firsts: Array, lengths: Array, starts: Array) -> Any:
        import pyarrow as pa

        made = {self.scheme.lengths: lengths, self.scheme.starts: starts}
        columns = {it: lists.list_array(firsts, made[it]).cast(carried.schema.field(it).type) for it in carried.fields}
        return pa.table(columns) if columns else None

    def fitted(self, batch: Batch, carried: Carried) -> Batch:
        """For a sequence for each document."""
        firsts, lengths, columns = self._firsts(batch.offsets), batch.rows.lengths, dict(batch.columns)
        used, openers = np.diff(batch.offsets[firsts]), np.repeat(firsts[:-1], np.diff(firsts))
        sizes = np.maximum(used, self.length) if self.padding else used
        offsets, margins = offsets_of(sizes), (sizes - used) * bool(self.padding and self.padding.left)
        places = positions_of(offsets[:-1] + margins, used)
        if self.numbers_examples and (name := str(self.scheme.attention)) in columns:
            columns[name] = np.repeat(np.arange(len(lengths)) - openers + 1, lengths).astype(columns[name].dtype)

        def padded(values: Array, filler: int) -> Array:
            found = np.full(offsets[-1], filler).astype(values.dtype)
            found[places] = values
            return found

        starts = batch.offsets[:-1] - batch.offsets[openers] + np.repeat(margins, np.diff(firsts))
        return Batch(
            padded(batch.ids, self.padding.id if self.padding else 0),
            offsets[1:],
            np.arange(1, len(sizes) + 1),
            {name: padded(values, LossColumn(name).masked) for name, values in columns.items()},
            fields=self._fields(carried, firsts, lengths, starts),
        )


def _rows_of(section: Section, numbers_examples: bool) -> Rows | None:
    conventions, shards = section.conventions, section.segment.shards
    length = max((it.row_length or it.longest for it in shards if it.index and not it.layout.series), default=0)
    if section.packing is Packing.NONE or not 0 < length <= _LONGEST_ROW:
        return None
    if section.packing is Packing.RUN_ON:
        return Rows(section.packing, length, conventions.bos if conventions.row_bos else None, conventions.row_overlap)
    padding = section.scheme.padding or conventions.padding
    if padding is None and shards[0].row_length:  # no sampled row needed any, and they must stay equally long
        padding = Padding((0, *conventions.usual_pads)[-1])
    return Rows(section.packing, length, padding=padding, scheme=section.scheme, numbers_examples=numbers_examples)


def rows_of(sections: Sequence[Section], numbers_examples: bool) -> Rows | None:
    """A shard of one row can't show how it is cut, and goes with any other."""
    telling = [it for it in sections if any(not shard.index or shard.index.count > 1 for shard in it.segment.shards)]
    found = [_rows_of(section, numbers_examples) for section in telling] or [None]
    if len({it and (it.packing, it.bos, it.overlap, it.packing is Packing.RUN_ON and it.length) for it in found}) > 1:
        raise ShardlensError(
            "The sources are not all cut alike (packed rows of one length, or a sequence for each document).",
            phrase("Select from each by itself, or write a layout without rows, such as {@format:datatrove}."),
        )
    padding = next((it.padding for it in found if it and it.padding), None)
    return found[0] and replace(found[0], length=max(it.length for it in found if it), padding=padding)
