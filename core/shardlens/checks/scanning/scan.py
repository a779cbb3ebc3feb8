"""Read a range of a shard once, into facts that merge. Threads and cluster workers run the same code."""

import numpy as np

from shardlens.checks.evidence.frames import CONFIRMED, CONTRADICTED
from shardlens.checks.labels import scan as label_scan
from shardlens.checks.scanning import padded_holes
from shardlens.checks.scanning.facts import Cluster, Doubt, Facts, Rules
from shardlens.checks.scanning.long_runs import PROBE_STRIDE, SHORTEST_RUN, long_runs, probes_of, zero_runs
from shardlens.checks.scanning.unit_hashes import hashed_by_content, note_spread
from shardlens.dataset.passes import Span
from shardlens.shards import sample
from shardlens.shards.ragged import Array, offsets_of, true_runs
from shardlens.shards.runs import Runs
from shardlens.shards.shard import Shard
from shardlens.storage import manifest

_CHUNK_BYTES = 1 << 20  # stays in the processor's cache across the passes over it
_CLUSTER_GAP, _MOST_CLUSTERS = 64, 32  # nearer suspects, or more clusters in a chunk, are joined to keep facts small
_KEPT_SUSPECTS, _KEPT_DOUBLES = 2048, 4  # examples from each part, for the same reason
_MOST_DOUBTS = 64


def suspects_in(ids: Array, rules: Rules) -> Array:
    outside = (ids < 0) | (ids > min(rules.ceiling - 1, np.iinfo(ids.dtype).max))
    for token in rules.allowed:
        outside &= ids != token
    return np.asarray(outside)


def _note_suspects(facts: Facts, ids: Array, start: int, text: Array | None, rules: Rules) -> None:
    if int(ids.max()) < rules.ceiling and (ids.dtype.kind == "u" or ids.min() >= 0):
        return
    places = np.flatnonzero(suspects_in(ids, rules) if text is None else suspects_in(ids, rules) & text)
    if not len(places):
        return
    values, gaps = ids[places].astype(np.int64), np.diff(places)
    cuts = np.flatnonzero(gaps > _CLUSTER_GAP)
    cuts = np.append(0, np.sort(cuts[np.argsort(gaps[cuts])[-_MOST_CLUSTERS:]]) + 1)
    ends = np.append(cuts[1:], len(places))
    columns = (places[cuts] + start, places[ends - 1] + start + 1, ends - cuts)
    extremes = (np.minimum.reduceat(values, cuts), np.maximum.reduceat(values, cuts))
    facts.clusters += map(Cluster, *(column.tolist() for column in (*columns, *extremes)))
    facts.suspect_ids = [np.concatenate([*facts.suspect_ids, values[:_KEPT_SUSPECTS]])[:_KEPT_SUSPECTS]]


def _are_padding(shard: Shard, ids: Array, start: int, runs: Array, rules: Rules) -> Array:
    """Padding is in every sequence, so it must not pile up in the facts."""
    padding = rules.frame.padding
    if padding is None or not len(runs):
        return np.zeros(len(runs), bool)
    first, last = (shard.boundaries.ended_by(start + edge) for edge in (0, len(ids)))
    offsets = shard.boundaries.offsets(first, min(last + 1, shard.boundaries.count)) - start
    low, high = runs.T
    low = low + (padding.left and padding.id in rules.frame.closers) * np.isin(low + 1, offsets)
    high = high - (not padding.left and padding.id == rules.frame.opener) * np.isin(high - 1, offsets)
    within_one = np.searchsorted(offsets, low, side="right") == np.searchsorted(offsets, high)
    # A run that this read cuts is judged by the part that holds its outer end.
    at_start = np.isin(low, offsets) | (padding.left & (low == 0))
    at_end = np.isin(high, offsets) | ((not padding.left) & (high == len(ids)))
    return np.asarray((ids[runs[:, 0]] == padding.id) & within_one & (at_start != at_end))


def _note_runs(
    facts: Facts, shard: Shard, ids: Array, probes: Array, span: Span, has_zeros: bool, rules: Rules
) -> None:
    runs, text, zero = np.column_stack(long_runs(ids, probes)), shard.text_mask(*span), -shard.layout.id_offset
    runs = runs[np.diff(runs).ravel() >= SHORTEST_RUN]
    if has_zeros or zero:
        runs = np.concatenate([runs, zero_runs(ids, zero)])
    if not len(runs):
        return
    is_padding = _are_padding(shard, ids, span.start, runs, rules)
    facts.unmarked_padding += padded_holes.among(shard, rules.frame, ids, span.start, runs[is_padding])
    keep = ~np.isin(ids[runs[:, 0]], rules.harmless_runs) & ~is_padding
    if text is not None:
        keep &= text.take(runs[:, 0], mode="clip")
    starts, stops = runs[keep].T
    facts.runs += zip((starts + span.start).tolist(), (stops + span.start).tolist(), ids[starts].tolist(), strict=True)


def _note_doubles(facts: Facts, kind: str, places: Array) -> None:
    facts.doubles[kind] += len(places)
    facts.first_doubles += [(kind, int(place)) for place in places[:_KEPT_DOUBLES]]


def _exactly_two(places: Array) -> Array:
    first, last = true_runs(np.diff(places) == 1).T
    return np.asarray(places[first[last - first == 1]])


