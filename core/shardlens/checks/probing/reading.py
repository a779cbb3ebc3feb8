"""Probe: are the ids stored at the declared width and in the usual byte order?"""

from dataclasses import replace
from typing import Any

import numpy as np

from shardlens.checks.case import Case
from shardlens.checks.faults.id_range import stated_limit
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.formats.recognition import width
from shardlens.phrases import phrase
from shardlens.shards.boundaries import Rescaled
from shardlens.shards.columns import LOWEST_PLACEHOLDER
from shardlens.shards.ragged import Array
from shardlens.shards.sample import Sample, in_order, inverted, take
from shardlens.shards.shard import Dtype, Shard
from shardlens.tokenizers.identification import ranking

_NOISE, _PLAUSIBLE_IDS, _KNOWN_TEXT = range(3)  # how well the bytes read, at one width and in one order
_WINDOWS, _RANKED_WINDOWS, _ORDER_WINDOWS = 32, 8, 256  # few, since each reading is tried in turn
_NEARLY_ALL = 0.9  # a fault of the whole file need not show in every window
_FEWEST_BYTES, _FEWEST_IDS = 16, 64  # too few to tell the width or the order by
_BEYOND_SHARE = 0.1  # so many ids past the vocabulary are no stray damage
_TELLING_SHARE = 0.25  # of the windows; fewer may be inverted by chance
_SWAP_PREFERRED = 1.02  # a near tie goes to the swap, which is a commoner fault than a shift


def has_byte_order(shard: Shard) -> bool:
    return shard.width > 1 and not shard.layout.decoded and shard.dtype.kind != "f"


def _varied(sample: Sample) -> Sample:
    return sample.select(sample.is_varied)


def _is_known_text(shard: Shard, sample: Sample) -> bool:
    return ranking.rank(sample.spread(_RANKED_WINDOWS).ids, narrow=shard.width == 2).best is not None


def _quality(shard: Shard) -> int:
    varied = _varied(take(shard, _WINDOWS, 0, shard.stored_tokens - shard.fill))
    if _is_known_text(shard, varied):
        return _KNOWN_TEXT
    in_place = not len(varied.starts) or varied.is_inverted.mean() < _NEARLY_ALL
    return _PLAUSIBLE_IDS if in_place else _NOISE


def _real_dtype(case: Case) -> Dtype | None:
    shard = case.shard
    content = width.sample_bytes(shard)
    by_size = shard.data.size / shard.tokens if shard.tokens and not shard.header_bytes else 0
    by_pointers = shard.boundaries.id_width
    if by_pointers and by_pointers == by_size != shard.width:
        return width.dtype_of_width(by_pointers)
    if shard.dtype.kind == "f":
        as_floats = np.mean(case.sample.windows[0] > 0) if len(case.sample.starts) else 1
        as_integers = width.share_like_ids(content, shard.width)
        return width.dtype_of_width(shard.width) if as_integers > max(_NEARLY_ALL, as_floats) else None
    if shard.dtype == np.int16 and np.any(case.sample.ids < LOWEST_PLACEHOLDER):
        return np.dtype("<u2") if _quality(shard.with_ids(dtype=np.dtype("<u2"))) == _KNOWN_TEXT else None
    if np.count_nonzero(content) < _FEWEST_BYTES:
        return None
    found, _ = width.infer_width(content)
    if found == shard.width:
        return None
    other = shard.with_ids(dtype=width.dtype_of_width(found))
    # Any bytes can be read as narrow ids, so narrower needs more evidence than the content alone.
    sized = found in (by_size, by_pointers)
    if not sized and found > shard.width and not len(_varied(take(other, _WINDOWS)).starts):
        return None  # short rows that repeat, such as the names of classes, look like wider ids
    needed = _PLAUSIBLE_IDS if found > max(shard.width, 2) else _KNOWN_TEXT
    if case.settings.dtype_given and shard.width > 2 and width.share_like_ids(content, shard.width) < _NEARLY_ALL:
        needed = _PLAUSIBLE_IDS  # as stated, the bytes are no ids at all
    if shard.width == 1 and found == 2:  # the least that is ever inferred
        sized = by_size == 2
        windows = _varied(take(other, _WINDOWS)).windows  # pairs of bytes have no low and high byte, as ids do
        if not sized and not (len(windows) and _are_all(in_order(windows, 2), inverted(windows, 2))):
            return None
    return other.dtype if sized or _quality(other) >= needed else None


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
    elif shard.tokens and shard.is_bare:
        mended = replace(mended, tokens=mended.stored_tokens)
    case = replace(case, shard=mended)
    source = "is stated to be" if case.settings.dtype_given else "is declared as"
    message = (
        f"{shard.data_name} {source} {shard.dtype.name}, but it holds {real.name} ids "
        f"({real.itemsize} bytes each), so every sequence is misread."
    )
    advice, action = "The ids are intact; write them under the right dtype:", case.repair()
    if case.settings.dtype_given:
        advice, action = (
            phrase("What was given with {@dtype} is mistaken:"),
            case.check_again(dtype=None if shard.index else real.name),
        )
    evidence: dict[str, Any] = {"declared": shard.dtype.name, "real": real.name, "real_width": real.itemsize}
    found = finding("dtype-mismatch", message, advice, action, **evidence)
    return case.with_finding(found, Span(0, case.extent))


