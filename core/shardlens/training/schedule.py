"""Which positions in a run's order each iteration takes. Iterations count from 1, as the trainers' logs do."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shardlens.dataset.passes import Span
from shardlens.shards.ragged import Array


class Phase(NamedTuple):
    iteration: int  # its first
    position: int  # the samples before it
    batch: int


@dataclass(frozen=True)
class Schedule:
    phases: tuple[Phase, ...]
    iterations: int = 0

    @staticmethod
    def constant(batch: int, iterations: int) -> "Schedule":
        return Schedule((Phase(1, 0, batch),), iterations)

    @staticmethod
    def stepped(steps: Iterable[tuple[int, int]]) -> "Schedule":
        """Each step is a count of samples, and the batch of the iterations that start at or after it."""
        (_, first), *later = steps
        phases = [Phase(1, 0, first)]
        for threshold, batch in later:
            last = phases[-1]
            taken = max(0, -((last.position - threshold) // last.batch))
            phases[len(phases) - (not taken) :] = [
                Phase(last.iteration + taken, last.position + taken * last.batch, batch)
            ]
        return Schedule(tuple(phases))

    def until(self, iterations: int) -> "Schedule":
        return replace(self, iterations=iterations)

    def positions(self, iteration: int) -> Span:
        phase = max(phase for phase in self.phases if phase.iteration <= iteration)
        start = phase.position + (iteration - phase.iteration) * phase.batch
        return Span(start, start + phase.batch)

    def iterations_at(self, positions: Array) -> Array:
        iterations, starts, batches = np.array(self.phases, np.int64).T
        phase = np.searchsorted(starts, positions, side="right") - 1
        return np.asarray(iterations[phase] + (positions - starts[phase]) // batches[phase])

    def iteration_at(self, position: int) -> int:
        return int(self.iterations_at(np.array(position)))

    @property
    def samples(self) -> int:
        return self.positions(self.iterations + 1).start

    @property
    def last_batch(self) -> int:
        return self.positions(max(self.iterations, 1)).size
