"""How long a dataset's documents are, by its conventions: from the index, between the marks, or without padding."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shardlens.analysis import answers, lengths
from shardlens.analysis.answers import Answers, Measured
from shardlens.analysis.lengths import Distribution, Tally, Training
from shardlens.dataset import parts
from shardlens.dataset.contents import Contents
from shardlens.dataset.indexed import Indexed, IndexedPart
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pass, Pool, Progress, Span, no_progress, spans
from shardlens.dataset.streams import Stream
from shardlens.dataset.tuning.rows import Rows
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.shards.columns import ATTENTION_MASK
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.tokenizers import Tokenizer

_SAMPLED_PARTS, _SAMPLED_TOKENS = 8, 1 << 17  # about a thousand documents
_PART_TOKENS = 1 << 22
_INNER_MARKS = " Many hold several end marks, which are taken for those of turns."
_NAME_THE_MARK = phrase("Name it with {@eos}, or the tokenizer with {@tokenizer}.")


@frozen
class Documents:
    lengths: Distribution | None  # None where they can't be told apart
    basis: str  # how they were told apart, or why they could not be
    tokens: int  # in them
    padding: int = 0  # the tokens that only fill rows up
    mark: int | None = None  # where that is all that tells them apart
    answers: Answers | None = None  # where something says which tokens are trained


def training(found: Documents, seq_len: int, batch_size: int) -> Training:
    plan = lengths.training(found.lengths, found.tokens, seq_len, batch_size)
    if found.answers is None:
        return plan
    cut = found.answers.cut_at(seq_len)
    return replace(
        plan, trained_tokens_cut=cut.trained_tokens, answers_shortened=cut.shortened, answers_lost=cut.emptied
    )


def together(every: Sequence[Documents]) -> Documents:
    """With no lengths unless all have them, since those of a part would pass for those of the whole."""
    known = [found.lengths for found in every if found.lengths]
    tokens, padding = sum(found.tokens for found in every), sum(found.padding for found in every)
    trained = [found.answers for found in every if found.answers]
    summed = answers.together(trained) if len(trained) == len(every) else None
    if len(known) < len(every):
        return Documents(None, next(found.basis for found in every if not found.lengths), tokens, padding, None, summed)
    bases = {found.basis for found in every}
    basis = bases.pop() if len(bases) == 1 else "The shards mark their documents in different ways."
    return Documents(lengths.together(known), basis, tokens, padding, None, summed)


def _found(tally: Tally, padding: int, whole: int | None, basis: str, mark: int | None = None) -> Documents:
    """`whole` is given where only a sample of so many tokens was read."""
    found = tally.distribution()
    if whole is not None and found.count:
        scale = max(whole / (found.tokens + padding), 1)
        found, padding = replace(found, counts=found.counts * scale), round(padding * scale)
    return Documents(replace(found, sampled=whole is not None), basis, found.tokens, padding, mark)


def _sampled_starts(shard: Shard, length: int, size: int) -> list[int] | None:
    """Of parts of a size, unless they would cover the whole length."""
    reads = min(_SAMPLED_PARTS, shard.data.seeks or _SAMPLED_PARTS)
    return np.linspace(0, length - size, reads).astype(np.int64).tolist() if length > reads * size else None


def _cuts_and_padding(stream: Stream, contents: Contents, span: Span) -> tuple[Span, Array, Array]:
    """The cuts, and the padding that comes before each of them and before the span's end."""
    cuts, padding = stream.cuts(*span), contents.padding(stream, *span)
    return span, cuts, np.searchsorted(padding, np.append(cuts, span.stop))


