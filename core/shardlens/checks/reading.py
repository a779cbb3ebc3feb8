"""Probe: are the ids stored at the declared width and in the usual byte order?"""

from dataclasses import replace

import numpy as np

from shardlens.checks.case import Case
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.formats import other_files, width
from shardlens.shards import sample as sampling
from shardlens.shards.boundaries import Rescaled
from shardlens.shards.ragged import Array
from shardlens.shards.sample import distinct_per_row, inverted
from shardlens.shards.shard import Dtype, Shard
from shardlens.tokenizers.identification import ranking


def _reads_as_ids(case: Case, shard: Shard) -> int:
    """2 for a known tokenizer's text, 1 for what could be ids, 0 for what could not."""
    sample = sampling.take(shard, 32, 0, shard.stored_tokens)
    varied = sample.select(distinct_per_row(sample.windows) > 2)
    if ranking.rank(varied.spread(8).ids, narrow=shard.width == 2).best:
        return 2
    return int(not len(varied.starts) or inverted(varied.windows, shard.width).mean() < 0.9)


def _real_dtype(case: Case) -> Dtype | None:
    shard = case.shard
    content = width.sample_bytes(shard.data, shard.header_bytes)
    by_size = shard.data.size / shard.tokens if shard.tokens and not shard.header_bytes else 0
    by_pointers = shard.boundaries.id_width
    if by_pointers and by_pointers == by_size != shard.width:
        return width.dtype_of_width(by_pointers)
    if shard.dtype.kind == "f":
        as_floats = np.mean(case.sample.windows[0] > 0) if len(case.sample.starts) else 1
        as_integers = width.share_like_ids(content, shard.width)
        return width.dtype_of_width(shard.width) if as_integers > max(0.9, as_floats) else None
    if shard.dtype == np.int16 and np.any(case.sample.ids < -100):
        return np.dtype("<u2") if _reads_as_ids(case, shard.with_ids(dtype=np.dtype("<u2"))) == 2 else None
    if np.count_nonzero(content) < 16:
        return None
    found, _ = width.infer_width(content)
    if found == shard.width:
        return None
    other = shard.with_ids(dtype=width.dtype_of_width(found))
    # Any bytes can be read as narrow ids, so narrower needs more evidence than the content alone.
    plain = found > max(shard.width, 2) or found in (by_size, by_pointers)
    if shard.width == 1 and found == 2:
        plain = by_size == 2
    quality = _reads_as_ids(case, other)
    return other.dtype if quality == 2 or (plain and (quality or found in (by_size, by_pointers))) else None


def settle_width(case: Case) -> Case:
    shard = case.shard
    real = None if shard.layout.decoded or shard.width_evidence else _real_dtype(case)
    if real is None:
        return case
    mended = shard.with_ids(dtype=real)
    if shard.tokens and real.itemsize != shard.width and shard.byte_at(shard.tokens) == shard.data.size:
        # The sizes agree with the wrong width: the lengths were counted in it as well.
        index = shard.index and Rescaled(shard.index.count, shard.index, shard.width, real.itemsize)
        row = shard.row_length and shard.row_length * shard.width // real.itemsize
        mended = replace(mended, index=index, tokens=mended.stored_tokens, row_length=row)
    case = replace(case, shard=mended)
    source = "--dtype says" if case.settings.dtype_given else "is declared as"
    message = (
        f"{shard.data_name} {source} {shard.dtype.name}, but it holds {real.name} ids "
        f"({real.itemsize} bytes each), so every sequence is misread."
    )
    advice = "The ids are intact; write them under the right dtype:"
    found = finding(
        "dtype-mismatch",
        message,
        advice,
        case.repair(),
        declared=shard.dtype.name,
        real=real.name,
        real_width=real.itemsize,
    )
    return case.with_finding(found, Span(0, case.extent))


def _fits_better_in_range(case: Case, other: Shard) -> bool:
    limit = case.settings.vocab_size or (case.stated.size if case.stated else None)
    ids, others = case.sample.spread(32).ids, sampling.take(other, 32).ids
    if limit is None or len(ids) < 64:
        return False
    return bool(np.mean((ids < 0) | (ids >= limit)) > 0.1 and np.all((others >= 0) & (others < limit)))


def settle_byte_order(case: Case) -> Case:
    """For a fault that covers the whole file. `stretches` finds those that cover a part."""
    shard = case.shard
    if shard.width == 1 or shard.layout.decoded or shard.dtype.kind == "f" or not len(case.sample.starts):
        return case
    varied = case.sample.select(distinct_per_row(case.sample.windows) > 2).spread(256)
    wrong = inverted(varied.windows, shard.width)
    # A window too short or too odd to tell by its bytes is left to the fingerprints.
    if not len(wrong) or ranking.rank(varied.select(~wrong).spread(8).ids, narrow=shard.width == 2).best:
        return case
    readings = [shard.with_ids(dtype=shard.dtype.newbyteorder())]
    readings += [shard.with_ids(header_bytes=shard.header_bytes + shift) for shift in range(1, shard.width)]
    qualities = [_reads_as_ids(case, other) for other in readings]
    if max(qualities) == 2:
        if wrong[0] or wrong.mean() >= 0.9 or not wrong.any():
            return _adopt(case, readings[qualities.index(2)])
    elif any(qualities) and (wrong.mean() > 0.9 or _fits_better_in_range(case, readings[0])):
        return _adopt(case, min((other for other, good in zip(readings, qualities, strict=True) if good), key=_variety))
    else:
        return _refuse_noise(case, varied.ids)
    return case


def _variety(reading: Shard) -> float:
    """Swapped and shifted bytes look alike one by one; the true reading repeats whole ids most.
    A near tie goes to the swap, which is the commoner fault."""
    return len(np.unique(sampling.take(reading, 32).ids)) * (1.02 if reading.dtype.isnative else 1)


def _adopt(case: Case, reading: Shard) -> Case:
    shard, case = case.shard, replace(case, shard=reading)
    shift = reading.header_bytes - shard.header_bytes
    if not shift:
        advice = "The ids are intact; swap them back:"
        message = f"The ids in {shard.data_name} have their bytes in the wrong order, so every one is misread."
        return case.with_finding(finding("byte-swapped", message, advice, case.repair()), Span(0, case.extent))
    message = f"All of {shard.data_name} is shifted by {shift} of the {shard.width} bytes of an id."
    exact = reading.tokens is not None and reading.byte_at(reading.tokens) == shard.data.size
    if shard.index and not exact:  # bytes were lost, so nothing says which sequence an id belongs to
        case = case.with_claims("misaligned", Span(0, case.extent))
    case = replace(case, size_explained=True)
    return case.with_finding(
        finding("misaligned", message, "Copy it again in binary mode, or try:", case.repair(), shift_bytes=shift)
    )


def _refuse_noise(case: Case, ids: Array) -> Case:
    """A file that nothing declares to be a shard, and whose bytes are no ids however they are read."""
    shard = case.shard
    if not shard.layout.bare or shard.index or shard.defects or len(ids) < 1024 or shard.width_evidence is None:
        return case
    spread_evenly = shard.width == 2 and np.bincount(ids >> 13, minlength=8).min() > len(ids) / 11
    if spread_evenly and len(np.unique(ids[:2048])) > 0.93 * len(ids[:2048]):
        return case.with_finding(
            other_files.not_a_shard(shard.data, "random-looking bytes, such as compressed data or weights")
        )
    return case
