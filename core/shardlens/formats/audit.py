"""Read a whole index once: is it sound, which half of it can be trusted, and are its rows equal?"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from shardlens import storage, wording
from shardlens.findings import Finding, Range, finding
from shardlens.formats import pairs
from shardlens.formats.recognition import width
from shardlens.shards.boundaries import CHUNK, Boundaries, Lengths, Pointers, Rows, Spliced
from shardlens.shards.columns import Column
from shardlens.shards.ragged import Array
from shardlens.shards.shard import ROUND_LENGTH, Shard

_SHORTEST_ROW = 8  # shorter sequences are equally long by chance
_LONGEST_SHARD = 1 << 56  # tokens; no file system holds more
_DECODED_ROWS = 2000  # enough to tell equal rows, at a glance


def _index_file(shard: Shard) -> storage.Source:
    return next((file for file in shard.files if file != shard.data), shard.data)


def _is_sound(index: Pointers) -> bool:
    """The usual case, settled at the speed of memory."""
    for start in range(0, index.count, CHUNK):
        pointers, lengths = index.pointers.read(start, start + CHUNK + 1), index.lengths.read(start, start + CHUNK)
        steps = np.multiply(lengths[: len(pointers) - 1], index.unit, dtype=np.int64)
        if (start == 0 and pointers[0]) or lengths.min() < 0 or not np.array_equal(np.diff(pointers), steps):
            return False
    return not index.count or index.end == index.offset(index.count - 1) + index.lengths.at(index.count - 1)


def _first_where(test: Callable[[Array], Array], values: storage.StoredArray) -> int:
    for start in range(0, len(values), CHUNK):
        if (passed := test(values.read(start, start + CHUNK))).any():
            return start + int(passed.argmax())
    return len(values)


def _around_hole(index: Pointers) -> Boundaries:
    """The lengths before the hole and, if they reach that far, the pointers after it. Its edges may halve an entry."""
    seam = _first_where(lambda pointers: pointers != 0, index.pointers) + 1
    early = Lengths.of(index.lengths, min(seam, index.count))
    if seam < index.count and early.offset(seam) == index.offset(seam):
        return Spliced(index.count - 1, early, index)  # nothing is left to say where the last one ends
    return Lengths.of(index.lengths, max(_first_where(lambda lengths: lengths == 0, index.lengths) - 1, 0))


def _compare_pointers(shard: Shard, index: Pointers) -> Shard:
    """Every writer derives its pointers from its lengths, so any difference is damage."""
    total, wrong, first = 0, 0, index.count
    negative, has_empty, only_wraps, only_zeros = False, False, True, True
    for start in range(0, index.count, CHUNK):
        lengths = index.lengths.read(start, start + CHUNK).astype(np.int64)
        ends = np.cumsum(lengths) + total
        expected, pointers = (ends - lengths) * index.unit, index.pointers.read(start, start + len(lengths))
        total, has_empty = int(ends[-1]), has_empty or not lengths.all()
        if not (bad := (expected != pointers) | (lengths < 0)).any():
            continue
        wrong, first = wrong + int(bad.sum()), min(first, start + int(bad.argmax()))
        negative |= bool(lengths.min() < 0)
        only_zeros &= not pointers[bad].any()
        only_wraps &= bool(np.all(((expected - pointers)[bad] % 2**32 == 0) & (expected[bad] >= 2**31)))

    lengths_fit = not negative and total * shard.width == shard.data.size
    if not lengths_fit and index.count > 1 and index.lengths.at(index.count - 1) == index.offset(1) == 0:
        left = _around_hole(index)
        return _up_to(shard, left, left.count, "has zeros for its last lengths and its first pointers")
    only_zeros &= total * shard.width > shard.data.size or not has_empty  # else the hole may have taken lengths too
    if lengths_fit or (not negative and (only_wraps or only_zeros or wrong < (index.count - first) / 2)):
        mended = replace(shard, index=Lengths.of(index.lengths, index.count), tokens=total)
    else:
        # One wrong length puts every later pointer out of step, while the pointers still fit the .bin.
        end = index.end if first < index.count - 1 else shard.stored_tokens
        mended = replace(shard, index=replace(index, end=end), tokens=end)
        first, wrong = _first_wrong_length(index, first), 1 if wrong >= index.count - first else wrong
    name = storage.file_name(shard.path)
    if only_wraps and wrong and not negative:
        message = (
            f"The pointers in {name} wrap round at 32 bits from sequence {first:,} on, so "
            f"{wording.count(wrong, 'sequence')} ({wording.percent(wrong, index.count)}) "
            "would be read from the wrong place."
        )
        defect = finding("pointer-overflow", message, "The lengths are sound.", first_sequence=first, sequences=wrong)
        stop = index.count
    else:
        what = "has a negative length" if negative else "has pointers and lengths that disagree"
        defect = pairs.inconsistent(_index_file(shard), f"{what}, first at sequence {first:,}", first_sequence=first)
        stop = min(first + wrong, index.count)
    edges = [mended.byte_at(mended.boundaries.offset(min(sequence, index.count))) for sequence in (first, stop)]
    return mended.with_defect(replace(defect, ranges=(Range((edges[0], edges[1]), (first, stop)),)))


def _first_wrong_length(index: Pointers, first_wrong: int) -> int:
    negative = first_wrong < index.count and index.lengths.at(first_wrong) < 0
    return first_wrong if negative else max(0, first_wrong - 1)


def _with_order_checked(shard: Shard, index: Boundaries) -> Shard:
    """An index that goes backwards is kept up to there."""
    for start, offsets in index.chunks():
        if start == 0 and offsets[0]:
            return _up_to(shard, index, 0)
        if (bad := (offsets[1:] < offsets[:-1]) | (offsets[1:] > _LONGEST_SHARD)).any():
            return _up_to(shard, index, max(0, start + int(bad.argmax()) - 1))
    return _measure(shard, index, (np.diff(offsets) for _, offsets in index.chunks()))


def _measure(shard: Shard, index: Boundaries, chunks: Iterable[Array]) -> Shard:
    """From the lengths: count the empty sequences, and find equal rows, of which the last may be short."""
    empty, row, unequal, last, longest = 0, 0, 0, 0, 0
    for number, lengths in enumerate(chunks):
        row, last = row if number else int(lengths[0]), int(lengths[-1])
        longest = max(longest, int(lengths.max()))
        empty += len(lengths) - int(np.count_nonzero(lengths))
        unequal += int(np.count_nonzero(lengths != row))
    equal = unequal == 0 or (unequal == 1 and last < row)
    # Two sequences say too little, unless they are alike or the length is a round one.
    enough = index.count > 2 or (index.count == 2 and index.offset(2) == 2 * row) or row % ROUND_LENGTH == 0
    row_length = row if equal and enough and row >= _SHORTEST_ROW else None
    return replace(shard, empty_sequences=empty, row_length=row_length, longest=longest)


def _up_to(shard: Shard, index: Boundaries, sound: int, fault: str = "") -> Shard:
    if not shard.has_defect("idx-inconsistent", "idx-truncated"):
        what = fault or f"goes backwards, or far past any file, after sequence {sound:,}"
        shard = shard.with_defect(pairs.inconsistent(_index_file(shard), what, first_sequence=sound))
    kept = replace(index, end=index.offset(sound)) if isinstance(index, Pointers) else index
    return replace(shard, index=replace(kept, count=sound) if sound else None, tokens=None, document_starts=None)


def _check_documents(shard: Shard) -> Finding | None:
    table, sequences = shard.document_starts, shard.declared_sequences
    if table is None:
        return None
    problem = None if len(table) and table.at(0) == 0 else "does not start at 0"
    for start in range(0, len(table) - 1, CHUNK):
        entries = table.read(start, start + CHUNK + 1)
        back = entries[1:] < entries[:-1]
        if problem is None and back.any():
            problem = f"goes backwards at document {start + int(back.argmax()):,}"
    if problem is None and len(table) > 1 and (last := table.at(len(table) - 1)) != sequences:
        problem = f"ends at sequence {last:,} of {sequences:,}"
    if problem is None:
        return None
    message = f"The document table (doc_idx) of {storage.file_name(shard.path)} {problem}."
    return finding("doc-index-invalid", message, "The sequences are sound.", entries=len(table))


def _with_unit_checked(shard: Shard) -> Shard:
    """Pointers count bytes. Where the dtype fits the file and the pointers don't, it is they that are wrong."""
    unit = shard.boundaries.id_width
    if unit in (None, shard.width) or shard.boundaries.count < 2 or unit * (shard.tokens or 0) == shard.data.size:
        return shard
    if width.infer_width(width.sample_bytes(shard))[0] != max(shard.width, 2) and not shard.is_whole:
        return shard
    counted = "tokens" if unit == 1 else f"{unit} bytes for each id"
    what = f"has pointers that count {counted}, where trainers take them for bytes of {shard.dtype.name}"
    defect = pairs.inconsistent(
        _index_file(shard), f"{what}, so all sequences but the first are misread", first_sequence=1
    )
    return shard.with_defect(replace(defect, fix="The lengths are sound.", ranges=(shard.range(0, shard.tokens or 0),)))


