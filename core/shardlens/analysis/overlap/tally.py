"""Count the documents that hold each run, set the boilerplate apart, and pair items with documents."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise
from threading import Lock

import numpy as np

from shardlens.analysis import compiling
from shardlens.analysis.overlap import kernel
from shardlens.analysis.overlap.index import Index, index_of
from shardlens.analysis.overlap.items import Items
from shardlens.analysis.overlap.seeds import Scan
from shardlens.analysis.overlap.words import Words
from shardlens.dataset.sections import Documents
from shardlens.errors import how_to_install
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, distinct, offsets_of, positions_of
from shardlens.storage.spools import records

# A run is boilerplate in more than this share of the documents. A test item is seldom copied as often.
_BOILERPLATE_SHARE, _FEWEST_BOILERPLATE, _ALWAYS_BOILERPLATE = 0.01, 20, 1000
_PAIRS_AT_ONCE = 1 << 20
_SLOW_TOKENS = 500_000_000  # about a minute without the kernel
_building = Lock()


@frozen
class Search:
    items: Items
    words: int
    boilerplate: int | None  # documents that a run may be in
    tokens: int  # that will be read

    @property
    def is_compiled(self) -> bool:
        return self.tokens >= kernel.WORTHWHILE_TOKENS and compiling.is_possible()

    @property
    def speed_notes(self) -> list[str]:
        if self.tokens < _SLOW_TOKENS or self.is_compiled:
            return []
        return ["The 'fast' extra makes this several times faster. " + how_to_install("fast")]

    @cached_property
    def index(self) -> Index:
        with _building, ThreadPoolExecutor(1) as meanwhile:
            if self.is_compiled:
                meanwhile.submit(kernel.compile_now)
            return index_of(self.items, self.words)

    def __getstate__(self) -> dict[str, object]:
        """A worker builds its own index, once."""
        return {name: value for name, value in vars(self).items() if name != "index"}

    def hits(self, documents: Documents) -> Array:
        """Records of a document, where it starts, and a range of runs that it holds."""
        index, keys = self.index, [np.zeros(0, np.int64)]
        for first, rows in documents.chunks():
            words = Words.of(documents.section, rows)
            scan = kernel.scan(words, index.seeds) if self.is_compiled else Scan.of(words.texts, index.seeds)
            which, runs = index.runs_in(scan)
            keys.append(distinct((which + first << 32) | runs))
        found = np.concatenate(keys)
        firsts = np.flatnonzero(np.diff(found, prepend=-2) > 1)
        which, runs = found[firsts] >> 32, (found[firsts] & 0xFFFFFFFF).astype(np.int32)
        counts = np.diff(firsts, append=len(found)).astype(np.int32)
        return records(document=which, start=documents.starts[which], run=runs, runs=counts)


@frozen
class Shared:
    pairs: Array  # records of item, document, start and occurrence: the first of the longest passage; in that order
    limit: int
    counts: Array  # of documents, by run
    only_boilerplate: Array  # the items that share something, and nothing else

    @property
    def is_boilerplate(self) -> Array:
        return np.asarray(self.counts > self.limit)


def _counting(index: Index, is_boilerplate: Array) -> Array:
    """True for the occurrences that count. One at the edge of boilerplate has too few words of its own."""
    found = index.occurrences
    entries, is_common = found["entry"].astype(np.int64), is_boilerplate[found["run"]]
    if not is_common.any():
        return np.ones(len(found), bool)
    starts = np.arange(len(found)) + entries * index.words  # of their words, with room after each entry's last
    is_covered = np.zeros(starts[-1] + index.words, bool)
    for word in range(int(found["words"].max())):
        is_covered[starts[is_common & (found["words"] > word)] + word] = True
    covered = offsets_of(is_covered)
    return np.asarray(2 * (covered[starts + found["words"]] - covered[starts]) <= found["words"])


def _longest(index: Index, documents: Array, starts: Array, occurrences: Array) -> Array:
    """One record for each item and document among these."""
    order = np.lexsort((occurrences, documents))
    documents, starts, occurrences = documents[order], starts[order], occurrences[order]
    items = index.item_of[index.occurrences["entry"][occurrences]]
    is_new = (np.diff(documents, prepend=-1) != 0) | (np.diff(items, prepend=-1) != 0)
    passages = np.flatnonzero(is_new | (np.diff(occurrences, prepend=-1) != 1))
    pair = np.cumsum(is_new[passages])
    order = np.lexsort((-np.diff(passages, append=len(items)), pair))
    best = passages[order[is_new[passages]]]
    return records(item=items[best], document=documents[best], start=starts[best], occurrence=occurrences[best])


class Tally:
    """A run's hits are kept only until it is sure to be boilerplate, so memory doesn't follow the documents."""

    def __init__(self, search: Search) -> None:
        self._search, self._index = search, search.index
        self._counts, self._kept = np.zeros(len(self._index.hashes), np.int64), list[Array]()

    def add(self, first: int, hits: Array) -> None:
        """Of a part, whose first document has the index `first`."""
        if not len(hits):
            return
        runs = positions_of(hits["run"], hits["runs"])
        np.add.at(self._counts, runs, 1)
        fewest = np.minimum.reduceat(self._counts[runs], offsets_of(hits["runs"])[:-1])
        kept = hits[fewest <= (self._search.boilerplate or _ALWAYS_BOILERPLATE)]
        kept["document"] += first
        self._kept += [kept] if len(kept) else []

    def _pairs(self, counting: Array) -> Iterator[Array]:
        index, runs = self._index, self._index.occurrences["run"]
        by_run = np.flatnonzero(counting & (self._counts[runs] > 0))
        by_run = by_run[np.argsort(runs[by_run], kind="stable")]
        offsets = offsets_of(np.bincount(runs[by_run], minlength=len(self._counts)))
        yield _longest(index, by_run[:0], by_run[:0], by_run[:0])
        for hits in self._kept:
            firsts = offsets[hits["run"]]
            counts = offsets[hits["run"] + hits["runs"]] - firsts
            ends, documents = np.cumsum(counts), hits["document"]
            cuts = np.searchsorted(documents, documents[np.searchsorted(ends, range(0, ends[-1], _PAIRS_AT_ONCE))])
            for low, high in pairwise(dict.fromkeys([*cuts.tolist(), len(hits)])):
                each = np.repeat(hits[low:high], counts[low:high])
                occurrences = by_run[positions_of(firsts[low:high], counts[low:high])]
                yield _longest(index, each["document"], each["start"], occurrences)

    def shared(self, documents: int) -> Shared:
        usual = min(max(int(documents * _BOILERPLATE_SHARE), _FEWEST_BOILERPLATE), _ALWAYS_BOILERPLATE)
        index, limit = self._index, self._search.boilerplate or usual
        pairs = np.concatenate(list(self._pairs(_counting(index, self._counts > limit))))
        sharing = index.item_of[index.occurrences["entry"][self._counts[index.occurrences["run"]] > 0]]
        in_order = pairs[np.argsort(pairs["item"], kind="stable")]
        return Shared(in_order, limit, self._counts, np.setdiff1d(sharing, pairs["item"]))
