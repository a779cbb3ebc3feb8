"""Find a pattern among ids, with no index: the scan looks for its anchors, and walks outwards from each."""

from collections.abc import Callable
from functools import partial

import numpy as np

from shardlens.analysis.placements import (
    BIAS,
    Pattern,
)
from shardlens.dataset.contents import Contents
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pass, Pool, Progress, Span, spans
from shardlens.dataset.streams import Stream
from shardlens.shards.ragged import Array, positions_of
from shardlens.shards.shard import Shard

_PART_TOKENS = 1 << 23


def _walk(pattern: Pattern, ids: Array, places: Array, edges: Array, step: int) -> tuple[Array, Array, Array]:
    """Take in tokens on one side until the text is covered. Gives who got there, their last places and edges."""
    alive = np.ones(len(places), bool)
    places, edges = places.copy(), edges.copy()
    active = np.flatnonzero(edges < pattern.size if step > 0 else edges > 0)
    while len(active):
        places[active] += step
        tokens = ids.take(places[active], mode="clip").astype(np.int64)
        lengths = pattern.lengths.take(tokens, mode="clip")
        fits = pattern.fits(tokens, edges[active] - (lengths if step < 0 else 0))
        fits &= (places[active] >= 0) & (places[active] < len(ids))
        alive[active[~fits]] = False
        edges[active] += step * lengths
        active = active[fits & (edges[active] < pattern.size if step > 0 else edges[active] > 0)]
    return alive, places, edges


def _find_in_part(stream: Stream, contents: Contents, pattern: Pattern, before: int | None, span: Span) -> Array:
    """Rows of (first token, last token + 1), as positions in the file. `before` is the id before the stream."""
    start, stop = span
    low = max(0, start - pattern.size - 1)
    ids = stream.ids(low, stop + pattern.size)
    places = pattern.anchors_in(ids[start - low : stop - low]) + (start - low)
    for side, can_adjoin in zip((-1, 1), pattern.can_adjoin, strict=True):
        places = places[can_adjoin.take(ids.take(places + side, mode="clip").astype(np.intp), mode="clip")]
    keys = ids[places].astype(np.int64) * (2 * BIAS)
    begin, end = np.searchsorted(pattern.anchors, keys), np.searchsorted(pattern.anchors, keys + 2 * BIAS)
    places, anchors = np.repeat(places, end - begin), pattern.anchors[positions_of(begin, end - begin)]
    offsets = anchors % (2 * BIAS) - BIAS
    alive, last, _ = _walk(pattern, ids, places, offsets + pattern.lengths[anchors // (2 * BIAS)], 1)
    whole, firsts, cut_at = _walk(pattern, ids, places[alive], offsets[alive], -1)
    on_a_space = np.zeros(len(firsts), bool)  # that the tokenizer may have put there
    if pattern.space_follows is not None:
        on_a_space = cut_at == 0
        opens = np.isin(ids.take(firsts - 1, mode="clip"), pattern.space_follows)
        opens[firsts + low == 0] = before is None or before in pattern.space_follows
        whole &= ~(on_a_space & opens)
    edges = np.column_stack([firsts, last[alive]])
    pads = [pad for pad in (contents.filler, stream.conventions.pad, 0) if pad is not None]
    if pattern.is_text and np.isin(ids[edges[whole]], pads).any():
        whole &= ~np.isin(edges + low, contents.padding(stream, low, min(low + len(ids), stream.length))).any(axis=1)
    matches = stream.stored(edges[whole] + low)
    matches[:, 1] += 1
    order = np.argsort(matches[:, 0], kind="stable")
    matches, on_a_space = matches[order], on_a_space[whole][order]
    shard = stream.shards[0]
    if not contents.by_marks and len(matches):
        index = shard.document_boundaries
        offsets = index.offsets(
            index.ended_by(matches[0, 0]), min(index.ended_by(matches[:, 1].max()) + 1, index.count)
        )
        following = np.searchsorted(offsets, matches[:, 0], side="right")
        opens = offsets.take(following - 1, mode="clip") == matches[:, 0]
        matches = matches[(following == np.searchsorted(offsets, matches[:, 1])) & ~(on_a_space & opens)]
        if (text := shard.text_mask(low, stop + pattern.size)) is not None:
            matches = matches[text[matches[:, 0] - low]]
    return np.asarray(matches[matches[:, 0] < shard.readable_tokens])


def find(
    member: Member,
    neighbours: tuple[Shard | None, Shard | None],
    pattern: Pattern,
    pool: Pool,
    progress: Progress,
    found: Callable[[Array], None],
) -> int:
    """Count the matches that start in a member, and hand `found` those of each part, in order.

    They never cross documents, and may end in the next file of a series.
    """

    def merge(count: int, matches: Array) -> int:
        found(matches)
        return count + len(matches)

    shard, (earlier, later), before = member.shard, neighbours, None
    if earlier and shard.layout.follows(earlier.layout) and earlier.readable_tokens:
        before = int(earlier.ids(earlier.readable_tokens - 1, earlier.readable_tokens)[0])
    stream = Stream((shard, later) if later and later.layout.follows(shard.layout) else (shard,), member.conventions)
    own = min(stream.length, member.shard.readable_tokens)
    reach = min(stream.length, own + pattern.size)
    searching = Pass(partial(_find_in_part, stream, member.contents, pattern, before), merge, 0)
    return searching.run(spans(reach, _PART_TOKENS), own, pool, progress)