def _fits_better_in_range(case: Case, other: Shard) -> bool:
    limit, ids, others = stated_limit(case), case.sample.spread(_WINDOWS).ids, take(other, _WINDOWS).ids
    if limit is None or len(ids) < _FEWEST_IDS:
        return False
    return bool(np.mean((ids < 0) | (ids >= limit)) > _BEYOND_SHARE and np.all((others >= 0) & (others < limit)))


def _are_all(these: Array, others: Array) -> bool:
    return bool(these.sum() > _NEARLY_ALL * (these.sum() + others.sum()) and these.mean() > _TELLING_SHARE)


def settle_byte_order(case: Case) -> Case:
    """For a fault that covers the whole file. `damaged_ranges` finds those that cover a part."""
    if not has_byte_order(shard := case.shard):
        return case
    varied = _varied(case.sample).spread(_ORDER_WINDOWS)
    wrong, right = varied.is_inverted, in_order(varied.windows, shard.width)
    # A window too short or too odd to tell by its bytes is left to the fingerprints.
    if not len(wrong) or _are_all(right, wrong):
        return case
    if not _are_all(wrong, right) and _is_known_text(shard, varied.select(~wrong)):
        return case
    swapped = shard.with_ids(dtype=shard.dtype.newbyteorder())
    readings = [swapped, *(shard.with_ids(header_bytes=shard.header_bytes + by) for by in range(1, shard.width))]
    qualities = [_quality(other) for other in readings]
    best = [other for other, quality in zip(readings, qualities, strict=True) if quality == max(qualities)]
    if max(qualities) == _KNOWN_TEXT:
        is_everywhere = wrong[0] or not wrong.any() or not right.any() or _are_all(wrong, right)
        return _adopt(case, best[0], is_known=True) if is_everywhere else case
    if max(qualities) == _PLAUSIBLE_IDS and (_are_all(wrong, right) or _fits_better_in_range(case, swapped)):
        fitting = [other for other in best if other.extra_bytes == 0]
        return _adopt(case, min(fitting or best, key=_variety), is_known=False)
    return case


def _variety(reading: Shard) -> float:
    """Swapped and shifted bytes look alike one by one; the true reading repeats whole ids most."""
    return len(np.unique(take(reading, _WINDOWS).ids)) * (_SWAP_PREFERRED if reading.dtype.isnative else 1)


def _adopt(case: Case, reading: Shard, is_known: bool) -> Case:
    """Unless it `is_known` as some tokenizer's text, only its size vouches for a shifted reading."""
    shard, case = case.shard, replace(case, shard=reading)
    shift = reading.header_bytes - shard.header_bytes
    if not shift:
        advice = "The ids are intact; swap them back:"
        message = f"The ids in {shard.data_name} have their bytes in the wrong order, so every one is misread."
        return case.with_finding(finding("byte-swapped", message, advice, case.repair()), Span(0, case.extent))
    message = f"All of {shard.data_name} is shifted by {shift} of the {shard.width} bytes of an id."
    exact = reading.tokens is not None and reading.byte_at(reading.tokens) == shard.data.size
    if (shard.index or not is_known) and not exact:  # bytes were lost, so nothing says which sequence an id belongs to
        case = case.with_claims("misaligned", Span(0, case.extent))
    elif shard.is_bare:  # no size says that only a part of an id came before the first document, or left it
        case = case.with_claims("misaligned", Span(0, 1))
    found = finding("misaligned", message, "Copy it again in binary mode, or try:", case.repair(), shift_bytes=shift)
    return replace(case, size_explained=True).with_finding(found)
