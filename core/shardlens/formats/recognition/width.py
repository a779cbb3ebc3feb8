"""How wide are the ids in these bytes?"""

from dataclasses import replace

import numpy as np

from shardlens.shards.columns import IGNORED_LABEL, LOWEST_PLACEHOLDER
from shardlens.shards.ragged import Array, occurrences
from shardlens.shards.shard import LARGEST_VOCABULARY, Dtype, Shard, sentinel_of
from shardlens.storage import Source

_INT32_SENTINEL = sentinel_of(np.dtype("<i4"))
_MARKERS = (-1, IGNORED_LABEL, _INT32_SENTINEL)
_READS, READ_BYTES = 16, 4096  # spread widely, so that one damaged range is outvoted
_BLOCKS, _SMALLEST_BLOCK = 8, 512  # each block of the sample may be swapped or shifted in its own way
MOSTLY_IDS = 0.9  # a share; narrow ids read as wide ones come nowhere near it
_USED_HALF, _SHARED_VALUES = 0.6, 0.6  # shares: the top half of a wide id is zero, or one of a few other values
_SMALL_ENOUGH = "of the values are small enough to be ids"


def sample_of(source: Source, start: int, span: int) -> Array:
    """A few ranges of some bytes, each starting a multiple of 8 bytes in."""
    reads = min(source.seeks or _READS, _READS)
    if span <= reads * READ_BYTES:
        return source.read(start, span // 8 * 8)
    offsets = np.linspace(0, span - READ_BYTES, reads).astype(np.int64) // 8 * 8
    return np.concatenate([source.read(start + int(offset), READ_BYTES) for offset in offsets])


def sample_bytes(shard: Shard) -> Array:
    """From between the header and the fill."""
    return sample_of(shard.data, shard.header_bytes, shard.data.size - shard.header_bytes - shard.fill * shard.width)


def share_like_ids(content: Array, width: int, shift: int = 0, order: str = "<") -> float:
    """The share of the non-zero values that could be ids, when read so."""
    usable = content[shift : shift + (len(content) - shift) // width * width]
    values = usable.view(f"{order}i{width}")
    values = values.astype(np.int64)
    like_ids = np.count_nonzero((values > 0) & (values < LARGEST_VOCABULARY))
    markers = sum(occurrences(values, marker) for marker in _MARKERS)
    return int(like_ids + markers) / max(int(np.count_nonzero(values)), 1)


def _halves_are_alike(block: Array, width: int) -> bool:
    """Small narrow ids, and padding, also read as small wide numbers. But both halves then have the same values."""
    low, high = (half[half != 0] for half in block.view(f"<u{width // 2}").reshape(-1, 2).T)
    are_used = min(len(low), len(high)) > _USED_HALF * max(len(low), len(high))
    return are_used and bool(min(np.isin(low, high).mean(), np.isin(high, low).mean()) > _SHARED_VALUES)


def _has_room_for_ids(block: Array, width: int) -> bool:
    """A quick look that most narrow ids fail. All but three bytes of a wide id are zero, or those of a marker."""
    blank = np.count_nonzero(block == 0) + np.count_nonzero(block == 255)
    return bool(blank >= MOSTLY_IDS * (width - 3) * (len(block) // width - 1))


def infer_width(content: Array) -> tuple[int, str]:
    """The width, 2 at least, and the evidence for it. Swapped or shifted ranges don't mislead it."""
    parts = np.array_split(content.reshape(-1, 8), min(_BLOCKS, len(content) // _SMALLEST_BLOCK + 1))
    blocks = [part.ravel() for part in parts if part.any()]
    for width in (8, 4):
        if 2 * sum(not _has_room_for_ids(block, width) for block in blocks) > len(blocks):
            continue
        readings = [(shift, order) for shift in range(width) for order in "<>"]
        shares = [
            max(share_like_ids(block, width, *reading) for reading in readings) * (not _halves_are_alike(block, width))
            for block in blocks
        ]
        if shares and np.median(shares) > MOSTLY_IDS:
            return width, f"read {width} bytes at a time, {np.median(shares):.0%} {_SMALL_ENOUGH}"
    if (share := share_like_ids(content, 4)) > MOSTLY_IDS:
        return 2, "read 4 bytes at a time, the two halves of each value are alike, as two small ids are"
    return 2, f"read 4 bytes at a time, only {share:.0%} {_SMALL_ENOUGH}"


def _have_signed_markers(values: Array) -> bool:
    return bool(np.any(((values >= LOWEST_PLACEHOLDER) & (values < -1)) | (values == _INT32_SENTINEL)))


def dtype_of_width(width: int, content: Array | None = None) -> Dtype:
    signed = content is None or width != 4 or _have_signed_markers(content.view("<i4"))
    return np.dtype({1: "u1", 2: "<u2", 4: "<i4" if signed else "<u4", 8: "<i8"}[width])


def inferred(shard: Shard, dtype: Dtype | None = None) -> Shard:
    """With the given dtype or, for lack of one, that which the bytes suggest."""
    if dtype is not None:
        return shard.with_ids(dtype=dtype)
    content = sample_bytes(shard)
    found, evidence = infer_width(content)
    return replace(shard, width_evidence=evidence).with_ids(dtype=dtype_of_width(found, content))
