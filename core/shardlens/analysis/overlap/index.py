"""The runs of words in the items, and how to find them in a text.

A run is known by its letters alone, so `don't` is `dont` and `don t`. In a text it must begin and end where words do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shardlens.analysis.letters import Letters
from shardlens.analysis.overlap import seeds
from shardlens.analysis.overlap.hashes import Hashes
from shardlens.analysis.overlap.items import Items
from shardlens.analysis.overlap.seeds import Scan, Seeds
from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Array, offsets_of, positions_of
from shardlens.storage.memory import remembering
from shardlens.storage.spools import records

_CHARACTERS_AT_ONCE = 1 << 18
_FEWEST_IN_MAIN_FIELD = 3  # words; fewer are a label or an answer, which would be found anywhere


@dataclass(frozen=True)
class Index:
    """An *entry* is an item's text, or its main field. An *occurrence* is a run in an entry; they are in order."""

    words: int
    paths: Sequence[str]  # of each item
    texts: Sequence[str]  # of each entry
    item_of: Array  # by entry
    occurrences: Array  # records of entry, word (its first), words and run
    hashes: Array  # sorted, one for each run
    run_of: Array  # by hash; runs are numbered as they first occur, so a shared passage is a range of them
    seeds: list[Seeds]

    @property
    def wordless(self) -> int:
        """The items that can't be found."""
        return len(self.paths) - len(np.unique(self.item_of[np.unique(self.occurrences["entry"])]))

    def runs_in(self, scan: Scan) -> tuple[Array, Array]:
        """Each text that holds a run, and that run."""
        candidates = [it.candidates(scan.hashes, words) for it, words in zip(self.seeds, scan.likely, strict=True)]
        starts, lengths = map(np.concatenate, zip(*candidates, strict=True))
        which = np.searchsorted(scan.offsets, starts, side="right") - 1
        fits = (starts + lengths <= scan.offsets[which + 1]) & scan.is_edge.take(starts + lengths, mode="clip")
        found = scan.hashes.at(starts[fits], lengths[fits])
        places = np.searchsorted(self.hashes, found)
        is_run = self.hashes.take(places, mode="clip") == found
        return which[fits][is_run], self.run_of[places[is_run]]


def _occurrences(texts: Sequence[str], is_field: Array, first_entry: int, words: int) -> Array:
    """A text of fewer words than a run is one run. A main field that has more adds none to its item's."""
    letters = Letters.of(texts)
    edges = np.flatnonzero(letters.is_edge)
    first_words = np.searchsorted(edges, letters.offsets)
    counts = np.diff(first_words)
    sizes = np.minimum(counts, words)
    runs = np.where(is_field, (counts >= _FEWEST_IN_MAIN_FIELD) & (counts < words), (counts - sizes + 1) * (counts > 0))
    entries, firsts = np.repeat(np.arange(len(texts)), runs), positions_of(first_words[:-1], runs)
    starts = edges[firsts]
    lengths, hashes = edges[firsts + sizes[entries]] - starts, Hashes.of(letters.codes)
    return records(
        entry=(entries + first_entry).astype(np.int32),
        word=(firsts - first_words[entries]).astype(np.int32),
        words=sizes[entries].astype(np.int32),
        hash=hashes.at(starts, lengths),
        seed=seeds.keys_of(hashes, starts, lengths),
    )


@remembering(1)  # a worker builds it once, and not for each part
def index_of(items: Items, words: int) -> Index:
    paths, texts, item_of = list[str](), list[str](), list[int]()
    for number, (path, fields) in enumerate(items.read()):
        entries = ["\n".join(fields), *([max(fields, key=len)] if len(fields) > 1 else [])]
        paths.append(path)
        texts += entries
        item_of += [number] * len(entries)
    is_field, ends = np.diff(item_of, prepend=-1) == 0, offsets_of(np.fromiter(map(len, texts), np.int64))
    cuts = np.searchsorted(ends, range(_CHARACTERS_AT_ONCE, ends[-1], _CHARACTERS_AT_ONCE)).tolist()
    spans = pairwise([0, *cuts, len(texts)])
    found = np.concatenate([_occurrences(texts[low:high], is_field[low:high], low, words) for low, high in spans])
    if not len(found):
        raise ShardlensError(
            f"{items.files[0].name} holds no words to look for.", "Give a benchmark's file of text, or shards."
        )
    hashes, firsts, which = np.unique(found["hash"], return_index=True, return_inverse=True)
    run_of = np.empty(len(hashes), np.int32)
    run_of[np.argsort(firsts)] = np.arange(len(hashes))
    occurrences = records(entry=found["entry"], word=found["word"], words=found["words"], run=run_of[which])
    return Index(words, paths, texts, np.array(item_of), occurrences, hashes, run_of, seeds.by_size(found["seed"]))
