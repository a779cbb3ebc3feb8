"""The examples in some rows: where each lies without its padding, and which of its tokens are trained."""

from functools import cached_property, reduce

import numpy as np

from shardlens.dataset.padding import SHORTEST_RUN
from shardlens.dataset.tuning.scheme import LossColumn, Scheme
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array, Ragged, are_among, offsets_of, positions_of
from shardlens.shards.runs import Runs

AFTER_MARK = 2  # tokens that a template may put after its end mark, such as a newline
_NOTHING = np.zeros(0, np.int64)


@frozen
class Examples:
    """All positions count from the batch's first token."""

    batch: Batch
    scheme: Scheme

    def column(self, name: str | None) -> Array | None:
        return self.batch.columns.get(name) if name else None

    @cached_property
    def row_offsets(self) -> Array:
        return self.batch.offsets

    @cached_property
    def hidden(self) -> Runs | None:
        """By the attention mask, if it hides anything."""
        mask = self.column(self.scheme.attention)
        return None if mask is None or mask.all() else Runs.of(mask == 0)

    def follow_a_mark(self, places: Array, since: Array) -> Array:
        """Which places have an end mark just before them, and no earlier than `since`."""
        before = places[:, None] - np.arange(1, AFTER_MARK + 2)
        is_mark = are_among(self.batch.ids.take(before, mode="clip"), self.scheme.end_marks)
        return np.asarray(np.any(is_mark & (before >= since[:, None]), axis=1))

    def _without_runs_of(self, pad: int, left: bool, shortest: int) -> tuple[Array, Array]:
        ids, starts, stops = self.batch.ids, self.row_offsets[:-1], self.row_offsets[1:]
        if not np.any(ids.take(starts + shortest - 1 if left else stops - shortest, mode="clip") == pad):
            return starts, stops
        runs = Runs.of(ids == pad)
        if left:
            return np.clip(runs.stop_before(starts + 1), starts, stops), stops
        low = np.clip(runs.start_after(stops - 1), starts, stops)
        if pad in self.scheme.end_marks:  # the first of the run closes the text, unless that is closed
            low += (starts < low) & (low < stops) & ~self.follow_a_mark(low, starts + 1)
        return starts, np.where(stops - low >= shortest, low, stops)

    def _with_hidden_marks(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Where the pad is the end mark, the mask may hide the real one, which is trained all the same."""
        is_mark = are_among(self.batch.ids.take(stops, mode="clip"), self.scheme.end_marks) & (
            stops < self.row_offsets[1:]
        )
        if not (self.scheme.loss and is_mark.any()):
            return starts, stops
        is_mark &= (starts < stops) & ~self.follow_a_mark(stops, starts + 1)
        for column, allowed in self.allowed.items():
            is_mark &= allowed.take(stops - bool(column.is_ahead), mode="clip")
        return starts, stops + is_mark

    @cached_property
    def contents(self) -> tuple[Array, Array]:
        """The starts and stops of the rows without their padding."""
        padding, starts, stops = self.scheme.padding, self.row_offsets[:-1], self.row_offsets[1:]
        if not len(self.batch.ids):
            return starts, stops
        if self.hidden:
            return self._with_hidden_marks(*self.hidden.trimmed_off(starts, stops))
        if padding and not padding.by_mask:
            return self._without_runs_of(padding.id, padding.left, 1)
        for pad in () if padding else self.scheme.usual_pads:
            stops = np.minimum(stops, self._without_runs_of(pad, False, SHORTEST_RUN)[1])
        return starts, stops

    def _inside(self, places: Array) -> Array:
        """Those that divide the text of a row. One token by itself is no example."""
        rows, (starts, stops) = self.rows_of(places), self.contents
        return np.unique(places[(places > starts[rows]) & (places < stops[rows] - 1)])

    def rows_of(self, places: Array) -> Array:
        return np.asarray(np.searchsorted(self.row_offsets[1:-1], places, side="right"))

    def _field(self, name: str | None) -> Ragged | None:
        fields = self.batch.fields
        return lists.in_table(fields, name) if name and fields is not None and name in fields.schema.names else None

    @cached_property
    def _listed_lengths(self) -> Ragged | None:
        lengths = self._field(self.scheme.lengths)
        return None if lengths is None else lengths.keep(lengths.values > 0)

    @cached_property
    def wrong_sums(self) -> Array:
        """The rows whose listed lengths add up to neither their text nor their whole length."""
        if (lengths := self._listed_lengths) is None:
            return np.zeros(len(self.batch.ends), bool)
        sums, (starts, stops) = np.diff(offsets_of(lengths.values)[lengths.offsets]), self.contents
        whole = np.diff(self.row_offsets)
        return np.asarray((sums > whole) | (sums < stops - starts - (stops - starts < whole)))

    @cached_property
    def cuts(self) -> dict[str, Array]:
        """Where an example starts inside a row, by each column or field that says so."""
        scheme, found = self.scheme, {}
        if (lengths := self._listed_lengths) is not None:
            ends, counts = offsets_of(lengths.values), lengths.lengths
            counts_padding = np.diff(ends[lengths.offsets]) == np.diff(self.row_offsets)
            origins = np.where(counts_padding, self.row_offsets[:-1], self.contents[0]) - ends[lengths.offsets[:-1]]
            found[scheme.lengths] = (ends[:-1] + np.repeat(origins, counts))[np.repeat(~self.wrong_sums, counts)]
        if (starts := self._field(scheme.starts)) is not None:
            found[scheme.starts] = starts.values + np.repeat(self.row_offsets[:-1], starts.lengths)
        if (mask := self.column(scheme.attention)) is not None and mask.max(initial=0) > 1:
            found[scheme.attention] = np.flatnonzero((mask[1:] != mask[:-1]) & (mask[1:] != 0)) + 1
        if (positions := self.column(scheme.positions)) is not None:
            found[scheme.positions] = np.flatnonzero((positions[1:] < positions[:-1]) | (positions[1:] == 0)) + 1
        return {str(name): self._inside(places) for name, places in found.items()}

    @property
    def inner_starts(self) -> Array:
        return next(iter(self.cuts.values()), _NOTHING)

    @cached_property
    def spans(self) -> tuple[Array, Array]:
        """The starts and stops of the examples."""
        (starts, stops), cuts = self.contents, self.inner_starts
        starts, stops = (np.sort(np.append(edges[stops > starts], cuts)) for edges in (starts, stops))
        is_example = (stops - starts > 1) | ~np.isin(starts, cuts)  # padding has positions that stay at 0
        return starts[is_example], stops[is_example]

    @cached_property
    def places(self) -> Array:
        """Of the examples' tokens."""
        starts, stops = self.spans
        return positions_of(starts, stops - starts)

    @property
    def ids(self) -> Ragged:
        return Ragged(self.batch.ids[self.places], offsets_of(self.spans[1] - self.spans[0]))

    @cached_property
    def is_padding(self) -> Array:
        found, (starts, stops) = np.ones(len(self.batch.ids), bool), self.contents
        found[positions_of(starts, stops - starts)] = False
        return found

    def _after_sentinels(self) -> Array:
        """MiniLLM trains all of a whole text that has none."""
        ids, starts, stops = self.batch.ids, self.row_offsets[:-1], self.row_offsets[1:]
        sentinels = np.append(np.flatnonzero(ids == self.scheme.sentinel), len(ids))
        first = sentinels[np.searchsorted(sentinels, starts)]
        begins = np.where(first < stops, first + 1, np.where(self.follow_a_mark(stops, starts), starts, stops))
        found = np.zeros(len(ids), bool)
        found[positions_of(begins, stops - begins)] = True
        return found

    @cached_property
    def labels(self) -> Array | None:
        return self.column(self.scheme.labels)

    @cached_property
    def allowed(self) -> dict[LossColumn, Array]:
        """For each loss column, True for the entries that it does not mask."""
        columns = self.batch.columns
        return {column: column.allows(columns[column.name]) for column in self.scheme.loss if column.name in columns}

    def are_shifted_in(self, column: LossColumn) -> Array:
        """The examples in which it speaks of the next token."""
        return self.are_shifted if column.is_ahead is None else np.full(len(self.spans[0]), column.is_ahead)

    def _in_step(self, column: LossColumn) -> Array:
        """What it allows, moved to the entries that the leading column has for the same tokens."""
        if column.is_ahead is None:
            return self.allowed[column]
        allowed = self.allowed[column].copy()
        starts, stops = (edges[self.are_shifted != column.is_ahead] for edges in self.spans)
        earlier = positions_of(starts, stops - starts - 1)
        if column.is_ahead:
            allowed[earlier + 1], allowed[starts] = allowed[earlier], False
        else:  # it has no entry for the token after the last
            allowed[earlier], allowed[stops - 1] = allowed[earlier + 1], True
        return allowed

    @cached_property
    def counted(self) -> Array:
        """True for the entries that count in the loss, as they are stored."""
        if self.allowed:
            return np.asarray(reduce(np.logical_and, map(self._in_step, self.allowed)))
        return self._after_sentinels() if self.scheme.sentinel is not None else np.ones(len(self.batch.ids), bool)

    @cached_property
    def _against_the_ids(self) -> tuple[Array, Array]:
        """The examples whose labels are the next ids, and those whose labels are neither those nor the ids."""
        (starts, stops), ids, labels = self.spans, self.batch.ids, self.labels
        none = np.zeros(len(starts), bool)
        if labels is None or not (unlike := (is_set := self.allowed[self.scheme.loss[0]]) & (labels != ids)).any():
            return none | (labels is None and self.scheme.is_shifted), none
        # LLaMA-Factory can teach the end mark on the first token of the next turn.
        unlike[:-1] &= ~(are_among(labels[:-1], self.scheme.end_marks) & ~is_set[1:])
        differ = Runs.of(unlike).within(starts, stops) > 0
        not_next = Runs.of(is_set[:-1] & (labels[:-1] != ids[1:])).within(starts, stops - 1) > 0
        is_told = Runs.of(is_set).within(starts, stops - 1) > 0  # the last label has no next id
        shifted = differ & ~not_next & is_told
        shifted |= ~not_next & (2 * shifted.sum() > differ.sum())
        return shifted, differ & ~shifted

    @property
    def are_shifted(self) -> Array:
        return self._against_the_ids[0]

    @property
    def have_other_labels(self) -> Array:
        return self._against_the_ids[1]

    @cached_property
    def trained(self) -> Array:
        """True for the tokens that the labels are meant to teach, so with any shift undone."""
        if not self.are_shifted.any():
            return self.counted
        starts, stops = (edges[self.are_shifted] for edges in self.spans)
        found, places = self.counted.copy(), positions_of(starts + 1, stops - starts - 1)
        found[places], found[starts] = self.counted[places - 1], False
        return found

    @cached_property
    def trained_runs(self) -> Runs:
        return Runs.of(self.trained)

    @cached_property
    def beyond(self) -> Array:
        """For each example, the label of the token that would come after it: shifted labels have one."""
        last = self.spans[1] - 1
        labels = np.full(len(last), IGNORED_LABEL) if self.labels is None else self.labels[last].astype(np.int64)
        return np.where(self.are_shifted & self.counted[last], labels, IGNORED_LABEL)

    @cached_property
    def train_nothing(self) -> Array:
        """No example's first token is ever predicted."""
        starts, stops = self.spans
        return np.asarray((self.trained_runs.within(starts + 1, stops) == 0) & (self.beyond < 0))

    @cached_property
    def pieces(self) -> tuple[Array, Array, Array]:
        """The runs of trained tokens, cut at the edges of the examples: starts, stops, and whose they are."""
        runs, (starts, stops) = self.trained_runs, self.spans
        first, last = np.searchsorted(runs.stops, starts, side="right"), np.searchsorted(runs.starts, stops)
        owners, which = np.repeat(np.arange(len(starts)), last - first), positions_of(first, last - first)
        return np.maximum(runs.starts[which], starts[owners]), np.minimum(runs.stops[which], stops[owners]), owners

    @cached_property
    def train_a_mark(self) -> Array:
        """The examples in which an end mark is trained."""
        marks, (starts, stops), (low, high, owners) = self.scheme.end_marks, self.spans, self.pieces
        found = are_among(self.beyond, marks)
        found[owners[self.follow_a_mark(high, np.maximum(low, starts[owners] + 1))]] = True
        if not np.all(found | self.train_nothing):
            targets = self.batch.ids if self.labels is None else self.labels
            trained_marks = Runs.of(
                (self.counted if self.labels is not None else self.trained) & are_among(targets, marks)
            )
            found |= trained_marks.within(starts + 1, stops) > 0
        return found

    @cached_property
    def train_only_marks(self) -> Array:
        """The examples that train something, and that is only end marks and what a template puts after them."""
        low, high, owners = self.pieces
        found = ~self.train_nothing
        found[owners[(high - low > AFTER_MARK) | ~are_among(self.batch.ids[low], self.scheme.end_marks)]] = False
        return np.asarray(found)

    @cached_property
    def masked_marks(self) -> tuple[Array, Array]:
        """The end marks that come right after trained text and are not trained, and whose they are."""
        ids, (low, high, owners) = self.batch.ids, self.pieces
        row_ends = self.row_offsets[self.rows_of(low) + 1]
        is_last = self.spans[1][owners] == self.contents[1][self.rows_of(low)]
        limits = np.where(is_last, row_ends, self.spans[1][owners])
        after = high[:, None] + np.arange(AFTER_MARK)
        is_mark = are_among(ids.take(after, mode="clip"), self.scheme.end_marks) & (after < limits[:, None])
        chosen = is_mark.any(axis=1) & ~self.follow_a_mark(high, np.maximum(low, self.spans[0][owners] + 1))
        # The newline after a masked mark is followed by padding, which may have the mark's id.
        chosen &= ~((high - low <= AFTER_MARK) & (high == self.spans[1][owners]) & self.follow_a_mark(low, low - 1))
        return (high + is_mark.argmax(axis=1))[chosen], owners[chosen]