def _note_doubts(facts: Facts, states: Array, first: int) -> None:
    runs, missed_before = true_runs(states != CONFIRMED), offsets_of(states == CONTRADICTED)
    missed = np.diff(missed_before[runs]).ravel()
    kept = (runs[:, 0] == 0) | (runs[:, 1] == len(states))
    largest = np.argsort(-missed)[:_MOST_DOUBTS]
    kept[largest] |= missed[largest] > 0
    facts.doubts += (
        Doubt(low, high, count, 0) for low, high, count in np.column_stack([runs + first, missed])[kept].tolist()
    )
    facts.doubts_with_misses += int(np.count_nonzero(missed))
    facts.boundaries_met += int(np.count_nonzero(states == CONFIRMED))
    facts.boundaries_missed += int(missed_before[-1])


def _note_sequences(facts: Facts, shard: Shard, ids: Array, start: int, stop: int, rules: Rules) -> None:
    """Of the sequences that end in this range."""
    first, last = shard.boundaries.ended_by(start), shard.boundaries.ended_by(stop)
    if first == last:
        return
    offsets, flags = shard.boundaries.offsets(first, last) - start, sample.document_flags(shard, first, last)
    if rules.frame:
        described = ids[: shard.readable_tokens - start]
        _note_doubts(facts, rules.frame.judge(described, offsets) * flags[1:], first)
    starts, stops = rules.frame.contents(ids, offsets)
    usable = (stops > starts) & (stops > 0)
    if shard.modes:
        usable &= shard.modes.read(first, last) == 0
    starts, stops, closes = starts[usable], stops[usable], flags[1:][usable]
    if rules.hash_one_in:
        facts.sequence_hashes.append(hashed_by_content(ids, start, starts, stops, rules))
    if rules.packed:
        return
    if rules.hash_one_in:
        note_spread(facts, ids, start, starts, stops, rules)

    def where_is(token: int | None, places: Array) -> Array:
        """Each look is a cache miss, so later ones are taken only where the earlier ones hit."""
        places = places[:0] if token is None else places
        return np.flatnonzero((ids.take(places, mode="clip") == token) & (places >= 0) & (places < len(ids)))

    for kind, token, edges, inward in (("bos", rules.bos, starts, 1), ("eos", rules.eos, stops - 1, -1)):
        twice = edges[stops - starts > 2]
        for step in (inward, 0):
            twice = twice[where_is(token, twice + step)]
        twice = np.delete(twice, where_is(token, twice + 3 * inward))  # four in a row are padding or a hole
        _note_doubles(facts, kind, np.minimum(twice, twice + inward) + start)
    starts, stops = starts[closes], stops[closes]
    marked = np.isin(ids[stops - 1], rules.end_marks)
    others = np.flatnonzero(~marked)  # these may be told from the next document by its BOS
    marked[others[where_is(rules.bos, np.where(stops < len(ids), stops, starts)[others])]] = True
    facts.documents += len(marked)
    facts.marked_documents += int(marked.sum())


def scan(shard: Shard, rules: Rules, span: Span) -> Facts:
    """The range is read with a little of what follows, so that a run across its end is not missed."""
    (start, stop), facts = span, Facts(tokens=span.size)
    first_byte = 0 if start == 0 else shard.byte_at(start)
    content = shard.data.read(first_byte, shard.byte_at(stop + SHORTEST_RUN) - first_byte)
    if rules.checksum:
        facts.checksums.append(manifest.checksum(content[: manifest.BLOCK_BYTES]))
    content = content[shard.byte_at(start) - first_byte :]
    ids = shard.as_ids(content[: len(content) // shard.width * shard.width].view(shard.dtype))
    text, step = shard.text_mask(start, stop), _CHUNK_BYTES // shard.width
    marks = (rules.eos, rules.bos) if rules.packed else ()
    watched = {rules.anchor, *marks} - {None} if shard.is_stream else set()
    places: dict[int | None, list[Array]] = {token: [] for token in watched}
    probes = np.empty(len(probes_of(ids)), np.uint64)
    for low in range(0, len(ids), step):
        if len(chunk := ids[low : min(low + step, span.size)]):
            _note_suspects(facts, chunk, start + low, None if text is None else text[low : low + step], rules)
            for token, found in places.items():
                found.append(np.flatnonzero(chunk == token) + low)
        probed, first = probes_of(ids[low : low + step]), low * ids.itemsize // PROBE_STRIDE
        probes[first : first + len(probed)] = probed
    has_zeros = bool(probes.min(initial=1) == 0)
    _note_runs(facts, shard, ids, probes, span, has_zeros, rules)
    if shard.index:
        _note_sequences(facts, shard, ids, start, stop, rules)
    if rules.labels:
        facts.labels = label_scan.scan(shard, rules.labels, span, ids)
    seen = {token: np.concatenate(found) for token, found in places.items()}
    for kind, token in (("eos", rules.eos), ("bos", rules.bos)):
        if rules.packed and token in seen and (kind == "eos" or token != rules.eos):
            _note_doubles(facts, kind, _exactly_two(seen[token]) + start)
    if (anchors := seen.get(rules.anchor)) is not None:
        facts.anchors = int(np.count_nonzero(np.diff(anchors, prepend=-2) > 1))  # a run may be padding
        if rules.hash_one_in and rules.packed:
            units = anchors[:-1] + 1, anchors[1:] + 1
            if has_zeros:  # padding is no part of the text after it
                units = np.clip(Runs.of(ids == 0).stop_before(units[0] + 1), *units), units[1]
            facts.unit_hashes.append(hashed_by_content(ids, start, *units, rules))
            note_spread(facts, ids, start, *units, rules)
    return facts
