"""The samples of some iterations, with their text and what is unusual about them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shardlens.dataset.decoding import marked_text
from shardlens.dataset.passes import Progress, Span, spans
from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Array, Ragged
from shardlens.shards.shard import LARGEST_VOCABULARY, Shard
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.training.order import Drawn, Order
from shardlens.training.results import Sample, Step
from shardlens.training.unusual import USUAL_SAMPLES, Judge

MOST_TOKENS = 1 << 27  # in one answer: twice the largest batches in use
_JUDGED_TOKENS = 1 << 18  # at a time, which stay in the processor's cache
_LEAD_IN = 8  # ids that are shown before an oddity


def document_of(shard: Shard, sequence: int) -> int:
    table = shard.document_table
    if table is None or table.read(sequence, sequence + 2).tolist() == [sequence, sequence + 1]:
        return sequence
    return bisect_right(range(len(table)), sequence, key=table.at) - 1


def _contents(rows: Array, tokenizer: Tokenizer | None) -> list[bytes]:
    if tokenizer is None:
        return []
    ragged = Ragged(rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1])
    return tokenizer.decode_bytes(ragged.keep((ragged.values >= 0) & (ragged.values < tokenizer.size)))


def _stacked(drawn: Sequence[Drawn]) -> Array:
    rows = np.stack([found.ids for found in drawn])
    return rows.astype(np.promote_types(rows.dtype, np.int32))


@dataclass(frozen=True)
class Reader:
    order: Order
    profile: Profile | None
    tokenizer: Tokenizer | None

    def _judge(self, picks: Array) -> Judge:
        drawn = []
        for number, sample in picks.tolist():
            with suppress(ShardlensError):  # which is for the iteration that reads it to say
                drawn.append(self.order.read(number, sample))
        rows, vocabulary = _stacked(drawn or [self.order.read(*picks[0].tolist())]), self.order.plan.launch.vocabulary
        size = vocabulary.rows(self.profile) or LARGEST_VOCABULARY
        return Judge(rows, _contents(rows, self.tokenizer), self.profile, self.tokenizer, size)

    def _text(self, ids: Array, content: bytes) -> str | None:
        if self.tokenizer and (ids.min() < 0 or ids.max() >= self.tokenizer.size):
            return marked_text(ids, self.tokenizer)
        return content.decode(errors="replace") if self.tokenizer else None

    def _samples(self, picks: Array, judge: Judge) -> Iterator[Sample]:
        drawn = [self.order.read(number, sample) for number, sample in picks.tolist()]
        contents = _contents(rows := _stacked(drawn), self.tokenizer)
        for place, (found, unusual) in enumerate(zip(drawn, judge.oddities(rows, contents), strict=True)):
            shard, ids = self.order.shards[found.number], rows[place]
            documents = tuple(document_of(shard, piece.sequence) for piece in found.pieces)
            source, text = self.order.draws[found.number].source, self._text(ids, contents[place] if contents else b"")
            before = ids[: max(0, unusual[0].offset - _LEAD_IN)] if unusual and self.tokenizer else ids[:0]
            odd_from = len(marked_text(before, self.tokenizer)) if self.tokenizer and len(before) else 0
            yield Sample(source.path, documents, tuple(found.pieces), ids, text, unusual, shard.path, odd_from)

    def steps(self, iterations: range, progress: Progress) -> Iterator[Step]:
        order, length = self.order, self.order.plan.launch.seq_length + 1
        whole = Span(order.positions(iterations[0]).start, order.positions(iterations[-1]).stop)
        if whole.size * length > MOST_TOKENS:
            raise ShardlensError(
                f"These iterations read {whole.size * length:,} tokens, over the limit of {MOST_TOKENS:,}.",
                "Ask for fewer at a time.",
            )
        picks = order.picks(whole)
        usual = np.column_stack(order.plan.blend.picks(Span(0, min(USUAL_SAMPLES, order.plan.samples))))
        order.prepare(np.unique([*picks[:, 0], *usual[:, 0]]).tolist(), progress)
        judge = self._judge(usual)
        parts = spans(len(picks), max(1, _JUDGED_TOKENS // length))
        samples = [sample for low, high in parts for sample in self._samples(picks[low:high], judge)]
        for iteration in iterations:
            start, stop = order.positions(iteration)
            yield Step(iteration, tuple(samples[start - whole.start : stop - whole.start]))
