"""Where an attention mask, positions or listed lengths disagree with their rows, or with each other."""

import numpy as np

from shardlens.dataset.padding import SHORTEST_RUN
from shardlens.dataset.tuning.examples import Examples
from shardlens.formats.tables import lists
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, are_among, commonest, positions_of

_NOTHING = np.zeros(0, np.int64)
_USUAL = 0.5  # of the rows


def hidden_text(examples: Examples) -> Array:
    """The tokens that the attention mask hides, and that are neither padding nor marks."""
    if not (hidden := examples.hidden):
        return _NOTHING
    ids, scheme = examples.batch.ids, examples.scheme
    last = ids[hidden.stops[hidden.stops - hidden.starts >= SHORTEST_RUN, None] - np.arange(1, SHORTEST_RUN + 1)]
    in_runs = np.unique(last[np.all(last == last[:, :1], axis=1), 0]).tolist()  # sources may each have their own pad
    pads = {*in_runs, *scheme.usual_pads, *([scheme.padding.id] if scheme.padding else [])}
    is_hidden = examples.batch.columns[str(scheme.attention)] == 0
    places = np.flatnonzero(is_hidden & ~are_among(ids, (*pads, *scheme.end_marks)))
    is_one_more_pad = len(np.unique(ids[places])) == 1 and examples.is_padding[places].all()
    return _NOTHING if is_one_more_pad else places


def hidden_lookalikes(examples: Examples) -> Array:
    """Tokens amid the text that are hidden for having the pad's id. Padding between examples comes in longer runs."""
    if not (hidden := examples.hidden):
        return _NOTHING
    rows, (starts, stops) = examples.rows_of(hidden.starts), examples.contents
    is_inner = (hidden.starts > starts[rows]) & (hidden.stops < stops[rows])
    low, lengths = hidden.starts[is_inner], (hidden.stops - hidden.starts)[is_inner]
    if np.any(lengths >= SHORTEST_RUN):
        return _NOTHING
    is_amid_text = ~examples.follow_a_mark(low, low - 1)
    return positions_of(low[is_amid_text], lengths[is_amid_text])


def negative_entries(examples: Examples) -> Array:
    """Of the loss masks, which should hold flags or weights. A null is read as one."""
    masks = (examples.batch.columns[column.name] for column in examples.allowed if not column.holds_ids)
    return np.concatenate([_NOTHING, *(np.flatnonzero(mask < 0) for mask in masks if mask.min(initial=0) < 0)])


def uneven_rows(examples: Examples, name: str) -> Array:
    """True where a field that should go token for token has another length than the row."""
    fields, lengths = examples.batch.fields, np.diff(examples.row_offsets)
    return np.asarray(lengths != (lengths if fields is None else lists.in_table(fields, name).lengths))


def contradictions(examples: Examples) -> Array:
    """The places at which one record starts an example and another does not, outside the rows with wrong sums."""
    first, *others = [*examples.cuts.values()] or [_NOTHING]
    places = np.unique(np.concatenate([_NOTHING, *(np.setxor1d(first, other) for other in others)]))
    return np.asarray(places[~examples.wrong_sums[examples.rows_of(places)]])


@frozen
class Seams:
    """The ids that rows start and end with, and that should therefore meet where two examples do."""

    opener: int | None = None
    closer: int | None = None

    @staticmethod
    def of(sample: list[Examples]) -> "Seams":
        firsts, lasts = [_NOTHING], [_NOTHING]
        for examples in sample:
            starts, stops = (edges[examples.contents[1] > examples.contents[0]] for edges in examples.contents)
            firsts.append(examples.batch.ids[starts])
            lasts.append(np.where(examples.follow_a_mark(stops, starts), examples.batch.ids[stops - 1], -1))
        opener, closer = (
            token if share > _USUAL else -1 for token, share in map(commonest, map(np.concatenate, (firsts, lasts)))
        )
        return Seams(opener, closer) if closer >= 0 else Seams()

    def are_missed(self, ids: Array, stops: Array, starts: Array) -> Array:
        """Where one example stops and another starts."""
        if self.closer is None:
            return np.zeros(len(starts), bool)
        return np.asarray(
            (ids.take(stops - 1, mode="clip") != self.closer) & (ids.take(starts, mode="clip") != self.opener)
        )

    def stray_cuts(self, examples: Examples) -> Array:
        """The starts of examples that lie in mid-text, but for those after one that was cut to the maximum length."""
        starts, stops = examples.spans
        lengths = stops - starts
        is_cut = (lengths == lengths.max(initial=0)) & (np.sum(lengths == lengths.max(initial=0)) > 1)
        cuts = stops[np.isin(stops, examples.inner_starts) & ~is_cut]
        return np.asarray(cuts[self.are_missed(examples.batch.ids, cuts, cuts)])
