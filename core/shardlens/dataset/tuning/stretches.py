"""Some tokens as a reader needs them: turn by turn, and within a turn by what is trained."""

from dataclasses import dataclass

import numpy as np

from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.observation import Tuning
from shardlens.dataset.tuning.rows import Rows
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard

TRAINED, MASKED, PADDING, TRAINED_PADDING, TEXT = "trained", "masked", "padding", "trained padding", "text"
_BY_STATE = (MASKED, TRAINED, PADDING, TRAINED_PADDING)
KINDS = (TRAINED, MASKED, PADDING, TRAINED_PADDING)


@dataclass(frozen=True)
class Stretch:
    start: int
    stop: int
    kind: str  # one of the above; "text" where nothing says what is trained
    role: str | None  # of its turn, in a conversation
    opens: bool  # a turn or an example

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def is_padding(self) -> bool:
        return self.kind in (PADDING, TRAINED_PADDING)


def _roles(examples: Examples, tuning: Tuning) -> dict[int, str | None]:
    """By the positions where a turn, an example or padding starts."""
    starts, stops = (edges.tolist() for edges in examples.spans)
    found: dict[int, str | None] = dict.fromkeys([0, *starts, *stops])
    for start, stop in zip(starts, stops, strict=True):
        turns = tuning.chat.turns(examples.batch.ids[start:stop]) if tuning.chat else []
        found |= {start + turn.start: turn.role for turn in turns}
    return dict(sorted(found.items()))


def find(shard: Shard, tuning: Tuning, start: int, stop: int) -> tuple[Stretch, ...]:
    """Counted from `start`. There are none where the shard says nothing of them."""
    scheme = tuning.scheme
    if not scheme or not (rows := Rows.around(shard, start, stop)).size:
        return ()
    examples = Examples(rows.read(scheme), scheme)
    if len(examples.batch.columns) < len(scheme.columns):
        return ()
    # Labels that were shifted by mistake are shown as a trainer takes them.
    is_trained = (examples.trained if scheme.is_shifted else examples.counted) & scheme.has_loss
    states: Array = is_trained + 2 * examples.is_padding
    roles, low, high = _roles(examples, tuning), start - rows.start, min(stop - rows.start, rows.size)
    openings, names = np.array(list(roles)), list(roles.values())
    edges = np.unique(np.clip([low, high, *openings, *(np.flatnonzero(np.diff(states)) + 1)], low, high))
    kinds = _BY_STATE if scheme.has_loss else (TEXT, *_BY_STATE[1:])
    which = np.searchsorted(openings, edges[:-1], side="right") - 1
    return tuple(
        Stretch(first - low, last - low, kinds[states[first]], names[turn], first in roles or first == low)
        for first, last, turn in zip(edges.tolist(), edges[1:].tolist(), which.tolist(), strict=False)
    )
