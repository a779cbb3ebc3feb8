"""The order of a run: from an iteration to the stretches that it reads, and from a stretch to its iterations."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shardlens.dataset.passes import Progress, Span, spans
from shardlens.errors import ShardlensError
from shardlens.phrases import joined, phrase
from shardlens.shards.ragged import Array, positions_of
from shardlens.shards.shard import Shard
from shardlens.storage.local import held_open
from shardlens.training import diagnoses, indexes
from shardlens.training.blend import Picker, StoredBlend
from shardlens.training.launch import TRAIN, Draw
from shardlens.training.plan import Plan
from shardlens.training.results import Piece
from shardlens.training.shelf import Shelf

MOST_OCCURRENCES = 200_000  # of a text, over all epochs
_BUILT_AHEAD = 1 << 29  # entries, about a minute's work: up to here, one query readies the sources of all later ones
_CHUNK = 1 << 22  # entries


class Drawn(NamedTuple):
    number: int  # of the source
    pieces: list[Piece]
    ids: Array


class Sightings(NamedTuple):
    """For each of a source's samples that holds some of a stretch."""

    samples: Array
    stretches: Array  # which of those asked for
    is_whole: Array


def too_common() -> ShardlensError:
    return ShardlensError(
        f"The run reads this text more than {MOST_OCCURRENCES:,} times, which is the limit.", "Give a longer passage."
    )


