"""The work of a selection. Each step leaves a file in the scratch folder, so a run goes on where another stopped."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.dataset.corpus import Corpus
from shardlens.dataset.passes import Pool, Progress, Span
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged
from shardlens.transforms.plan import Task
from shardlens.transforms.selection import shuffling, tables
from shardlens.transforms.selection.criteria import Criteria, random_keys
from shardlens.transforms.selection.decision import Decision, NotedPart, decide
from shardlens.transforms.selection.shaping import Shaping

PART_BYTES = 1 << 25  # a shuffle reads a slice of each part for each other, so they should not be small
_FOR_SHUFFLING = 1
_SCRATCH_VERSION = 1
_NO_IDS = Batch.of(Ragged.of_lists([]))


@frozen
class _Step:
    """The documents with keys in a range: their indexes, or in a shuffle their random keys."""

    start: int
    stop: int
    size: int
    table: Callable[[], Any]

    def between(self, start: int, stop: int) -> "_Step":
        return replace(self, start=start, stop=stop)


def _chosen(it: NotedPart, first: int, kept: Array, shaping: Shaping, loss: Scheme | None, seed: int | None) -> Any:
    documents = it.section.read(it.part)
    keys = np.arange(first, first + len(documents))
    if seed is not None:
        keys = (random_keys(keys, seed, _FOR_SHUFFLING) >> np.uint64(64 - shuffling.KEY_BITS)).astype(np.int64)
    table = tables.as_table(shaping.taken(documents, loss), keys)
    return table if len(kept) == len(keys) else table.take(kept)


def _written(shaping: Shaping, step: _Step) -> Batch:
    keys = (table := step.table()).column(tables.KEY).to_numpy()
    order = np.argsort(keys, kind="stable")[np.count_nonzero(keys < step.start) :]
    is_as_it_is = np.array_equal(order, np.arange(len(keys)))
    return shaping.laid_out(tables.as_batch(table if is_as_it_is else table.take(order))) if len(order) else _NO_IDS


def _counted(counts: Counter[str], step: _Step) -> Batch:
    return replace(_NO_IDS, counts=counts)


@frozen
class Selection:
    corpus: Corpus
    criteria: Criteria
    shaping: Shaping
    losses: Mapping[str, Scheme]  # by shard, where what is trained is written anew
    local_files: Sequence[str]

    @property
    def _part_tokens(self) -> int:
        widths = (sum(column.dtype.itemsize for column in shard.columns) for shard in self.corpus.shards)
        return max(PART_BYTES // max(*widths, 2), 1)

    @cached_property
    def _stage_size(self) -> int:
        """The first reading, any shuffle and the writing count alike."""
        return self.corpus.tokens // (2 + self.criteria.shuffle)

    def _stage(self, progress: Progress, number: int, share: float) -> None:
        progress(int(self._stage_size * (number + share)), self.corpus.tokens)

    def _decided(self, folder: Path, pool: Pool, progress: Progress) -> tuple[list[NotedPart], Decision]:
        pool.require_visible(self.local_files)
        every = enumerate(self.corpus.parts(self._part_tokens))
        parts = [NotedPart(section, part, folder / f"notes-{number}.npz") for number, (section, part) in every]
        missing = [it for it in parts if not it.file.exists()]
        notes = pool.ordered(partial(self.criteria.content.notes_on, it.section, it.part) for it in missing)
        for done, (it, noted) in enumerate(zip(missing, notes, strict=True), len(parts) - len(missing) + 1):
            noted.save(it.file)
            self._stage(progress, 0, done / len(parts))
        return parts, decide(self.corpus, parts, self.criteria, folder, pool)

    def rehearse(self, pool: Pool, progress: Progress) -> Counter[str]:
        with tempfile.TemporaryDirectory() as folder:
            return self._decided(Path(folder), pool, progress)[1].counts

    def _table(self, it: NotedPart, span: Span, decision: Decision) -> Callable[[], Any]:
        loss = self.losses.get(it.section.segment.shards[0].path)
        seed = self.criteria.seed if self.criteria.shuffle else None
        return partial(_chosen, it, span.start, decision.kept(span), self.shaping, loss, seed)

    def _shuffled(
        self,
        table: Callable[[int], Callable[[], Any]],
        sizes: Sequence[int],
        folder: Path,
        pool: Pool,
        progress: Progress,
    ) -> Iterator[_Step]:
        """`table` gives the work for each of the first runs."""
        rounds = shuffling.rounds_for(sizes, self._part_tokens, folder)
        stored = list(pairwise(rounds))
        whole = [number for number, (it, _) in enumerate(stored) if not any(True for _ in it.missing())]
        for number, (now, after) in list(enumerate(stored))[max(whole, default=0) :]:
            now.folder.mkdir(exist_ok=True)
            shutil.copymode(folder, now.folder)
            missing, total = list(now.missing()), now.runs * now.pieces
            made = (
                partial(shuffling.merged, rounds[number - 1], now, *it) if number else table(it[0]) for it in missing
            )
            work = (partial(shuffling.store, one, now, after, *it) for one, it in zip(made, missing, strict=True))
            for done, _ in enumerate(pool.ordered(work), total - len(missing) + 1):
                self._stage(progress, 1, (number + done / total) / len(stored))
            for earlier in rounds[:number]:
                shutil.rmtree(earlier.folder, ignore_errors=True)
        before, last = stored[-1]
        size = self._stage_size // last.pieces
        return (
            _Step(*last.keys(it), size, partial(shuffling.merged, before, last, 0, it)) for it in range(last.pieces)
        )

    def tasks(self, scratch: Path, pool: Pool, progress: Progress) -> Iterable[Task]:
        (folder := scratch / f"{_SCRATCH_VERSION}-{PART_BYTES}-{shuffling.MOST_MERGED}").mkdir(exist_ok=True)
        shutil.copymode(scratch, folder)
        parts, decision = self._decided(folder, pool, progress)
        used = [number for number, span in enumerate(decision.spans) if len(decision.kept(span))]

        def table(run: int) -> Callable[[], Any]:
            return self._table(parts[used[run]], decision.spans[used[run]], decision)

        if self.criteria.shuffle and used:
            self._stage(progress, 1, 0)
            steps = self._shuffled(table, [decision.sizes[number] for number in used], folder, pool, progress)
        else:
            size = self._stage_size // max(len(used), 1)
            steps = (_Step(*decision.spans[number], size, table(run)) for run, number in enumerate(used))
        self._stage(progress, 1 + self.criteria.shuffle, 0)
        counting = Task(lambda _: [_Step(0, 1, 0, lambda: None)], partial(_counted, +decision.counts))
        return [counting, Task(lambda _: steps, partial(_written, self.shaping))]
