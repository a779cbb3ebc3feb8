"""The runs of words in the items, and how to find them in a text.

A run is known by its letters alone, so `don't` is `dont` and `don t`. In a text it must begin and end where words do.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from shardlens.analysis.letters import Letters
from shardlens.analysis.overlap import seeds
from shardlens.analysis.overlap.hashes import Hashes
from shardlens.analysis.overlap.items import Items
from shardlens.analysis.overlap.seeds import Scan, Seeds
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, offsets_of, positions_of
from shardlens.storage.memory import remembering
from shardlens.storage.spools import records

_CHARACTERS_AT_ONCE = 1 << 18
_FEWEST_IN_QUESTION = 3  # words; fewer are a label or an answer, which would be found anywhere
_FEW_LETTERS = 32  # so many may spell other words by chance


@frozen
class Index:
    """An *entry* is an item's text, or its question. An *occurrence* is a run in an entry; they are in order."""

    words: int
    paths: Sequence[str]  # of each item
    texts: Sequence[str]  # of each entry
    item_of: Array  # by entry
    occurrences: Array  # records of entry, word (its first), words and run
    hashes: Array  # sorted, one for each run
    run_of: Array  # by hash; runs are numbered as they first occur, so a shared passage is a range of them
    words_of: Array  # by hash, the fewest
    seeds: list[Seeds]

    @cached_property
    def wordless(self) -> int:
        """The items that can't be found."""
        return len(self.paths) - len(np.unique(self.item_of[np.unique(self.occurrences["entry"])]))

    @cached_property
    def short_questions(self) -> int:
        """Those that are found only with the rest of their items."""
        questions = np.flatnonzero(np.diff(self.item_of, prepend=-1) == 0)
        unsought = np.setdiff1d(questions, self.occurrences["entry"]).tolist()
        letters = Letters.of([self.texts[entry] for entry in unsought if self.texts[entry].count(" ") < self.words])
        counts = np.diff(offsets_of(letters.is_edge)[letters.offsets])
        return int(np.count_nonzero((counts > 0) & (counts < self.words)))

    def runs_in(self, scan: Scan) -> tuple[Array, Array]:
        """Each text that holds a run, and that run."""
        candidates = [it.candidates(scan.hashes, words) for it, words in zip(self.seeds, scan.likely, strict=True)]
        starts, lengths = map(np.concatenate, zip(*candidates, strict=True))
        which = np.searchsorted(scan.offsets, starts, side="right") - 1
        fits = (starts + lengths <= scan.offsets[which + 1]) & scan.is_edge.take(starts + lengths, mode="clip")
        which, starts, lengths = which[fits], starts[fits], lengths[fits]
        found = scan.hashes.at(starts, lengths)
        places = np.searchsorted(self.hashes, found)
        is_run = self.hashes.take(places, mode="clip") == found
        short = np.flatnonzero(is_run & (lengths <= _FEW_LETTERS))
        edges = offsets_of(scan.is_edge[positions_of(starts[short], lengths[short])])[offsets_of(lengths[short])]
        is_run[short] = 2 * np.diff(edges) >= self.words_of[places[short]]  # thirteen zeros are not one number
        return which[is_run], self.run_of[places[is_run]]


def _occurrences(texts: Sequence[str], is_question: Array, first_entry: int, words: int) -> Array:
    """A text of fewer words than a run is one run.

    So is a question, if it has over half as many or its item is short too: "Which of these is true?" is anywhere.
    """
    letters = Letters.of(texts)
    edges = np.flatnonzero(letters.is_edge)
    first_words = np.searchsorted(edges, letters.offsets)
    counts = np.diff(first_words)
    sizes = np.minimum(counts, words)
    is_telling = (counts >= _FEWEST_IN_QUESTION) & ((2 * counts > words) | (np.roll(counts, 1) < words))
    runs = np.where(is_question, is_telling & (counts < words), (counts - sizes + 1) * (counts > 0))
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


@remembering(2)  # for a worker, which may serve two jobs
def index_of(items: Items, words: int) -> Index:
    paths, texts, item_of = list[str](), list[str](), list[int]()
    for number, (path, fields, question) in enumerate(items.read()):
        entries = ["\n".join(fields), *filter(None, [question])]
        paths.append(path)
        texts += entries
        item_of += [number] * len(entries)
    is_question, ends = np.diff(item_of, prepend=-1) == 0, offsets_of(np.fromiter(map(len, texts), np.int64))
    cuts = np.searchsorted(ends, range(_CHARACTERS_AT_ONCE, ends[-1], _CHARACTERS_AT_ONCE))
    spans = pairwise([0, *(cuts + np.append(is_question, False)[cuts]).tolist(), len(texts)])
    found = np.concatenate([_occurrences(texts[low:high], is_question[low:high], low, words) for low, high in spans])
    if not len(found):
        raise ShardlensError(
            f"{items.files[0].name} holds no words to look for.", "Give a benchmark's file of text, or shards."
        )
    hashes, firsts, which = np.unique(found["hash"], return_index=True, return_inverse=True)
    run_of = np.empty(len(hashes), np.int32)
    run_of[np.argsort(firsts)] = np.arange(len(hashes))
    occurrences = records(entry=found["entry"], word=found["word"], words=found["words"], run=run_of[which])
    np.minimum.at(words_of := found["words"][firsts], which, found["words"])
    return Index(
        words, paths, texts, np.array(item_of), occurrences, hashes, run_of, words_of, seeds.by_size(found["seed"])
    )
