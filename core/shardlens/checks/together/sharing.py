"""Share many shards among a pool's workers. A large one is divided; small ones go whole, a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice, zip_longest

from shardlens import storage, tokenizers
from shardlens.checks.together.one_shard import Checked, Opened, Request, check_one
from shardlens.dataset import passes
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.errors import ShardlensError
from shardlens.tokenizers.catalogue import CATALOGUE

_FEWEST_SHARDS = 24  # with fewer, starting the processes costs what they save
_BATCH = 8  # shards; together about as long as a process takes to start
_LARGEST_SMALL = 1 << 28  # bytes; below this, the samples take longer than the scan


def _is_small(opened: Opened) -> bool:
    shard = opened.shard
    return len(shard.local_paths) == len(shard.files) and sum(file.size for file in shard.files) <= _LARGEST_SMALL


def _check_batch(request: Request, batch: Sequence[Opened]) -> list[Checked]:
    with storage.visit():
        return [check_one(opened, request, passes.HERE, no_progress) for opened in batch]


def _loads(name: str | None) -> bool:
    with suppress(ShardlensError):
        return bool(name and tokenizers.load(name, download=False))
    return False


def _taught_by(first: Checked, request: Request) -> Request:
    """The others try its tokenizer first, and are still judged by their own ids."""
    likely = first.summary.tokenizer if first.summary.tokenizer in CATALOGUE else None
    return replace(request, settings=replace(request.settings, likely=likely))


def check_each(
    shards: Iterator[Opened],
    count: int,
    request: Request,
    pool: Pool,
    here: Callable[[Opened, Request], Checked],
    results: dict[int, Checked],
    advance: Progress,
) -> None:
    """`here` checks one in this process, and `results` gets each by its number. There are about `count` shards."""
    if (first := next(shards, None)) is None:
        return
    results[first.number] = here(first, request)
    request = _taught_by(results[first.number], request)

    if count < _FEWEST_SHARDS or (pool.workers == 1 and not pool.cluster):
        for opened in shards:
            results[opened.number] = here(opened, request)
        return
    from shardlens.dataset.processes import each_apart

    def small() -> Iterator[Opened]:
        for opened in shards:
            if _is_small(opened):
                yield opened
            else:
                results[opened.number] = here(opened, request)

    if stated := request.settings.stated:
        stated.loaded(download=request.settings.judges_text)  # or each worker would ask the Hub
    waiting, loads_here = small(), cache(_loads)
    batches = iter(lambda: list(islice(waiting, _BATCH)), [])
    for batch, found in each_apart(pool, partial(_check_batch, request), batches):
        for opened, checked in zip_longest(batch, found or ()):
            is_whole = checked and not loads_here(checked.undecoded)  # a worker may lack the tokenizer's files
            results[opened.number] = checked if is_whole else here(opened, request)
        advance(0, 1)
