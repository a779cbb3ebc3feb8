"""Share many shards among a pool's workers. A large one is divided; small ones go whole, a few at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, tee

from shardlens import storage, tokenizers
from shardlens.checks.one_shard import Checked, Opened, Request, check_one
from shardlens.dataset import passes
from shardlens.dataset.passes import Pool, no_progress
from shardlens.tokenizers.catalogue import CATALOGUE

_FEWEST_SHARDS = 24  # with fewer, starting the processes costs what they save
_BATCH = 8  # shards; together about as long as a process takes to start
_LARGEST_SMALL = 1 << 28  # bytes; below this, the samples take longer than the scan


def _is_small(opened: Opened) -> bool:
    shard = opened.shard
    return len(shard.local_paths) == len(shard.files) and sum(file.size for file in shard.files) <= _LARGEST_SMALL


def _check_batch(batch: Sequence[Opened], request: Request, decoded_by: str | None) -> list[Checked]:
    if decoded_by:  # a worker that lacks it must fail, and not leave the text out
        tokenizers.load(decoded_by, download=False)
    with storage.visit():
        return [check_one(opened, request, passes.HERE, no_progress) for opened in batch]


def _taught_by(first: Checked, request: Request) -> tuple[Request, str | None]:
    """The others try its tokenizer first, and are still judged by their own ids. Also the name that loads it."""
    profile = request.settings.stated or (first.member and first.member.profile)
    likely = first.summary.tokenizer if first.summary.tokenizer in CATALOGUE else None
    decoded_by = profile.name if profile and not profile.tokenizer and profile.loaded() else None
    return replace(request, settings=replace(request.settings, likely=likely)), decoded_by


def check_each(
    shards: Iterator[Opened],
    count: int,
    request: Request,
    pool: Pool,
    here: Callable[[Opened, Request], Checked],
    keep: Callable[[Opened, Checked], None],
) -> None:
    """`here` checks one in this process, and `keep` gets each result, in no order. There are about `count` shards."""
    if (first := next(shards, None)) is None:
        return
    keep(first, result := here(first, request))
    request, decoded_by = _taught_by(result, request)
    is_shared = count >= _FEWEST_SHARDS and (pool.cluster is not None or pool.workers > 1)

    def to_send() -> Iterator[Opened]:
        for opened in shards:
            if is_shared and _is_small(opened):
                yield opened
            else:
                keep(opened, here(opened, request))

    def part(batch: list[Opened]) -> Callable[[], list[Checked] | None]:
        from shardlens.dataset.processes import apart

        return apart(partial(_check_batch, batch, request, decoded_by))

    small = to_send()
    sent, received = tee(iter(lambda: list(islice(small, _BATCH)), []))
    for results, batch in zip(pool.ordered(map(part, sent)), received, strict=True):
        for opened, checked in zip(batch, results or (here(opened, request) for opened in batch), strict=True):
            keep(opened, checked)
