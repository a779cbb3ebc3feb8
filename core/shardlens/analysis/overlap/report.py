"""Read the documents once, and describe what is found."""

from collections.abc import Iterator
from functools import cache
from itertools import starmap

import numpy as np

from shardlens import wording
from shardlens.analysis.overlap import passages
from shardlens.analysis.overlap.index import Index
from shardlens.analysis.overlap.results import Boilerplate, Overlap, SharedText
from shardlens.analysis.overlap.tally import Search, Shared, Tally
from shardlens.analysis.overlap.words import Words
from shardlens.dataset import passes
from shardlens.dataset.corpus import Census, Corpus
from shardlens.dataset.passes import Pool, Progress
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array, Ragged

_SHOWN_BOILERPLATE = 5
_DESCRIBED_AT_ONCE = 64


def _listed(pairs: Array, limit: int) -> Array:
    """Every item's first document before any item's second."""
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs["item"], pairs["item"])
    return np.sort(np.argsort(ranks, kind="stable")[: max(limit, 0)])


def _passages(index: Index, census: Census, pairs: Array) -> list[passages.Passage]:
    @cache
    def text_of(document: int, start: int) -> str:
        section = census.section_of(document)
        return Words.of(section, Ragged.of_arrays([section.ids_at(start)])).texts[0].strip(" ")

    texts = list(starmap(text_of, pairs[["document", "start"]].tolist()))
    return list(passages.passages(index, pairs["occurrence"], texts))


def _matches(index: Index, corpus: Corpus, census: Census, shared: Shared, limit: int) -> Iterator[SharedText]:
    pairs, shards = shared.pairs[_listed(shared.pairs, limit)], corpus.shards
    counts = np.bincount(shared.pairs["item"]).tolist()
    spans = passes.spans(len(pairs), _DESCRIBED_AT_ONCE)
    described = (passage for span in spans for passage in _passages(index, census, pairs[slice(*span)]))
    named = zip(pairs["item"].tolist(), *(it.tolist() for it in census.named(pairs["document"])), strict=True)
    for (item, shard, number), found in zip(named, described, strict=True):
        place = (item, shards[shard].path, number, found.words, found.in_document.marked)
        yield SharedText(*place, index.paths[item], counts[item], found.in_item, found.in_document)


def _unsought(index: Index) -> Iterator[str]:
    if index.wordless:
        yield f"No words to look for in {wording.count(index.wordless, 'item')}."
    if index.short_questions:
        short = f"A question that is too short to look for alone is in {wording.count(index.short_questions, 'item')}. "
        yield short + phrase("To look for it all the same, name its field with {@keys}.")


def overlap_with(
    search: Search, corpus: Corpus, limit: int, pool: Pool, progress: Progress
) -> tuple[Overlap, Census, Array]:
    """With the indexes of the documents that hold an item."""
    index, tally, census = search.index, Tally(search), Census()
    pool.require_visible([*corpus.local_files, *search.items.local_files])
    for first, hits in corpus.each(search.hits, pool, census, progress):
        tally.add(first, hits)
    shared = tally.shared(census.documents)
    holding = np.unique(shared.pairs["document"])
    examples = passages.commonest_boilerplate(index, shared, _SHOWN_BOILERPLATE)
    found = Overlap(
        items=len(index.paths),
        found=len(np.unique(shared.pairs["item"])),
        count=len(shared.pairs),
        matches=tuple(_matches(index, corpus, census, shared, limit)),
        documents=census.documents,
        documents_found=len(holding),
        boilerplate=int(shared.is_boilerplate.sum()),
        boilerplate_limit=shared.limit,
        boilerplate_items=tuple(shared.only_boilerplate.tolist()),
        boilerplate_examples=tuple(Boilerplate(*example) for example in examples),
        notes=(*search.speed_notes, *_unsought(index)),
    )
    return found, census, holding
