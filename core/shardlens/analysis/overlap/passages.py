"""What an item and a document share, as each of them has it."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from shardlens.analysis.excerpts import Excerpt, excerpt
from shardlens.analysis.letters import Letters
from shardlens.analysis.overlap.index import Index
from shardlens.analysis.overlap.tally import Shared
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array, true_runs

_MOST_TRIED = 20  # places of one run in a document


@frozen
class Passage:
    words: int
    in_item: Excerpt
    in_document: Excerpt


def _places(letters: Letters, text: int, wanted: Array) -> Iterator[int]:
    content, run, at = letters.rows[text].tobytes(), wanted.tobytes(), -1
    while (at := content.find(run, at + 1)) >= 0:
        start = letters.offsets[text] + at // wanted.itemsize
        if at % wanted.itemsize == 0 and letters.is_edge[start] and letters.is_edge[start + len(wanted)]:
            yield int(start)


def _shared_words(documents: Letters, text: int, start: int, letters: Array, ends: Array) -> int:
    """From `start` on, of those that `letters` spell and that end at `ends`."""
    there = documents.codes[start : min(start + len(letters), documents.offsets[text + 1])]
    alike = int(np.argmax(np.append(there != letters[: len(there)], True)))
    whole = ends[ends <= alike]
    return int(np.flatnonzero(documents.is_edge[start + whole])[-1]) + 1


def passages(index: Index, occurrences: Array, texts: Sequence[str]) -> Iterator[Passage]:
    """For some occurrences, each with the text of a document that holds it."""
    found = index.occurrences[occurrences]
    entries = [index.texts[entry] for entry in found["entry"].tolist()]
    items, documents = Letters.of(entries), Letters.of(texts)
    for number, (_, word, words, _) in enumerate(found.tolist()):
        low, high = items.offsets[number : number + 2]
        first, *edges = np.flatnonzero(items.is_edge[low : high + 1])[word:] + low
        letters, ends = items.codes[first:high], np.array(edges) - first
        places = islice(_places(documents, number, letters[: ends[words - 1]]), _MOST_TRIED)
        count, start = max((_shared_words(documents, number, at, letters, ends), -at) for at in places)
        size, start = ends[count - 1], -start
        yield Passage(
            count,
            excerpt(entries[number], *items.characters(number, first, first + size)),
            excerpt(texts[number], *documents.characters(number, start, start + size)),
        )


def commonest_boilerplate(index: Index, shared: Shared, most: int) -> Iterator[tuple[str, int]]:
    """Whole passages of it, each with the number of documents that hold its most frequent run."""
    found = index.occurrences
    firsts = np.unique(found["run"], return_index=True)[1]
    is_first = np.zeros(len(found), bool)
    is_first[firsts[shared.is_boilerplate]] = True
    spans = true_runs(is_first)
    counts = np.maximum.reduceat(np.where(is_first, shared.counts[found["run"]], 0), spans[:, 0])
    for at in np.argsort(-counts, kind="stable")[:most].tolist():
        entry, word, words, _ = found[spans[at, 0]].tolist()
        runs = int(np.sum(found["entry"][slice(*spans[at])] == entry))
        letters = Letters.of([text := index.texts[entry]])
        edges = np.flatnonzero(letters.is_edge)
        yield excerpt(text, *letters.characters(0, edges[word], edges[word + words + runs - 1])).marked, int(counts[at])
