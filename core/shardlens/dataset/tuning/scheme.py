"""Where a shard records what is trained and where its examples lie, and how to read just that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from shardlens.dataset.padding import Padding
from shardlens.shards.batch import Batch
from shardlens.shards.columns import ATTENTION_MASK, LABELS, LOSS_MASK
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.roles import Affixes, id_columns, plays
from shardlens.shards.shard import Shard

SHIFTED_LABELS = "shift_labels"  # transformers does not shift these again
MASKS = (LOSS_MASK, "loss_masks", "label_mask", "completion_mask", "assistant_masks", "assistant_mask")
_LONGEST_ROW = 1 << 22  # tokens; a longer one is no model's context, and is read in pieces
_PIECE = 1 << 12


@dataclass(frozen=True)
class Scheme:
    """Columns and fields go by the names that they are stored under."""

    labels: str | None = None
    masks: tuple[str, ...] = ()  # a token is trained where all are set, and the labels too
    shifted_masks: tuple[str, ...] = ()  # beside labels, those that speak of the next token whatever the labels do
    unshifted_masks: tuple[str, ...] = ()  # and of their own; the others go entry for entry with the labels
    sentinel: int | None = None  # what follows it is trained
    is_shifted: bool = False  # by design, each entry speaks of the next token
    attention: str | None = None
    positions: str | None = None
    lengths: str | None = None  # a field: of the examples in a packed row
    starts: str | None = None  # a field: where those start
    uneven: tuple[str, ...] = ()  # fields that should go token for token with the ids, and don't
    other_task: str = ""  # what the labels are, if they are not for predicting the next token
    padding: Padding | None = None
    usual_pads: tuple[int, ...] = ()
    end_marks: tuple[int, ...] = ()
    rows_run_on: bool = False  # so that a row is no example

    @staticmethod
    def named_in(shard: Shard) -> "Scheme":
        """As far as the names tell."""
        affixes = Affixes.of(shard.columns[0].name)
        fields = [name for name in shard.table.lists if name in shard.table.fields] if shard.table else []

        def column(*roles: str) -> list[str]:
            return [name for name in map(affixes.around, roles) if shard.column(name)]

        def field(*roles: str) -> list[str]:
            return [name for name in map(affixes.around, roles) if name in fields]

        loss = column(LABELS, SHIFTED_LABELS, *MASKS)
        if not loss and len(id_columns(shard.table.lists if shard.table else ())) < 2:  # plain names can mean no others
            loss = list(filter(shard.column, (LABELS, SHIFTED_LABELS, *MASKS)))
        labels = next((name for name in loss if plays(name, LABELS)), None)
        starts = next(iter(field("seq_start_id")), None)
        return Scheme(
            labels=labels,
            masks=tuple(name for name in loss if not plays(name, LABELS)),
            is_shifted=plays(labels, SHIFTED_LABELS) if labels else starts is not None,
            attention=next(iter(column(ATTENTION_MASK)), None),
            positions=next(iter(column("position_ids")), None),
            lengths=next(iter(field("seq_lengths")), None),
            starts=starts,
            uneven=tuple(field(LABELS, *MASKS, ATTENTION_MASK, "position_ids")),
        )

    @property
    def loss_columns(self) -> tuple[str, ...]:
        """Those that decide which tokens are trained, the labels first."""
        return () if self.other_task else (self.labels, *self.masks) if self.labels else self.masks

    @property
    def has_loss(self) -> bool:
        """Whether something says which tokens are trained."""
        return bool(self.loss_columns) or self.sentinel is not None

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.loss_columns, *filter(None, (self.attention, self.positions)))

    @property
    def fields(self) -> tuple[str, ...]:
        return (*filter(None, (self.lengths, self.starts)), *self.uneven)

    @property
    def counting(self) -> tuple[str, ...]:
        """The columns and fields that change with the number of tokens."""
        return (*self.columns, *filter(None, (self.lengths, self.starts)))

    def for_documents(self) -> "Scheme":
        """For rows that were joined and cut at their marks: only what is trained still holds."""
        masks = self.masks, self.shifted_masks, self.unshifted_masks
        return Scheme(self.labels, *masks, is_shifted=self.is_shifted, end_marks=self.end_marks)

    def __bool__(self) -> bool:
        return self.has_loss or bool(self.columns or self.fields)


def pinning_column(shard: Shard, is_padded: bool) -> str | None:
    """One that could not be kept in step with the ids, if single tokens were dropped from the rows."""
    pins = ("seq_start_id", "seq_lengths") if is_padded else ("seq_start_id",)
    fields = (name for name in (shard.table.fields if shard.table else ()) if name in pins)
    return next(fields, None) or next(iter(id_columns(column.name for column in shard.columns[1:])), None)


@dataclass(frozen=True)
class Rows:
    """Some rows of a shard in succession. Where it has no usable ones, even pieces stand in."""

    shard: Shard
    offsets: Array
    first: int | None  # the number of the first; None for pieces

    @staticmethod
    def ending_in(shard: Shard, start: int, stop: int) -> "Rows":
        stop = min(stop, shard.readable_tokens)
        if shard.index is None or shard.longest > _LONGEST_ROW:
            return Rows(shard, np.append(np.arange(start, stop, _PIECE), max(start, stop)), None)
        first, last = shard.index.ended_by(start) if start else 0, shard.index.ended_by(stop)
        return Rows(shard, shard.index.offsets(first, max(first, last)), first)

    @staticmethod
    def around(shard: Shard, start: int, stop: int) -> "Rows":
        if shard.index and shard.longest <= _LONGEST_ROW and start < stop:
            stop = shard.index.offset(min(shard.index.ended_by(stop - 1) + 1, shard.readable_sequences))
        return Rows.ending_in(shard, start, stop)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def start(self) -> int:
        return int(self.offsets[0])

    @property
    def size(self) -> int:
        return int(self.offsets[-1]) - self.start

    def parts(self, tokens: int) -> Iterator["Rows"]:
        cuts = self.offsets.searchsorted(range(self.start + tokens, self.start + self.size, tokens)).tolist()
        for low, high in pairwise(dict.fromkeys([0, *cuts, len(self)])):
            yield Rows(self.shard, self.offsets[low : high + 1], None if self.first is None else self.first + low)

    def differ_in(self, name: str) -> Array:
        """Which have another length in a column that has an index of its own."""
        column = self.shard.column(name)
        if column is None or column.index is None or self.first is None:
            return np.zeros(len(self), bool)
        if self.first + len(self) > column.index.count:
            return np.ones(len(self), bool)
        return np.asarray(np.diff(column.index.offsets(self.first, self.first + len(self))) != np.diff(self.offsets))

    def read(self, scheme: Scheme, ids: Array | None = None) -> Batch:
        """With what the scheme names, as far as that is all there. `ids` saves reading those again."""
        shard, span = self.shard, (self.start, self.start + self.size)
        batch = Batch.of(Ragged(shard.ids(*span) if ids is None else ids, self.offsets - self.start))
        read = {name: column.read(*span) for name in scheme.columns if (column := shard.column(name))}
        batch = replace(batch, columns={name: values for name, values in read.items() if len(values) == self.size})
        if shard.table and scheme.fields and self.first is not None:
            return replace(
                batch, fields=shard.table.with_fields(scheme.fields).read(self.first, self.first + len(self))
            )
        return batch
