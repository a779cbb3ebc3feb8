"""A table of offsets, such as the cumulative lengths that a home-made writer saves beside its ids."""

import numpy as np

from shardlens.formats.format import File, Format
from shardlens.formats.recognition import width
from shardlens.formats.recognition.kinds import layout, unproven
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard

KIND = unproven("a table of offsets, such as cumulative lengths (its values never decrease)")
_PAIR = layout(
    "half of a pair whose .idx is a bare table of offsets", "To check the .bin as bare ids, rename the .idx."
)
_FEWEST_LEAPS = 12  # so many ids don't rise in a row by chance; a count leaps only to its marks
_MOSTLY_RISES = 0.75  # a share of the changes; the halves of wider values rise and fall in turn


def _steps(content: Array, size: int) -> Array:
    return np.diff(content.view(f"<u{size}").astype(np.int64))


def are_offsets(content: Array) -> bool:
    """Of a sample that starts where its file does. Ids that count up by one are a shard for tests."""
    # A count of narrow ids also rises, and in leaps, when it is read two at a time. So the narrowest reading decides.
    for size in (2, 4, 8):
        steps = _steps(content, size)
        if np.sum(steps > 0) > _MOSTLY_RISES * np.count_nonzero(steps):
            unbroken = steps[: width.READ_BYTES // size - 1]  # even a count leaps between the ranges of a sample
            return bool(size > 2 and steps.min() >= 0 and np.sum(unbroken > 1) >= _FEWEST_LEAPS)
    return False


def _is_index(file: File) -> bool:
    return file.has_extension(".idx") and are_offsets(width.sample_of(file.source, 0, file.source.size))


def _refuse(file: File) -> Shard:
    raise _PAIR.refusal(file.source.name)


FORMAT = Format(_refuse, claims=_is_index)  # it would pass for a pair's damaged index
