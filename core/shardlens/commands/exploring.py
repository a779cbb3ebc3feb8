"""`stats`, `search` and the length distributions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shardlens import tokenizers
from shardlens.analysis import frequencies, lengths
from shardlens.analysis import search as searching
from shardlens.analysis.frequencies import Frequencies, TokenCount, TokenShift
from shardlens.analysis.lengths import Distribution, Training, bin_edges, training
from shardlens.commands.arguments import PathLike, Paths, as_dtype, as_list, as_name
from shardlens.commands.serialization import unlisted
from shardlens.dataset import opened, passes
from shardlens.dataset.decoding import marked_text
from shardlens.dataset.opened import Opened
from shardlens.dataset.parts import Stream
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.errors import ShardlensError, system_errors
from shardlens.shards import sample
from shardlens.tokenizers import Tokenizer
from shardlens.transforms.plan import require_positive
from shardlens.wording import shared_start

__all__ = [
    "Distribution",
    "Match",
    "Matches",
    "ShardStats",
    "Stats",
    "TokenCount",
    "bin_edges",
    "length_distributions",
    "parse_ids",
    "search",
    "stats",
    "training",
]

_CONTEXT = 14  # tokens on each side of a match


@dataclass(frozen=True)
class ShardStats:
    path: str
    sequences: int | None
    documents: int | None  # as recorded; `document_lengths` goes by the end marks where this is None
    tokens: int | None
    min_id: int | None
    max_id: int | None
    lengths: dict[str, int | float | None]
    document_lengths: dict[str, int | float | None]
    tokenizer: str | None
    distinct_ids: int
    unused_ids: int | None
    bytes_per_token: float | None
    most_frequent: tuple[TokenCount, ...]
    least_frequent: tuple[TokenCount, ...]
    special_tokens: tuple[TokenCount, ...]
    training: Training | None
    frequencies: Frequencies = unlisted()
    document_distribution: Distribution = unlisted()


@dataclass(frozen=True)
class Stats:
    shards: tuple[ShardStats, ...]
    differences: tuple[TokenShift, ...]  # between two shards of one tokenizer
    notes: tuple[str, ...]


def _open_all(
    paths: Paths, tokenizer: PathLike | None, dtype: str | None, eos: int | str | None = None
) -> list[Opened]:
    spec = tokenizers.spec_of(as_name(tokenizer), eos=eos)
    return [
        opened.observe(opened.require_readable(shard), spec)
        for shard in opened.shards_at(as_list(paths), as_dtype(dtype))
    ]


def _overall(sources: Sequence[Opened], number: int, progress: Progress) -> Progress:
    sizes = [source.shard.readable_tokens for source in sources]
    return lambda done, total: progress(sum(sizes[:number]) + done, sum(sizes))


def _tokenizer_if_any(source: Opened, notes: list[str]) -> Tokenizer | None:
    if source.identified and source.profile:
        notes.append(f"Using {source.profile.name}, identified from the ids.")
    if source.shard.readable_tokens != source.shard.tokens:
        notes.append(
            f"{source.shard.path} is damaged, so only what can be read is counted. See why with shardlens check."
        )
    try:
        return source.tokenizer()
    except ShardlensError as error:
        notes.append(f"{error} Ids are shown without their text.")
        return None


def _shard_stats(source: Opened, top: int, pool: Pool, progress: Progress, notes: list[str]) -> ShardStats:
    shard, profile = source.shard, source.profile
    found = frequencies.count(shard, source.marks.sentinel, _tokenizer_if_any(source, notes), pool, progress)
    documents, order = lengths.of_documents(shard, source.marks, sampled=False), found.by_rank
    marks = found.tokenizer.specials if found.tokenizer else vars(profile.roles).values() if profile else ()
    return ShardStats(
        path=shard.path,
        sequences=shard.declared_sequences,
        documents=shard.documents,
        tokens=shard.tokens,
        min_id=found.min_id,
        max_id=found.max_id,
        lengths=lengths.of_sequences(shard).summary(),
        document_lengths=documents.summary(),
        tokenizer=profile.label if profile else None,
        distinct_ids=len(order),
        unused_ids=len(found.unused(profile.size)) if profile else None,
        bytes_per_token=found.bytes_per_token(),
        most_frequent=found.listed(order[:top]),
        least_frequent=found.listed(order[::-1][:top]),
        special_tokens=found.listed(order[np.isin(order, [t for t in marks if t is not None])]),
        training=None,
        frequencies=found,
        document_distribution=documents,
    )


@system_errors()
def stats(
    paths: Paths,
    tokenizer: PathLike | None = None,
    *,
    top: int = 20,
    seq_len: int | None = None,
    batch_size: int = 1,
    eos: int | str | None = None,
    dtype: str | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> Stats:
    """Counts, lengths and token frequencies. With `seq_len`, also steps per epoch and what would be wasted."""
    require_positive(top=top, seq_len=seq_len, batch_size=batch_size)
    sources, notes = _open_all(paths, tokenizer, dtype, eos), list[str]()
    with passes.pool(workers) as pool:
        shards = [_shard_stats(s, top, pool, _overall(sources, n, progress), notes) for n, s in enumerate(sources)]
    if seq_len:
        shards = [replace(s, training=training(s.document_distribution, seq_len, batch_size)) for s in shards]
    comparable = len(shards) == 2 and shards[0].tokenizer == shards[1].tokenizer
    shifts = frequencies.shifts(shards[0].frequencies, shards[1].frequencies, top) if comparable else ()
    return Stats(tuple(shards), shifts, tuple(dict.fromkeys(notes)))


@dataclass(frozen=True)
class ShardLengths:
    path: str
    row_length: int | None
    distribution: Distribution


@system_errors()
def length_distributions(
    paths: Paths, of: str, sampled: bool = True, progress: Progress = no_progress
) -> list[ShardLengths]:
    """Of "sequences" or "documents". Documents that only end marks delimit are sampled unless told otherwise."""
    found = []
    for source in _open_all(paths, None, None):
        shard, marks = source.shard, source.marks
        distribution = (
            lengths.of_sequences(shard) if of == "sequences" else lengths.of_documents(shard, marks, sampled, progress)
        )
        found.append(ShardLengths(shard.path, shard.row_length, distribution))
    return found


@dataclass(frozen=True)
class Match:
    sequence: int
    offset: int  # in tokens, from the start of the sequence
    context: str
    path: str
    tokens: int
    parts: tuple[str, str, str] = unlisted()  # the context before, at and after it


@dataclass(frozen=True)
class Matches:
    count: int  # of all matches, however few are listed
    matches: tuple[Match, ...]
    notes: tuple[str, ...]


def _match(source: Opened, start: int, stop: int, tokenizer: Tokenizer | None) -> Match:
    shard = source.shard
    sequence = shard.boundaries.ended_by(start)
    first, end = shard.boundaries.offsets(sequence, sequence + 1).tolist()
    low, high = (0, shard.readable_tokens) if source.marks.is_packed(shard) else (first, end)
    low = max(low, start - _CONTEXT)
    ids = shard.ids(low, min(high, stop + _CONTEXT))
    if tokenizer:  # each from the same start, so that a split character stays whole
        before, through, whole = (
            marked_text(ids[:cut], tokenizer, source.marks.sentinel) for cut in (start - low, stop - low, None)
        )
    else:
        before, through, whole = (" ".join(map(str, ids[:cut].tolist())) for cut in (start - low, stop - low, None))
    left, right = (len(shared_start([text, whole])) for text in (before, through))
    return Match(
        sequence,
        start - first,
        whole,
        shard.path,
        stop - start,
        (whole[:left], whole[left:right], whole[right:]),
    )


@system_errors()
def search(
    paths: Paths,
    query: str | Sequence[int],
    tokenizer: PathLike | None = None,
    *,
    limit: int = 20,
    dtype: str | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
    on_match: Callable[[Match], None] = lambda match: None,
) -> Matches:
    """Find a text, however it was tokenized, or a run of ids. All matches are counted, and `limit` listed."""
    sources, notes, listed, count = _open_all(paths, tokenizer, dtype), list[str](), list[Match](), 0
    patterns: dict[str | None, searching.Pattern] = {}
    with passes.pool(workers) as pool:
        for number, source in enumerate(sources):
            reader, name = _tokenizer_if_any(source, notes), source.profile.name if source.profile else None
            if name not in patterns:
                seen = sample.take(source.shard, 256).ids
                is_text = isinstance(query, str)
                patterns[name] = (
                    searching.of_text(str(query), source.tokenizer(), seen)
                    if is_text
                    else searching.of_ids(list(map(int, query)), seen)
                )
            for spans in searching.find(
                Stream((source.shard,), source.marks),
                patterns[name],
                pool,
                _overall(sources, number, progress),
            ):
                count += len(spans)
                for start, stop in spans[: max(0, limit - len(listed))].tolist():
                    listed.append(_match(source, start, stop, reader))
                    on_match(listed[-1])
    return Matches(count, tuple(listed), tuple(dict.fromkeys(notes)))


def parse_ids(text: str) -> list[int]:
    """Ids as people paste them: separated by spaces or commas, perhaps in brackets."""
    words = text.strip(" []()").replace(",", " ").split()
    if not all(word.isascii() and word.isdigit() and len(word) < 12 for word in words):
        raise ShardlensError(f"'{text}' is not a list of ids.", "Give whole numbers, separated by spaces or commas.")
    return list(map(int, words))
