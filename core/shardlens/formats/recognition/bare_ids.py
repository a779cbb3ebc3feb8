"""The evidence that a file with no header holds ids.

Ids need not be from a known tokenizer, nor from text. What they all have is a grain: their low bytes are spread
otherwise than their high ones. Compressed data has none. Floats, sound, pixels, wide text and offsets have one too, so
each of those has a test of its own.
"""

import math
import re
from collections import Counter

import numpy as np

from shardlens.formats import offset_tables
from shardlens.formats.recognition import wide_text, width
from shardlens.formats.recognition.kinds import Kind, unproven
from shardlens.phrases import phrase
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array
from shardlens.storage import Source
from shardlens.storage.memory import remembering

_NOISE = unproven("random-looking bytes, such as compressed or encrypted data")
_FLOATS = unproven("floating-point numbers, such as a model's weights")
_SOUND = unproven("a signal around zero, such as PCM audio")
_PIXELS = unproven("smoothly changing bytes, such as an image's pixels")
_BYTES = unproven("single bytes of some kind", phrase("If each byte is an id, give {@dtype:uint8}."))

_BLOCK = 2048  # values; each block is judged alone, so that damage in some doesn't hide the rest
_ENOUGH_BLOCKS = 0.25  # a share
_FEWEST_VALUES, _FEW_VALUES, _SOME_VALUES = 12, 100, 256  # to tell anything; a signal by; a histogram by
_MARKERS = (0xFFFF, IGNORED_LABEL % 0x10000)
_CHANCE, _SMALL_CHANCE = 0.002, 1e-6  # that a few random values pass a test; and that a block of them does
_HIGHEST_CEILING = 0xFE80  # bzip2 seldom sets many bits in a row
_SIGMAS, _EFFECT = 5, 0.1  # two histograms must differ beyond chance, and by more for each byte than bzip2's do
_LAGS, _GRAIN = 8, 2  # bytes that are whole ids apart are equal so much more often, even where they slip out of step
_SMALL_ID, _SMALL_SHARE = 1 << 13, 0.5  # of a few dozen ids of text; an eighth of random values are so small
_NEARLY_ALL = 0.95
_WEIGHTS = (1e-10, 1e7)  # the magnitudes of weights, of samples and of ids stored as floats
_HALF_FLOATS = ((128, range(0x3300, 0x4400)), (1024, range(0x0C00, 0x5800)))  # bfloat16, float16: an octave, medians
_TAIL_OCTAVES, _TAIL_RATIO = (3, 12), 1.6  # floats thin out toward zero, over far more octaves than they do upward
_CHANCE_REPEATS, _PEAK = 8, 5  # a smooth distribution's peak is a few times its mean height
_LOUDEST, _MIRRORED = 25_000, 1.5  # a full sine wave's median; how far the two signs' magnitudes may differ
_FLAT_BITS = 7.4  # of entropy in a byte, in a sample of a few thousand random ones
_SMOOTH, _PIXEL_SPREAD = 0.8, 8  # a correlation between neighbours; a deviation that the high bytes of a count lack
_SECOND_LOOK = 1 << 20  # bytes, in which text that is really ids would show an end mark
_BYTE_OFFSETS = (0, 3)  # ByT5 keeps the first three ids for its marks
_MOST_MARKS, _MARK_SHARE = 4, 0.1  # distinct ones, and their share of the bytes that are not padding
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\udc80-\udcff]")
_SMALL_ALPHABET = 128


def _without_runs(values: Array) -> Array:
    """Padding and holes say nothing."""
    return np.asarray(values[np.append(True, values[1:] != values[:-1])]) if len(values) else values


def _entropy(content: Array) -> float:
    shares = np.unique(content, return_counts=True)[1] / len(content)
    return float(-np.sum(shares * np.log2(shares)))


def _correlation(values: Array, lag: int) -> float:
    centred = values - values.mean()
    return float(np.dot(centred[lag:], centred[:-lag]) / max(np.dot(centred, centred), 1))


def _is_even(values: Array, spread: float) -> bool:
    """Whether no value is much commoner than its neighbours, as some ids always are."""
    return bool(np.unique(values, return_counts=True)[1].max() < _CHANCE_REPEATS + len(values) * _PEAK / spread)