class _Marked:
    """The documents of a stream so far. Each counts for the shard in which it starts."""

    def __init__(self, stream: Stream) -> None:
        self.stream, self.tallies = stream, list(map(Tally, stream.shards))
        self.padding = np.zeros(len(stream.shards), np.int64)
        self.cuts = self._read = 0
        self._start: int | None = 0  # of the document that is open; None after a jump
        self._padded = 0  # of that one, so far

    def absorb(self, found: tuple[Span, Array, Array]) -> "_Marked":
        span, cuts, padded = found
        if span.start != self._read:
            self._start = None
        within = np.diff(padded, prepend=-self._padded)
        if self._start is None:
            self._add(cuts, within[1:-1])
        else:
            self._add(np.append(self._start, cuts), within[:-1])
        self._start = int(cuts[-1]) if len(cuts) else self._start
        self.cuts, self._read, self._padded = self.cuts + len(cuts), span.stop, int(within[-1])
        return self

    def close(self) -> None:
        """The end of the stream ends a document too, unless the file was cut there."""
        last = self.stream.shards[-1]
        is_cut = last.extra_bytes < 0 or last.extra_bytes % last.width
        if self._start is not None and self._read == self.stream.length and not is_cut:
            self._add(np.array([self._start, self._read]), np.array([self._padded]))

    def _add(self, edges: Array, padding: Array) -> None:
        starts, sizes = edges[:-1], np.diff(edges)
        owners = self.stream.shard_at(starts)
        self.padding += np.bincount(owners, padding, len(self.tallies)).astype(np.int64)
        for number in np.unique(owners).tolist():
            tally, own = self.tallies[number], (owners == number) & (sizes > padding)
            stored = self.stream.stored(starts[own], number)
            tally.add(stored, np.minimum(stored + sizes[own], tally.shard.readable_tokens), (sizes - padding)[own])


def _sample_of(stream: Stream, number: int) -> list[Span] | None:
    """Of one of its shards, unless that is small enough to be read whole."""
    first, stop = stream.span_of(number)
    starts = _sampled_starts(stream.shards[number], stop - first, _SAMPLED_TOKENS)
    return [Span(first + start, first + start + _SAMPLED_TOKENS) for start in starts] if starts else None


def _between_marks(
    stream: Stream, contents: Contents, sampled: bool, pool: Pool, progress: Progress
) -> Iterator[Documents]:
    mark, marked, numbers = stream.conventions.separator, _Marked(stream), range(len(stream.shards))
    samples = [_sample_of(stream, number) if sampled else None for number in numbers]
    if mark is not None:
        read = (span for number in numbers for span in samples[number] or stream.span_of(number).parts(_PART_TOKENS))
        Pass(partial(_cuts_and_padding, stream, contents), _Marked.absorb, marked).run(
            read, stream.length, pool, progress
        )
        marked.close()
    lacking = "no end mark is known" if mark is None else f"the end mark (id {mark}) never occurs"
    lacking += " in a sample" if any(samples) and mark is not None else ""
    for number, tally in enumerate(marked.tallies):
        if marked.cuts:
            basis, whole = f"The documents lie between the end marks (id {mark}).", stream.span_of(number).size
            yield _found(tally, int(marked.padding[number]), whole if samples[number] else None, basis, mark)
        else:
            why = f"There are no document lengths: no index tells the documents apart, and {lacking}. "
            present = tally.shard.present_tokens
            yield Documents(None, why + _NAME_THE_MARK, present, mark=mark)


def _unpadded(tokenizer: Tokenizer | None, part: IndexedPart) -> tuple[Array, Array]:
    """Where the documents lie, and the padding in each."""
    start, batch = part.located()
    conventions = part.conventions.for_batch(batch, tokenizer) if tokenizer else part.conventions
    is_padding = conventions.padding.positions(batch, conventions.eos) if conventions.padding else np.zeros(0, bool)
    edges = np.append(0, batch.document_ends)
    return edges + start, np.diff(np.searchsorted(np.flatnonzero(is_padding), edges))


