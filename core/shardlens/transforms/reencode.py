"""Decode a batch with one tokenizer and encode it with another, around its special ids."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from shardlens import tokenizers
from shardlens.dataset import parts
from shardlens.dataset.conventions import Conventions
from shardlens.dataset.decoding import as_text
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged, occurrences
from shardlens.shards.shard import Dtype, sentinel_of
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.transforms.special_ids import DROPPED, SpecialMap


@dataclass(frozen=True)
class Translation:
    source: TokenizerSpec
    target: TokenizerSpec
    given: dict[int, int]
    dtype: Dtype
    padded_length: int | None  # of rows that each hold one padded document


def _sentinel_columns(spans: Ragged, which: Array, columns: Array, source: Tokenizer, target: Tokenizer) -> Array:
    """As MiniLLM places it: prompt and response are encoded together, and the prompt's own count is skipped."""
    prompts = [spans[span][:column] for span, column in zip(which.tolist(), columns.tolist(), strict=True)]
    texts = [text.decode(errors="replace") for text in source.decode_bytes(Ragged.of_arrays(prompts))]
    return target.encode_bulk(texts).lengths


def _repadded(rows: Ragged, pad: int, length: int, counts: Counter[str]) -> Ragged:
    missing = np.maximum(length - rows.lengths, 0)
    counts["rows_longer_than_before"] += int(np.sum(rows.lengths > length))
    which = np.repeat(np.arange(len(rows)), missing)
    return rows.insert(which, rows.lengths[which], pad)


def _without_padding(rows: Ragged, marks: Conventions) -> Ragged:
    is_pad = rows.values == marks.pad
    if marks.pad == marks.eos:  # the first of a run is the end mark
        first = is_pad & ~np.append(False, is_pad[:-1])
        is_pad &= ~first
    return rows.keep(~is_pad)


def translate(rows: Ragged, marks: Conventions, how: Translation, counts: Counter[str]) -> Ragged:
    source, target = tokenizers.load(how.source), tokenizers.load(how.target)
    special_map = SpecialMap.between(source, target, marks, how.given)
    if how.padded_length:
        rows = _without_padding(rows, marks)
    is_sentinel = rows.values == marks.sentinel if marks.sentinel is not None else np.zeros(len(rows.values), bool)
    is_extra = np.zeros(len(rows.values), bool)
    for token in {*how.given, marks.eos} - {None, *source.specials}:
        is_extra |= rows.values == token
    unreadable = ((rows.values < 0) | (rows.values >= source.size)) & ~is_sentinel & ~is_extra
    counts["ids_outside_the_vocabulary_dropped"] += int(np.count_nonzero(unreadable))
    gone = np.flatnonzero(is_sentinel | unreadable)
    sentinels = np.flatnonzero(is_sentinel)
    sentinels -= np.searchsorted(gone, sentinels)
    if len(gone):
        rows, is_extra = rows.keep(~(is_sentinel | unreadable)), np.delete(is_extra, gone)

    # Spans are runs of text, and special ids one by one.
    is_special = source.is_special.take(rows.values, mode="clip") | is_extra
    places = np.flatnonzero(is_special)
    cuts = np.unique(np.concatenate([rows.offsets, places, places + 1]))
    spans = Ragged(rows.values, cuts).keep(~is_special)
    texts = [as_text(content, counts) for content in source.decode_bytes(spans)]
    encoded = target.encode_bulk(texts)

    differs = [again != text.encode() for again, text in zip(target.decode_bytes(encoded), texts, strict=True)]
    counts["documents_not_round_tripping"] += len(
        np.unique(np.searchsorted(rows.offsets, cuts[:-1][np.array(differs, bool)], side="right"))
    )
    counts["unknown_tokens_in_source"] += occurrences(rows.values[places], source.roles.unk)
    counts["unknown_tokens_in_output"] += occurrences(encoded.values, target.roles.unk)

    mapped = special_map.apply(rows, places, marks, source, target)
    kept = mapped != DROPPED
    encoded = encoded.insert(np.searchsorted(cuts, places[kept]), np.zeros(kept.sum(), int), mapped[kept])
    if len(sentinels):
        which = np.minimum(np.searchsorted(cuts, sentinels, side="right"), len(spans)) - 1
        columns = _sentinel_columns(spans, which, sentinels - cuts[which], source, target)
        encoded = encoded.insert(which, np.minimum(columns, encoded.lengths[which]), sentinel_of(how.dtype))
    result = Ragged(encoded.values, encoded.offsets[np.searchsorted(cuts, rows.offsets)])
    if how.padded_length and marks.pad is not None:
        pad = special_map.apply(Ragged.of_lists([[marks.pad]]), np.array([0]), marks, source, target)[0]
        result = result if pad == DROPPED else _repadded(result, int(pad), how.padded_length, counts)
    return result


def retokenize_part(part: parts.Part, how: Translation) -> Batch:
    batch = parts.whole_documents(part)
    rows = translate(batch.rows, part.marks, how, batch.counts)
    batch.counts.update(source_tokens=len(batch.ids), source_documents=len(batch.documents))
    return replace(batch, ids=rows.values.astype(how.dtype), ends=rows.offsets[1:])
