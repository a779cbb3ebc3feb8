"""Runs of tokens of which something holds."""

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, offsets_of, true_runs


@frozen
class Runs:
    """Where something holds, in a form that counts any range without a pass over its tokens."""

    starts: Array
    stops: Array

    @staticmethod
    def of(flags: Array) -> "Runs":
        return Runs(*true_runs(flags).T)

    def _before(self, places: Array) -> Array:
        begun = np.searchsorted(self.starts, places)
        return np.asarray(
            offsets_of(self.stops - self.starts)[begun] - np.maximum(self.stop_before(places) - places, 0)
        )

    def within(self, starts: Array, stops: Array) -> Array:
        return np.asarray(self._before(stops) - self._before(starts))

    def stop_before(self, places: Array) -> Array:
        """Of the last run that starts before each place; 0 where there is none."""
        return np.asarray(np.append(0, self.stops)[np.searchsorted(self.starts, places)])

    def start_after(self, places: Array) -> Array:
        """Of the first run that stops after each place; past everything where there is none."""
        beyond = np.iinfo(np.int64).max
        return np.asarray(np.append(self.starts, beyond)[np.searchsorted(self.stops, places, side="right")])

    def trimmed_off(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        """Some ranges without the runs at their two ends."""
        stops = np.clip(self.start_after(stops - 1), starts, stops)
        return np.clip(self.stop_before(starts + 1), starts, stops), stops
