"""Decode a batch with one tokenizer and encode it with another, around its special ids."""

from collections import Counter
from dataclasses import replace

import numpy as np

from shardlens import tokenizers
from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.decoding import as_text, is_text_pad
from shardlens.dataset.indexed import IndexedPart
from shardlens.dataset.padding import Padding
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged, are_among, occurrences, offsets_of
from shardlens.shards.runs import Runs
from shardlens.shards.shard import Dtype, sentinel_of
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.transforms.retokenizing.special_ids import DROPPED, SpecialMap


@frozen
class Translation:
    source: TokenizerSpec
    target: TokenizerSpec
    given: dict[int, int]
    dtype: Dtype


def _sentinel_columns(spans: Ragged, which: Array, columns: Array, source: Tokenizer, target: Tokenizer) -> Array:
    """As MiniLLM places it: prompt and response are encoded together, and the prompt's own count is skipped."""
    prompts = [spans[span][:column] for span, column in zip(which.tolist(), columns.tolist(), strict=True)]
    texts = [text.decode(errors="replace") for text in source.decode_bytes(Ragged.of_arrays(prompts))]
    return target.encode_bulk(texts).lengths


def _encoded(spans: Ragged, source: Tokenizer, target: Tokenizer, counts: Counter[str]) -> tuple[Ragged, Array]:
    """And which of them the target does not decode back to the same text."""
    texts = [as_text(content, counts) for content in source.decode_bytes(spans)]
    encoded = target.encode_bulk(texts)
    differs = [again != text.encode() for again, text in zip(target.decode_bytes(encoded), texts, strict=True)]
    return encoded, np.array(differs, bool)


def _by_bytes(trained: Array, spans: Ragged, encoded: Ragged, source: Tokenizer, target: Tokenizer) -> Array:
    """A new token is trained if any of its bytes was. Spans are matched at their ends, since either tokenizer may put
    a space in front."""
    old, new = offsets_of(source.table.lengths[spans.values]), offsets_of(target.table.lengths[encoded.values])
    first, last = (np.repeat(edges, encoded.lengths) for edges in (old[spans.offsets[:-1]], old[spans.offsets[1:]]))
    shift = last - np.repeat(new[encoded.offsets[1:]], encoded.lengths)
    stops = np.maximum(new[1:] + shift, first + 1)
    runs = Runs.of(trained)
    return np.asarray(
        Runs(old[runs.starts], old[runs.stops]).within(np.clip(new[:-1] + shift, first, stops - 1), stops) > 0
    )