@dataclass(frozen=True)
class Order:
    plan: Plan
    shelf: Shelf

    @staticmethod
    def of(plan: Plan) -> "Order":
        """Refuses unless the order is known."""
        for found in plan.launch.unmodelled:
            message = f"The order of this run is not known: {found.option} {found.why}."
            raise ShardlensError(message, found.fix or phrase("Its data can still be checked with {$preflight}."))
        for draw in plan.draws[TRAIN]:
            if shard := draw.source.shard:
                draw.source.require_sound(shard)
            if not shard or not draw.samples:
                fault = next(
                    iter(diagnoses.diagnose_prefixes(plan) if not shard else diagnoses.diagnose_splits(plan)), None
                )
                message = fault.message if fault else f"{draw.source.path} has no sample to train on."
                raise ShardlensError(message, joined([fault.fix if fault else "", phrase("See {$preflight}.")], " "))
        return Order(plan, Shelf(plan.launch))

    @property
    def draws(self) -> list[Draw]:
        return self.plan.draws[TRAIN]

    @cached_property
    def shards(self) -> list[Shard]:
        return [held_open(draw.source.opened) for draw in self.draws]

    @cached_property
    def _pickers(self) -> list[Picker]:
        """The blend and, where it can't be told from that, its rival."""
        with suppress(ValueError, EOFError):  # for `preflight` to report
            if cache := self.plan.launch.blend_cache(self.draws):
                return [StoredBlend.load(cache.files, self.plan.available)]
        rival = self.plan.launch.rival(self.draws)
        return [self.plan.blend, *([rival.blend] if rival else [])]

    def _agreed(self, answers: Sequence[Array]) -> Array:
        if not np.array_equal(answers[0], answers[-1]) and (rival := self.plan.launch.rival(self.draws)):
            raise ShardlensError(f"The order here depends on {rival.depends_on}.", rival.fix)
        return answers[0]

    @cached_property
    def _period(self) -> int:
        """The positions after which the order starts again."""
        plan = self.plan
        return (plan.available < plan.samples and plan.launch.restart(plan.available)) or max(plan.samples, 1)

    def positions(self, iteration: int) -> Span:
        schedule, stop = self.plan.launch.schedule, self.plan.stops_at
        if not 1 <= iteration <= schedule.iterations:
            raise ShardlensError(
                f"The run has no iteration {iteration:,}.",
                f"Give one from 1 to {schedule.iterations:,}, as in its log.",
            )
        if stop and iteration >= stop:
            raise ShardlensError(f"The samples run out at iteration {stop:,}.", phrase("See {$preflight}."))
        return schedule.positions(iteration)

    def picks(self, positions: Span) -> Array:
        """Rows of a source's number, and which of its samples."""
        laps = range(positions.start // self._period * self._period, positions.stop, self._period)
        parts = [Span(max(positions.start - lap, 0), min(positions.stop - lap, self._period)) for lap in laps]
        found = self._agreed([np.vstack([np.column_stack(it.picks(part)) for part in parts]) for it in self._pickers])
        if found.dtype.kind != "i" or found.min() < 0 or found[:, 0].max() >= len(self.draws):
            raise ShardlensError("The trainer's cached blend names sources that the run lacks.", "Delete that cache.")
        return found

    def prepare(self, needed: Iterable[int], progress: Progress) -> None:
        unready = [draw for draw in self.draws if not self.shelf.is_ready(draw)]
        ahead = unready if sum(map(indexes.entries_of, unready)) <= _BUILT_AHEAD else []
        draws = dict.fromkeys([*(self.draws[number] for number in needed), *ahead])
        done, total = 0, sum(map(indexes.entries_of, draws))
        for draw in draws:
            progress(done, total)
            self.shelf.indexes_of(draw)
            done += indexes.entries_of(draw)
        if unready:
            self.shelf.make_room()

    def read(self, number: int, sample: int) -> Drawn:
        draw, shard = self.draws[number], self.shards[number]
        found = self.shelf.indexes_of(draw)
        # Asked for one too many, NeoX's dataset counts on from its start.
        row = int(found.shuffle[sample if sample < draw.samples else sample % max(draw.samples - 1, 1)])
        (first, offset), (last, _) = found.table[row : row + 2].tolist()
        pieces, parts, wanted = [], [], draw.seq_length + 1
        for sequence in found.order[first : last + 1].tolist():
            start, stop = shard.boundaries.span(sequence)
            if tokens := min(stop - start - offset, wanted):
                pieces.append(Piece(sequence, offset, tokens))
                parts.append(shard.ids(start + offset, start + offset + tokens))
            offset, wanted = 0, wanted - tokens
        if len(ids := np.concatenate(parts)) <= draw.seq_length:
            raise ShardlensError(f"{shard.data_name} ends before sequence {pieces[-1].sequence:,} does.", shard.see_why)
        return Drawn(number, pieces, ids)

    def _in_stream(self, draw: Draw, sequences: Array) -> Iterator[tuple[Array, Array]]:
        """Each time that one of some ascending sequences comes: which, and where it starts in the stream."""
        order, is_wanted = self.shelf.indexes_of(draw).order, np.zeros(draw.sequences.stop, bool)
        is_wanted[sequences] = True
        for first, starts, _ in indexes.stream_of(draw, order):
            chunk = order[first : first + len(starts)]
            places = np.flatnonzero(is_wanted[chunk])
            begin, end = np.searchsorted(sequences, [chunk[places], chunk[places] + 1])
            yield positions_of(begin, end - begin), np.repeat(starts[places], end - begin)

    def _turns(self, draw: Draw, rows: Array) -> Array:
        """When each of some rows of the table is used."""
        shuffle, is_wanted = self.shelf.indexes_of(draw).shuffle, np.zeros(draw.samples, bool)
        is_wanted[rows] = True
        found = (np.flatnonzero(is_wanted[shuffle[low:high]]) + low for low, high in spans(len(shuffle), _CHUNK))
        turns = np.concatenate(list(found))
        turns = turns[np.argsort(shuffle[turns])]
        return np.asarray(turns[np.searchsorted(shuffle[turns], rows)])

    def sightings(self, number: int, stretches: Array) -> Sightings:
        """`stretches` are rows of a sequence of the training split, an offset and a length, by ascending sequence."""
        draw, length = self.draws[number], self.plan.launch.seq_length
        if len(stretches) * (draw.epochs - 1) > MOST_OCCURRENCES:
            raise too_common()
        which, starts = map(np.concatenate, zip(*self._in_stream(draw, stretches[:, 0]), strict=True))
        starts = starts + stretches[which, 1]
        lasts = starts + stretches[which, 2] - 1
        first_rows = np.maximum(starts - 1, 0) // length  # a sample's last id is the next one's first
        counts = np.maximum(np.minimum(lasts // length + 1, draw.samples) - first_rows, 0)
        rows = positions_of(first_rows, counts)
        which, starts, lasts = (np.repeat(values, counts) for values in (which, starts, lasts))
        is_whole = (rows * length <= starts) & (lasts <= (rows + 1) * length)
        return Sightings(self._turns(draw, rows), which, is_whole)

    def readings(self, sources: Array, samples: Array) -> tuple[Array, Array]:
        """Each time that the run reads one of some samples: its position, and which of them it is."""
        positions = self._agreed([it.positions_of(sources, samples, self._period) for it in self._pickers])
        laps = np.arange(0, self.plan.samples, self._period)[:, None] + positions
        is_read = (positions >= 0) & (laps < self.plan.samples)
        return laps[is_read], np.nonzero(is_read)[1]
