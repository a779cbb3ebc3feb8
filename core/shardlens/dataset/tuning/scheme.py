"""Where a shard records what is trained and where its examples lie."""

from collections.abc import Callable

import numpy as np

from shardlens.dataset.padding import Padding
from shardlens.frozen import frozen
from shardlens.shards.columns import ATTENTION_MASK, IGNORED_LABEL, LABELS, LOSS_MASK
from shardlens.shards.ragged import Array
from shardlens.shards.roles import Affixes, id_columns, plays
from shardlens.shards.shard import Shard

SHIFTED_LABELS = "shift_labels"  # transformers does not shift these again
_MASKS = ("completion_mask", "assistant_masks", "assistant_mask", "label_mask", "loss_masks", LOSS_MASK)
_LOSS = (LABELS, SHIFTED_LABELS, *_MASKS)  # the first that is there leads, so the most doubtful comes last
POSITIONS, EXAMPLE_LENGTHS = "position_ids", "seq_lengths"
EXAMPLE_STARTS = "seq_start_id"  # Megatron-Bridge's, whose loss mask is shifted too


@frozen
class LossColumn:
    name: str
    is_ahead: bool | None = None  # whether an entry speaks of the next token; None where it does as the leading one

    @property
    def holds_ids(self) -> bool:
        return plays(self.name, LABELS)

    @property
    def masked(self) -> int:
        """Its value for a token that is not trained."""
        return IGNORED_LABEL if self.holds_ids else 0

    def allows(self, values: Array) -> Array:
        return np.asarray(values >= 0 if self.holds_ids else values != 0)


@frozen
class Scheme:
    """Columns and fields go by the names that they are stored under."""

    loss: tuple[LossColumn, ...] = ()  # a token is trained where all say so; the first leads
    sentinel: int | None = None  # what follows it is trained
    is_shifted: bool = False  # by design, each entry of the leading column speaks of the next token
    attention: str | None = None
    positions: str | None = None
    lengths: str | None = None  # a field: of the examples in a packed row
    starts: str | None = None  # a field: where those start
    uneven: tuple[str, ...] = ()  # fields that should go token for token with the ids, and don't
    other_labels: str | None = None  # those that are not for predicting the next token
    other_task: str = ""  # what they are
    padding: Padding | None = None
    usual_pads: tuple[int, ...] = ()
    end_marks: tuple[int, ...] = ()
    rows_run_on: bool = False  # so that a row is no example

    @staticmethod
    def named_in(shard: Shard) -> "Scheme":
        """As far as the names tell."""
        lists = shard.table.lists if shard.table else ()
        fields = [name for name in lists if shard.table and name in shard.table.fields]
        own = Affixes.of(shard.columns[0].name)
        spellings = (own,) if len(id_columns(lists)) > 1 else (own, Affixes())  # a plain name may mean other ids

        def named(roles: tuple[str, ...], is_there: Callable[[str], object]) -> list[str]:
            found = (list(filter(is_there, map(affixes.around, roles))) for affixes in spellings)
            return next(filter(None, found), [])

        def first(role: str, is_there: Callable[[str], object]) -> str | None:
            return next(iter(named((role,), is_there)), None)

        is_field, starts = fields.__contains__, first(EXAMPLE_STARTS, fields.__contains__)
        uneven = tuple(filter(is_field, map(own.around, (*_LOSS, ATTENTION_MASK, POSITIONS))))
        loss = [] if Scheme(uneven=uneven).uneven_loss else named(_LOSS, shard.column)
        shifted_roles = (SHIFTED_LABELS, LOSS_MASK) if starts else (SHIFTED_LABELS,)
        return Scheme(
            loss=tuple(map(LossColumn, loss)),
            is_shifted=any(plays(name, *shifted_roles) for name in loss[:1]),
            attention=first(ATTENTION_MASK, shard.column),
            positions=first(POSITIONS, shard.column),
            lengths=first(EXAMPLE_LENGTHS, is_field),
            starts=starts,
            uneven=uneven,
        )

    @property
    def loss_columns(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.loss)

    @property
    def uneven_loss(self) -> tuple[str, ...]:
        """With any of these there is no `loss`, since the other columns alone would train too much."""
        return tuple(name for name in self.uneven if plays(name, *_LOSS))

    @property
    def labels(self) -> str | None:
        """The leading column, if it holds ids."""
        return self.loss[0].name if self.loss and self.loss[0].holds_ids else None

    @property
    def has_loss(self) -> bool:
        """Whether something says which tokens are trained."""
        return bool(self.loss) or self.sentinel is not None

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
        return Scheme(self.loss, is_shifted=self.is_shifted, end_marks=self.end_marks)

    def pinning_column(self, is_padded: bool) -> str | None:
        """One that could not be kept in step with the ids, if single tokens were dropped from the rows."""
        return next(filter(None, (self.starts, self.lengths if is_padded else None, *self.uneven)), None)

    def __bool__(self) -> bool:
        return self.has_loss or bool(self.columns or self.fields)
