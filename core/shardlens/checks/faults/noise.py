"""Bytes that are no ids, where no vocabulary size gives them away: random ones, or a server's message at an end."""

import re
from collections.abc import Iterator
from itertools import compress

import numpy as np

from shardlens.checks.case import Case, Conclusion, merged
from shardlens.checks.faults import id_range
from shardlens.checks.scanning.facts import Cluster
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.shards.ragged import Array, true_runs
from shardlens.shards.sample import WINDOW

_VALUES = 1 << 16  # wider random values are outside any vocabulary
_FEWEST_IDS, _READ_IDS, _MOST_READ = 100, 2048, 300  # any text repeats a few of so many ids; the others bound the reads
_BINS, _CHI_SQUARE, _SPARE_REPEATS = 16, 45, 2  # random values exceed these once in 10,000 times
_FEWEST_SUSPECTS, _GAPS = 8, 8  # noise goes on past its last high id, by a few of the gaps between them
_LEAST_ORDERLY, _MOST_STRETCHES = 0.1, 4  # a share of the windows; blank frames amid codes make more stretches
_SPLIT_BY_CHANCE = 0.01  # at most this share of random windows fails the test
_FEWEST_WINDOWS = 4  # in a row, where nothing else speaks for noise
_TOP_GAPS = 10  # the largest of random values is within so many mean gaps of the top
_MESSAGE = re.compile(rb"[ -~\t\r\n]{64,}")
_LONGEST_MESSAGE = 1 << 16
_FEWEST_CHARACTERS = 12  # ids in a narrow band can be printable too, but share their high byte


def is_random(ids: Array) -> bool:
    """Spread evenly over all 16 bits, with no more repeats than chance gives. Neither text nor a codebook is."""
    if len(ids) < _FEWEST_IDS or ids.min() < 0 or ids.max() >= _VALUES:
        return False
    counts, expected = np.bincount(ids // (_VALUES // _BINS), minlength=_BINS), len(ids) / _BINS
    repeats = len(ids) - len(np.unique(ids))
    is_even = counts.min() > 0 and np.sum((counts - expected) ** 2) / expected < _CHI_SQUARE
    return bool(is_even and repeats <= _SPARE_REPEATS + len(ids) ** 2 / _VALUES)


def noisy(windows: Array) -> Array:
    """Which sampled windows lie in noise. That comes in a few stretches and, unlike a codebook, has no ceiling."""
    is_noise = windows.max(axis=1, initial=0) >= _VALUES - _VALUES // _BINS
    is_noise[is_noise] = [is_random(window) for window in windows[is_noise]]
    if not len(ids := windows[is_noise].ravel()):
        return np.asarray(is_noise)
    has_no_ceiling = (_VALUES - 1 - ids.max()) * len(ids) < _TOP_GAPS * _VALUES
    are_few = (
        len(true_runs(is_noise)) <= _MOST_STRETCHES + _SPLIT_BY_CHANCE * is_noise.sum()
        and np.mean(~is_noise) >= _LEAST_ORDERLY
    )
    return np.asarray(is_noise & has_no_ceiling & are_few)


def widened(case: Case, cluster: Cluster) -> Span | None:
    """With the valid ids at the edges of noise. None for a few bad ids, or one that repeats."""
    if cluster.suspects < _FEWEST_SUSPECTS or cluster.largest == cluster.smallest:
        return None
    margin = _GAPS * (cluster.stop - cluster.start - cluster.suspects) // cluster.suspects + 1
    return Span(max(cluster.start - margin, 0), min(cluster.stop + margin, case.extent))


def _sampled_ranges(case: Case) -> list[Span]:
    """Where the vocabulary fills all 16 bits, no id is a suspect. Each range reaches the sound windows beside it."""
    edges = np.concatenate([[0], case.sample.starts, [case.extent]]).tolist()
    stretches = true_runs(noisy(case.sample.windows)).tolist()
    return [
        Span(edges[low], min(edges[high + 1] + WINDOW, case.extent))
        for low, high in stretches
        if high - low >= _FEWEST_WINDOWS
    ]


def _random_ranges(case: Case) -> list[Span]:
    def is_noise(cluster: Cluster) -> bool:
        edge = max((cluster.stop - cluster.start - _READ_IDS) // 2, (cluster.stop - cluster.start) // 8)
        return is_random(case.shard.ids(cluster.start + edge, cluster.stop - edge).astype(np.uint16).astype(np.int64))

    if case.shard.width != 2 or id_range.effective_limit(case) < _VALUES or case.shard.layout.decoded:
        return []
    large = sorted(
        (one for one in case.facts.clusters if one.suspects >= _FEWEST_SUSPECTS), key=lambda one: -one.suspects
    )
    if not (proven := set(filter(is_noise, large[: case.shard.data.seeks or _MOST_READ]))):
        return _sampled_ranges(case)
    # Beside proven noise, a burst of high ids that is too short to test is taken for more of it.
    found = (widened(case, one) for one in large if one in proven or one.suspects > (one.stop - one.start) / 2)
    return merged(span for span in found if span)


def without_messages(content: bytes) -> bytes:
    return _MESSAGE.sub(b"", content)


def _message_length(content: bytes) -> int:
    text = _MESSAGE.match(content)
    is_varied = text and min(len(set(text[0][half::2])) for half in (0, 1)) >= _FEWEST_CHARACTERS
    return text.end() if text and is_varied else 0


def _messages(case: Case) -> list[Span]:
    """Before or after the ids. A declared size would show them, unless the file is also cut."""
    shard, size = case.shard, case.shard.data.size - case.shard.header_bytes
    if not (shard.is_bare or shard.extra_bytes < 0) or shard.width != 2 or shard.layout.decoded or size <= 0:
        return []
    places = (0, max(size - _LONGEST_MESSAGE, 0))
    head, tail = (shard.data.read(shard.header_bytes + place, _LONGEST_MESSAGE).tobytes() for place in places)
    first, last = _message_length(head), _message_length(tail[::-1])
    before, after = Span(0, -(-first // shard.width)), Span((size - last) // shard.width, case.extent)
    return list(compress((before, after), (first, last))) if first < size else []


def _noise(case: Case, what: str, spans: list[Span], explains_size: bool = False) -> Conclusion:
    message = f"{case.shard.data_name} has {what} in place of ids at {case.where(spans)}."
    found = finding("noise", message, "Download or copy it again, or drop the sequences touched:", case.repair())
    return Conclusion(found, spans, claims=spans, explains_size=explains_size)


def diagnose_noise(case: Case) -> Iterator[Conclusion]:
    if spans := _random_ranges(case):
        yield _noise(case, "random bytes", spans)
    if spans := _messages(case):
        yield _noise(case, "text, such as an error page,", spans, explains_size=case.shard.is_bare)