def _are_wide_floats(content: Array) -> bool:
    """Ids in a narrow band can read as such floats too, but then they also do so two bytes further on."""

    def are_weights(dtype: str, skip: int) -> bool:
        values = np.frombuffer(content[skip:], dtype, max(len(content) - skip, 0) // int(dtype[-1]))
        with np.errstate(invalid="ignore"):
            sizes = np.abs(values[values != 0])
            plausible = (sizes > _WEIGHTS[0]) & (sizes < _WEIGHTS[1])
        return len(np.unique(sizes)) >= _FEWEST_VALUES and plausible.mean() > _NEARLY_ALL

    return any(are_weights(dtype, 0) and not are_weights(dtype, 2) for dtype in ("<f4", "<f8"))


def _are_half_floats(values: Array) -> bool:
    low, middle, high = np.percentile(values & 0x7FFF, (1, 50, 99)).astype(int).tolist()
    if middle - low < _TAIL_RATIO * (high - middle):
        return False
    fits = any(
        middle in medians and _TAIL_OCTAVES[0] < (middle - low) / octave < _TAIL_OCTAVES[1]
        for octave, medians in _HALF_FLOATS
    )
    return fits and _is_even(values, middle - low)


def _is_sound(values: Array) -> bool:
    samples = values.view("<i2").astype(float)
    above, below = samples[samples > 0], -samples[samples < 0]
    if min(len(above), len(below)) < len(samples) / 4 or np.median(np.abs(samples)) > _LOUDEST:
        return False
    if max(_correlation(samples, lag) for lag in (1, 2)) > _SMOOTH and below.min() < np.median(above):
        return True
    ratios = np.percentile(above, (25, 50, 90)) / np.percentile(below, (25, 50, 90))
    is_mirrored = np.all((ratios < _MIRRORED) & (ratios > 1 / _MIRRORED))
    return bool(is_mirrored and np.percentile(np.abs(samples), 90) < _LOUDEST and _is_even(values, np.median(above)))


def _are_pixels(content: Array) -> bool:
    def is_smooth(channel: Array) -> bool:
        return bool(channel.std() > _PIXEL_SPREAD and _correlation(channel.astype(float), 1) > _SMOOTH)

    return any(all(is_smooth(content[start::step]) for start in range(3)) for step in (3, 4))


def _has_ceiling(values: Array, chance: float) -> bool:
    """Whether the values stay under some vocabulary size, as random ones would not."""
    largest = int(values[~np.isin(values, _MARKERS)].max(initial=1))
    return largest < _HIGHEST_CEILING and len(values) * math.log(largest / 0x10000) < math.log(chance)


def _has_grain(content: Array) -> bool:
    even, odd = (np.bincount(content[start::2], minlength=256) for start in (0, 1))
    used = even + odd > 0
    excess = np.sum((even - odd)[used] ** 2 / (even + odd)[used]) - used.sum()  # chi-square, over what chance gives
    if excess > max(_SIGMAS * math.sqrt(2 * used.sum()), _EFFECT * len(content)):
        return True
    equal = [np.count_nonzero(content[lag:] == content[:-lag]) for lag in range(1, 2 * _LAGS + 1)]
    return bool(sum(equal[1::2]) > _GRAIN * sum(equal[::2]) or sum(equal[3::4]) > _GRAIN * sum(equal[1::4]))


def _judge_few(values: Array) -> Kind | None:
    repeats = len(values) - len(np.unique(values))
    small = any(
        _has_ceiling(way, _CHANCE) or np.mean(way < _SMALL_ID) > _SMALL_SHARE for way in (values, values.byteswap())
    )
    return None if small or repeats > 1 + len(values) // 50 else _NOISE


def _judge(values: Array) -> Kind | None:
    """None for ids."""
    content = values.view(np.uint8)
    if len(values) < _FEW_VALUES:
        return _judge_few(values)
    if _are_half_floats(values):
        return _FLOATS
    if _is_sound(values):
        return _SOUND
    if _are_pixels(content):
        return _PIXELS
    if len(values) < _SOME_VALUES:
        return _judge_few(values)
    if _has_grain(content):
        return None
    if _entropy(content) < _FLAT_BITS:
        return _BYTES
    return None if any(_has_ceiling(way, _SMALL_CHANCE) for way in (values, values.byteswap())) else _NOISE


def _narrow_doubt(content: Array) -> Kind | None:
    values = _without_runs(content.view("<u2"))
    if len(values) < _FEWEST_VALUES:
        return None
    blocks, votes = np.array_split(values, max(1, len(values) // _BLOCK)), Counter[Kind | None]()
    for block in blocks:
        votes[_judge(block)] += 1
        if votes[None] > _ENOUGH_BLOCKS * len(blocks):
            return None
    return votes.most_common(1)[0][0]


def _is_marked_text(content: Array) -> bool:
    """UTF-8 with a few other bytes between its documents."""
    kept = _without_runs(content)
    for offset in _BYTE_OFFSETS:
        text = (content - np.uint8(offset)).tobytes().decode(errors="surrogateescape")
        marks = Counter(_NOT_TEXT.findall(re.sub(f"({_NOT_TEXT.pattern})\\1+", r"\1", text)))
        seams = 4 * math.ceil(len(content) / width.READ_BYTES)  # a sample's edges cut characters
        strays = marks.total() - sum(count for _, count in marks.most_common(_MOST_MARKS))
        if marks and marks.total() < _MARK_SHARE * len(kept) and strays <= min(seams, _MARK_SHARE**2 * len(kept)):
            return len(kept) >= _SOME_VALUES
    return False


def _wide_text(source: Source, content: Array) -> Kind | None:
    if not wide_text.encoding_of(content):
        return None
    end = max(source.size - width.READ_BYTES, 0) // 4 * 4
    start = source.read(0, min(_SECOND_LOOK, end))
    encoding = wide_text.encoding_of(np.concatenate([start, source.read(end, source.size - end)]))
    return unproven(f"{encoding} text") if encoding else None


@remembering(256)  # a page opens a shard again at every click
def evidence_of_bytes(source: Source) -> str | None:
    """Why the ids are a byte each; None where they are wider. Raises `NoVerdict` where nothing shows them to be ids."""
    content = width.sample_of(source, 0, source.size)
    if offset_tables.are_offsets(content):
        raise offset_tables.KIND.refusal(source.name)
    doubt = _FLOATS if _are_wide_floats(content) else _wide_text(source, content)
    if doubt is None and width.infer_width(content)[0] == 2:
        if _is_marked_text(content):
            return "the bytes are UTF-8 text with marks in between"
        doubt = _narrow_doubt(content)
        if doubt == _BYTES and content.max() < _SMALL_ALPHABET:
            return "every byte is from one small alphabet"
    if doubt:
        raise doubt.refusal(source.name)
    return None
