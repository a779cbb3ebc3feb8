"""From a text to the iterations that train on it."""

from collections.abc import Iterator

import numpy as np

from shardlens.analysis import placements, search
from shardlens.dataset.members import Member, with_progress
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.shards.ragged import Array, positions_of
from shardlens.shards.shard import Shard
from shardlens.tokenizers import Tokenizer
from shardlens.training.batches import document_of
from shardlens.training.order import MOST_OCCURRENCES, Order, too_common
from shardlens.training.results import Occurrence
from shardlens.wording import count


def _matches(member: Member, pattern: placements.Pattern, pool: Pool, progress: Progress) -> Array:
    found = [np.zeros((0, 2), np.int64)]

    def keep(matches: Array) -> None:
        found.append(matches)
        if sum(map(len, found)) > MOST_OCCURRENCES:
            raise too_common()

    search.find(member, (None, None), pattern, pool, progress, keep)
    return np.concatenate(found)


def _stretches(shard: Shard, matches: Array) -> tuple[Array, Array]:
    """Rows of a sequence, an offset and a length; and for each, whether it is all of its match."""
    rows, wholes = [np.zeros((0, 3), np.int64)], [np.zeros(0, bool)]
    for first, offsets in shard.boundaries.chunks() if len(matches) else ():
        starts, stops = matches[(matches[:, 1] > offsets[0]) & (matches[:, 0] < offsets[-1])].T
        low = np.maximum(np.searchsorted(offsets, starts, side="right") - 1, 0)
        counts = np.minimum(np.searchsorted(offsets, stops), len(offsets) - 1) - low
        places, starts, stops = positions_of(low, counts), np.repeat(starts, counts), np.repeat(stops, counts)
        begin, end = np.maximum(starts, offsets[places]), np.minimum(stops, offsets[places + 1])
        rows.append(np.column_stack([places + first, begin - offsets[places], end - begin])[end > begin])
        wholes.append((end - begin == stops - starts)[end > begin])
    order = np.argsort((found := np.concatenate(rows))[:, 0], kind="stable")
    return found[order], np.concatenate(wholes)[order]


def _occurrences(order: Order, sighted: Array) -> Iterator[Occurrence]:
    """`sighted` has rows of a source, its sample, a sequence, an offset, and whether the text is whole there."""
    schedule, (positions, rows) = order.plan.launch.schedule, order.readings(sighted[:, 0], sighted[:, 1])
    columns = (schedule.iterations_at(positions), positions, sighted[rows])
    for iteration, position, (number, _, sequence, offset, whole) in zip(*(it.tolist() for it in columns), strict=True):
        place, document = position - schedule.positions(iteration).start, document_of(order.shards[number], sequence)
        yield Occurrence(iteration, place, order.draws[number].source.path, document, sequence, offset, bool(whole))


def find(
    order: Order, text: str, tokenizer: Tokenizer, pool: Pool, progress: Progress = no_progress
) -> tuple[list[Occurrence], list[str]]:
    """In the order of the run, with a note on where the text lies unread."""
    pattern = placements.of_text(text, tokenizer, placements.sample_of(order.shards[0]))
    sighted, held_out, trained = np.zeros((0, 5), np.int64), 0, set[tuple[str, int, int]]()
    members = [Member(draw.source.opened, tokenizer.spec) for draw in order.draws]
    for number, (draw, (member, advance)) in enumerate(zip(order.draws, with_progress(members, progress), strict=True)):
        stretches, wholes = _stretches(member.shard, _matches(member, pattern, pool, advance))
        is_trained = stretches[:, 0] < draw.sequences.stop
        stretches, wholes, held_out = stretches[is_trained], wholes[is_trained], held_out + int(np.sum(~is_trained))
        if len(stretches):
            samples, which, is_whole = order.sightings(number, stretches)
            rows = (np.full(len(samples), number), samples, stretches[which, :2], is_whole & wholes[which])
            trained |= {(draw.source.path, sequence, offset) for sequence, offset, _ in stretches.tolist()}
            if len(sighted := np.vstack([sighted, np.column_stack(rows)])) > MOST_OCCURRENCES:
                raise too_common()
    order.shelf.make_room()
    found = list(_occurrences(order, sighted))
    unread = len(trained - {(it.source, it.sequence, it.offset) for it in found})
    places = {"in the validation or test split": held_out, "in training data that the run does not reach": unread}
    notes = [f"The text lies at {count(number, 'place')} {where}." for where, number in places.items() if number]
    return sorted(found, key=lambda it: (it.iteration, it.sample)), notes