def _without_padding(member: Member, sampled: bool, pool: Pool, progress: Progress) -> Documents:
    shard, conventions = member.shard.with_columns([ATTENTION_MASK]), member.conventions
    tally, count = Tally(shard), shard.document_boundaries.ended_by(shard.stored_tokens)
    each = max(1, count * _SAMPLED_TOKENS // max(shard.readable_tokens, 1))
    starts = _sampled_starts(shard, count, each) if sampled else None
    read = Indexed(shard, conventions).parts(_PART_TOKENS)

    def merge(total: int, found: tuple[Array, Array]) -> int:
        edges, padding = found
        tally.add(edges[:-1], edges[1:], np.diff(edges) - padding)
        return total + int(padding.sum())

    chosen = [IndexedPart(shard, conventions, start, start + each) for start in starts] if starts else read
    work = partial(_unpadded, member.profile.loaded() if member.profile and not conventions.padding else None)
    padding = Pass(work, merge, 0).run(chosen, shard.readable_tokens, pool, progress)
    basis = "The documents are as the index has them" + (", without their padding." if padding else ".")
    return _found(tally, padding, shard.present_tokens if starts else None, basis)


def _of_examples(member: Member, sampled: bool, pool: Pool, progress: Progress) -> Documents:
    shard, scheme, tally = member.shard, member.tuning.scheme, Tally(member.shard)
    whole, size = shard.readable_tokens, max(_SAMPLED_TOKENS, 2 * min(shard.longest, _PART_TOKENS))
    starts = _sampled_starts(shard, whole, size) if sampled else None
    read = [Span(start, start + size) for start in starts] if starts else spans(whole, _PART_TOKENS)

    def merge(total: tuple[int, Answers | None], found: Measured) -> tuple[int, Answers | None]:
        tally.add(found.starts, found.stops, found.stops - found.starts)
        known = list(filter(None, [total[1], found.answers]))
        return total[0] + found.padding, answers.together(known) if known else None

    rows = (part for span in read if (part := Rows.ending_in(shard, *span)).size)
    nothing: tuple[int, Answers | None] = (0, None)
    padding, trained = Pass(partial(answers.measure, scheme), merge, nothing).run(rows, whole, pool, progress)
    basis = "The documents are the examples" + (", without their padding." if padding else ".")
    found = _found(tally, padding, shard.present_tokens if starts else None, basis)
    if trained and starts:
        trained = trained.scaled(shard.present_tokens / (tally.distribution().tokens + padding))
    return replace(found, answers=trained)


def _by_index(member: Member, sampled: bool, pool: Pool, progress: Progress) -> Documents:
    shard, conventions = member.shard, member.conventions
    if conventions.padding or conventions.truncated or shard.column(ATTENTION_MASK):
        return _without_padding(member, sampled, pool, progress)
    grouped = shard.documents not in (None, shard.boundaries.count)
    found = lengths.of_index(shard, shard.document_boundaries) if grouped else lengths.of_sequences(shard)
    return Documents(found, "The documents are as the index has them.", found.tokens)


def _runs(members: Sequence[Member]) -> Iterator[tuple[Member, Sequence[Member]]]:
    """The files of a series together, with the member whose conventions hold for them."""
    first = 0
    for leader, shards in parts.joined(members):
        group, first = members[first : first + len(shards)], first + len(shards)
        for run in [group] if leader.conventions.packed and leader.shard.layout.series else ([it] for it in group):
            yield leader, run


def measure(members: Sequence[Member], sampled: bool, pool: Pool, progress: Progress) -> list[Documents]:
    """For each member. `sampled` applies where the ids must be read."""
    found, before, total = list[Documents](), 0, sum(member.shard.readable_tokens for member in members)

    def advance(done: int, _: int) -> None:
        progress(before + done, total)

    for leader, run in _runs(members):
        if len(run) == 1 and run[0].has_examples:
            found.append(_of_examples(run[0], sampled, pool, advance))
        elif leader.contents.by_marks:
            stream = Stream(tuple(member.shard for member in run), leader.conventions)
            found += _between_marks(stream, leader.contents, sampled, pool, advance)
        else:
            whole = _by_index(leader, sampled, pool, advance)
            found.append(replace(whole, basis=whole.basis + _INNER_MARKS * leader.contents.has_inner_marks))
        if len(run) == 1 and run[0].tuning.scheme.has_loss and found[-1].answers is None:
            found[-1] = replace(found[-1], answers=_of_examples(run[0], sampled, pool, no_progress).answers)
        before += sum(member.shard.readable_tokens for member in run)
    return found