def _mended(shard: Shard, column: Column) -> Column:
    """A companion's own index wraps round just as the shard's does."""
    if not isinstance(column.index, Pointers) or _is_sound(column.index):
        return column
    alone = Shard(column.data.name, shard.layout, (column,), index=column.index)
    return replace(column, index=_compare_pointers(alone, column.index).index)


def audited(shard: Shard) -> Shard:
    """The shard with an index that can be relied on, and the defects of the one that it came with."""
    shard = replace(shard, columns=tuple(_mended(shard, column) for column in shard.columns))
    index = shard.index
    if isinstance(index, Rows):
        return replace(shard, row_length=index.length, longest=index.length)
    if index and shard.layout.decoded:  # its lengths cost a full decode and can't be wrong, so look at the first
        first = _with_order_checked(shard, replace(index, count=min(index.count, _DECODED_ROWS)))
        whole_rows = first.row_length and -(-(shard.tokens or 0) // first.row_length) == index.count
        return replace(first, row_length=first.row_length if whole_rows else None)
    if isinstance(index, Pointers) and _is_sound(index):
        shard = _measure(
            shard, index, (index.lengths.read(start, start + CHUNK) for start in range(0, index.count, CHUNK))
        )
    else:
        shard = _compare_pointers(shard, index) if isinstance(index, Pointers) else shard
        shard = _with_order_checked(shard, shard.index) if shard.index else shard
    shard = _with_unit_checked(shard)
    if defect := _check_documents(shard):
        shard = replace(shard, document_starts=None).with_defect(defect)
    if shard.index is None and shard.width_evidence == "":
        return width.inferred(shard)
    return shard
