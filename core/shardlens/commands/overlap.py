"""`overlap`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from typing import Annotated

import numpy as np

from shardlens import arguments, wording
from shardlens.analysis.excerpts import Excerpt
from shardlens.analysis.overlap import passages
from shardlens.analysis.overlap.index import Index
from shardlens.analysis.overlap.others import open_items
from shardlens.analysis.overlap.tally import Search, Shared, Tally
from shardlens.analysis.overlap.words import Words
from shardlens.arguments import as_list, as_name
from shardlens.checks.columns import left_unread
from shardlens.checks.misreadings import require_read_right
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.listing import Save, Saving
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import open_all, tokenizer_notes
from shardlens.dataset import passes
from shardlens.dataset.corpus import Census, Corpus
from shardlens.dataset.others import guesses
from shardlens.dataset.passes import no_progress
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.shards.ragged import Array, Ragged
from shardlens.transforms.plan import require_positive

_SHOWN_BOILERPLATE = 5
_DESCRIBED_AT_ONCE = 64


@dataclass(frozen=True)
class SharedText:
    """An item, and one of the documents that it is found in."""

    item: int
    path: str
    document: int
    words: int  # in the longest passage that they share
    text: str  # that passage, as the document has it
    item_path: str
    item_documents: int  # that the item is found in
    in_item: Excerpt = unlisted()
    in_document: Excerpt = unlisted()


@dataclass(frozen=True)
class Boilerplate:
    text: str
    documents: int


@dataclass(frozen=True)
class Overlap:
    items: int
    found: int  # of the items
    count: int  # of all matches, however few are listed
    matches: tuple[SharedText, ...]
    documents: int  # that were read
    documents_found: int  # that hold an item
    boilerplate: int  # the runs that were set apart
    boilerplate_limit: int  # the documents that a run may be in
    boilerplate_items: tuple[int, ...]  # those that share nothing else, and so don't count as found
    boilerplate_examples: tuple[Boilerplate, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # the notes that put the result in doubt

    @property
    def headline(self) -> str:
        if not self.found:
            return f"No item is found, of {self.items:,}, in {wording.count(self.documents, 'document')}."
        return (
            f"Found {self.found:,} of {wording.count(self.items, 'item')} ({wording.percent(self.found, self.items)}), "
            f"in {self.documents_found:,} of {wording.count(self.documents, 'document')}."
        )

    @property
    def on_boilerplate(self) -> str:
        only = len(self.boilerplate_items)
        return (
            f"Set apart as boilerplate: {wording.count(self.boilerplate, 'run')} of words, each in more than "
            f"{self.boilerplate_limit:,} documents."
            + f" Not counted as found, since nothing else is shared: {wording.count(only, 'item')}."
            * bool(only)
        )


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


@command("overlap", "data/ --with benchmark.jsonl", "Comparing")
def overlap(
    paths: arguments.Shards,
    other: Annotated[arguments.Others, Option(flags="--with", label="Look for", url="other")],
    tokenizer: arguments.Tokenizer = None,
    *,
    words: arguments.Words = arguments.USUAL_WORDS,
    keys: arguments.Keys = (),
    save: Save = None,
    overwrite: arguments.Overwrite = False,
    limit: arguments.Limit = 10_000,
    boilerplate: arguments.Boilerplate = None,
    other_tokenizer: arguments.OtherTokenizer = None,
    encoding: arguments.Encoding = "utf-8",
    eos: arguments.Eos = None,
    column: arguments.Column = None,
    dtype: arguments.Dtype = None,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    progress: arguments.Progress = no_progress,
) -> Overlap:
    """Find which items of a benchmark, or documents of other shards, occur in the data.

    An item is found if it shares a run of words with a document, or is shorter than a run and occurs whole.
    """
    require_positive(words=words, boilerplate=boilerplate)
    dataset = open_all(paths, tokenizer, dtype, eos, column)
    corpus = Corpus.of(dataset.readers, with_text=True)
    items, others = open_items(dataset, as_list(other), as_name(other_tokenizer), as_list(keys), encoding)
    require_read_right(dataset.members, dtype)
    require_read_right([member for it in others for member in it.members], None)
    inputs = [*items.files, *(file for shard in corpus.shards for file in shard.files)]
    saving = Saving.checked(save, overwrite, inputs) if save else None
    search, census = Search(items, words, boilerplate, corpus.tokens), Census()
    index, tally = search.index, Tally(search)
    with passes.pool(workers, scheduler) as pool:
        pool.require_visible([*corpus.local_files, *items.local_files])
        for first, hits in corpus.each(search.hits, pool, census, progress):
            tally.add(first, hits)
    shared = tally.shared(census.documents)
    holding = np.unique(shared.pairs["document"])
    matches = tuple(_matches(index, corpus, census, shared, limit))
    warnings = (*warnings_on(dataset, dtype), *(line for it in others for line in warnings_on(it, None)))
    warnings += tuple(line for it in others for line in guesses(it, as_name(other_tokenizer)))
    notes = [*warnings, *tokenizer_notes([dataset, *others]), *not_entered(dataset), *search.speed_notes]
    notes += [] if column else left_unread(dataset.shards)
    if index.wordless:
        notes.append(f"No words to look for in {wording.count(index.wordless, 'item')}.")
    if index.short_questions:
        short = (
            f"A question that is too short to look for by itself is in {wording.count(index.short_questions, 'item')}. "
        )
        notes.append(short + phrase("To look for it all the same, name its field with {@keys}."))
    notes += [saving.write(corpus.shards, census, holding)] if saving else []
    examples = passages.commonest_boilerplate(index, shared, _SHOWN_BOILERPLATE)
    return Overlap(
        items=len(index.paths),
        found=len(np.unique(shared.pairs["item"])),
        count=len(shared.pairs),
        matches=matches,
        documents=census.documents,
        documents_found=len(holding),
        boilerplate=int(shared.is_boilerplate.sum()),
        boilerplate_limit=shared.limit,
        boilerplate_items=tuple(shared.only_boilerplate.tolist()),
        boilerplate_examples=tuple(Boilerplate(*example) for example in examples),
        notes=tuple(dict.fromkeys(notes)),
        warnings=warnings,
    )