def translate(
    rows: Ragged, conventions: Conventions, how: Translation, counts: Counter[str], trained: Array | None = None
) -> tuple[Ragged, Array | None]:
    """And, if that is given for the old ids, which of the new ones are trained."""
    source, target = tokenizers.load(how.source), tokenizers.load(how.target)
    special_map = SpecialMap.between(source, target, conventions, how.given)
    is_sentinel = (
        rows.values == conventions.sentinel if conventions.sentinel is not None else np.zeros(len(rows.values), bool)
    )
    named = (token for token in (*how.given, conventions.eos) if token is not None and token not in source.specials)
    is_extra = are_among(rows.values, tuple(named))
    unreadable = ((rows.values < 0) | (rows.values >= source.size)) & ~is_sentinel & ~is_extra
    counts["ids_outside_the_vocabulary_dropped"] += int(np.count_nonzero(unreadable))
    gone = np.flatnonzero(is_sentinel | unreadable)
    sentinels = np.flatnonzero(is_sentinel)
    sentinels -= np.searchsorted(gone, sentinels)
    if len(gone):
        rows, is_extra = rows.keep(~(is_sentinel | unreadable)), np.delete(is_extra, gone)
        trained = None if trained is None else np.delete(trained, gone)

    # Spans are runs of text, and special ids one by one.
    is_special = source.is_special.take(rows.values, mode="clip") | is_extra
    if conventions.pad is not None and is_text_pad(conventions.pad, source, conventions):
        is_special &= rows.values != conventions.pad  # whatever --pad or --map-token say of it as padding
    places = np.flatnonzero(is_special)
    cuts = np.unique(np.concatenate([rows.offsets, places, places + 1]))
    spans = Ragged(rows.values, cuts).keep(~is_special)
    encoded, differs = _encoded(spans, source, target, counts)
    counts["documents_not_round_tripping"] += len(
        np.unique(np.searchsorted(rows.offsets, cuts[:-1][differs], side="right"))
    )
    if trained is not None and differs.any():  # where the bytes change, only a cut keeps an answer's edge in place
        edges = np.flatnonzero(np.diff(trained)) + 1
        cuts = np.union1d(cuts, edges[differs[np.searchsorted(cuts, edges, side="right") - 1]])
        spans = Ragged(rows.values, cuts).keep(~is_special)
        encoded = _encoded(spans, source, target, Counter())[0]
    counts["unknown_tokens_in_source"] += occurrences(rows.values[places], source.roles.unk)
    counts["unknown_tokens_in_output"] += occurrences(encoded.values, target.roles.unk)

    mapped = special_map.apply(rows, places, conventions, source, target)
    kept = mapped != DROPPED
    slots = np.searchsorted(cuts, places[kept]), np.zeros(kept.sum(), int)
    if trained is not None:
        of_text = Ragged(_by_bytes(trained[~is_special], spans, encoded, source, target), encoded.offsets)
        trained = of_text.insert(*slots, trained[places[kept]]).values
    encoded = encoded.insert(*slots, mapped[kept])
    if len(sentinels):
        which = np.minimum(np.searchsorted(cuts, sentinels, side="right"), len(spans)) - 1
        columns = _sentinel_columns(spans, which, sentinels - cuts[which], source, target)
        encoded = encoded.insert(which, np.minimum(columns, encoded.lengths[which]), sentinel_of(how.dtype))
    return Ragged(encoded.values, encoded.offsets[np.searchsorted(cuts, rows.offsets)]), trained


def target_pad(pad: int, conventions: Conventions, how: Translation) -> int:
    source, target = tokenizers.load(how.source), tokenizers.load(how.target)
    special_map = SpecialMap.between(source, target, conventions, how.given)
    if is_text_pad(pad, source, conventions):
        return how.given.get(pad, target.roles.pad or 0)
    return int(special_map.apply(Ragged.of_lists([[pad]]), np.array([0]), conventions, source, target)[0])


def _translate_padded(batch: Batch, padding: Padding, conventions: Conventions, how: Translation) -> Ragged:
    """Each row is padded on the right to the length that it had."""
    rows = translate(batch.rows.keep(~padding.positions(batch, conventions.eos)), conventions, how, batch.counts)[0]
    if (pad := target_pad(padding.id, conventions, how)) == DROPPED:
        return rows
    missing = batch.rows.lengths - rows.lengths
    batch.counts["rows_longer_than_before"] += int(np.sum(missing < 0))
    which = np.repeat(np.arange(len(rows)), np.maximum(missing, 0))
    return rows.insert(which, rows.lengths[which], pad)


def retokenize_part(part: parts.Part, how: Translation) -> Batch:
    batch, source = parts.whole_documents(part), tokenizers.load(how.source)
    conventions = part.conventions.for_batch(batch, source)
    padding = conventions.padding
    equal_rows = isinstance(part, IndexedPart) and part.shard.row_length
    if padding and conventions.packed:  # only its last row is padded, and the output's needn't be
        rows = translate(batch.rows.keep(~padding.positions(batch, conventions.eos)), conventions, how, batch.counts)[0]
    elif padding and (equal_rows or is_text_pad(padding.id, source, conventions)):
        rows = _translate_padded(batch, padding, conventions, how)
    else:  # a pad token of its own is mapped like any special one
        rows = translate(batch.rows, conventions, how, batch.counts)[0]
    batch.counts.update(source_tokens=len(batch.ids), source_documents=len(batch.documents))
    return replace(batch, ids=rows.values.astype(how.dtype), ends=rows.offsets[1:], columns={})
