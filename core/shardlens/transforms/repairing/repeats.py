"""Find the sequences that an earlier one equals, for `repair --drop-duplicates`."""

from collections.abc import Sequence

import numpy as np
import xxhash

from shardlens.checks.faults import duplicates
from shardlens.checks.scanning.unit_hashes import openings
from shardlens.dataset import parts
from shardlens.dataset.streams import Stream
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array

_PART_TOKENS = 1 << 21


@frozen
class Repeats:
    starts: Array
    tokens: int
    has_template: bool = False


NONE = Repeats(np.zeros(0, np.int64), 0)


def find(segments: Sequence[parts.Segment], are_fragments: bool) -> Repeats:
    """By a 128-bit hash. Of fragments, such as the turns of conversations, those of a template stay."""
    found, hashes = [np.zeros((0, 3), np.int64)], bytearray()
    for part in (part for segment in segments for part in segment.parts(_PART_TOKENS)):
        start, batch = part.located()
        if len(batch.ids):
            following = openings(batch.ids, batch.ends, part.conventions.bos)
            found.append(np.column_stack([batch.offsets[:-1] + start, batch.rows.lengths, following]))
            hashes += b"".join(xxhash.xxh3_128_digest(row.data) for row in batch.rows)
    starts, lengths, following = np.concatenate(found).T
    units = duplicates.Units.of(
        starts, lengths, np.frombuffer(hashes, "V16"), following if isinstance(segments[-1], Stream) else None
    )
    repeated = units.are_faults(are_fragments)
    return Repeats(starts[repeated], int(lengths[repeated].sum()), are_fragments and bool(units.are_template.any()))
