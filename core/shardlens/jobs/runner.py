"""Carry out a plan: the same parts and the same code on threads and on a cluster."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

from shardlens import formats
from shardlens.checks.case import Settings
from shardlens.checks.examination import examine
from shardlens.dataset.passes import Pool, Progress
from shardlens.errors import ShardlensError
from shardlens.findings import verdict
from shardlens.jobs import handover, shortfalls, sites
from shardlens.jobs.consent import Consent
from shardlens.jobs.delegation import Delivery, Outline, outlined
from shardlens.jobs.results import JobResult, Written
from shardlens.jobs.shortfalls import Yield
from shardlens.jobs.sites import Site
from shardlens.jobs.staging import Staging
from shardlens.jobs.state import Job
from shardlens.shards.batch import Batch
from shardlens.storage.writing import access, claims, swaps
from shardlens.storage.writing.claims import Claim
from shardlens.tokenizers.identification import fingerprint
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.transforms.packers import FolderPacker, Splitter
from shardlens.transforms.plan import Plan, Task

_MOST_HASHERS = 8  # more would only wait for the disk
_CHECKPOINT_SECONDS = 0.5
_LONG_JOB = 50_000_000  # bytes of text; time enough to get ready for the check of the result


def _nothing() -> None:
    """Stands in the queue of parts for the end of an output."""


class _Run:
    """Outputs appear one by one only if each stands alone and the run replaces nothing. Else all appear at once."""

    def __init__(self, plan: Plan, found: Sequence[Site], claim: Claim, pool: Pool, progress: Progress) -> None:
        self._plan, self._claim, self._pool, self._progress = plan, claim, pool, progress
        self._sites = {number: site for number, site in enumerate(found) if not site.finished}
        self.yields = {n: Yield(s.staging.output, s.finished, s.counts) for n, s in enumerate(found) if s.finished}
        self.notes: list[str] = []
        self.replaced: list[str] = []
        self.deleted: list[str] = []
        self._all_at_once = plan.appears_at_once or any(site.leaving for site in found)
        self._opened: list[int] = []
        self._waiting: list[int] = []  # assembled, and not yet in place
        self._total = sum(site.staging.output.size for site in self._sites.values())
        self._done, self._saved = 0, -math.inf
        self._shares: dict[tuple[int, str], Future[Delivery]] = {}  # that workers are writing, by output and name
        self._ended: deque[int] = deque()  # the outputs whose parts are all there
        self._queue: deque[tuple[int, int, tuple[int, int]]] = deque()  # of each part under way: output, size, end

    def _tasks(self, staged: Staging) -> Iterable[Task]:
        if not (preparation := staged.output.preparation) or not staged.wants_more:
            return staged.output.tasks()
        counted = 0

        def advance(done: int, _: int) -> None:
            nonlocal counted
            self._claim.require_held()
            self._done, counted = self._done + done - counted, done
            self._progress(min(self._done, self._total), self._total)

        return preparation.tasks(staged.scratch(), self._pool, advance)

    def _remaining(self, staged: Staging) -> Iterator[tuple[tuple[int, int], int, Callable[[], Batch]]]:
        """The end, the size and the work of each part past the checkpoint, which may lie inside one."""
        written = staged.position
        for number, task in enumerate(self._tasks(staged)):
            for part in task.parts(staged.output.part_size):
                if (number, part.stop) <= written:
                    self._done += part.size
                    continue
                rest = part.between(written[1], part.stop) if (number, part.start) < written else part
                yield (number, part.stop), part.size, partial(task.work, rest)

    def _parts(self) -> Iterator[Callable[[], Batch | Path | Outline | None]]:
        for number, site in self._sites.items():
            staged = site.staging
            self._claim.require_held()
            self._opened.append(number)
            has_several = not self._plan.is_one_whole or isinstance(staged.output.packer, Splitter)
            staged.open(private=not access.are_public(site.leaving), delegated=has_several and bool(self._pool.cluster))
            self._pool.require_visible([str(staged.parts_folder)])
            for end, size, work in takewhile(lambda _, staged=staged: staged.wants_more, self._remaining(staged)):  # type: ignore[misc]
                self._queue.append((number, size, end))
                if staged.ledger:
                    yield partial(outlined, work, staged.parts_folder, staged.ledger.cuts)
                else:
                    yield partial(handover.through_file, work, staged.parts_folder) if self._pool.cluster else work
            self._queue.append((number, 0, staged.position))
            yield _nothing

    def _assembled(self, staged: Staging) -> Yield:
        output, written = staged.output, []
        for record in staged.assemble(min(self._pool.workers, _MOST_HASHERS)):
            item = sites.written(output, record, "written")
            if output.share_kept:
                item = replace(item, share_kept=output.share_kept(record.content["tokens"]))
            if output.inspect:
                found = output.inspect(staged.assembled / output.place.subfolder / list(record.sizes)[-1], self._pool)
                item = replace(item, verdict=found.verdict)
                self.notes += found.notes
            written.append(item)
        return Yield(output, written, staged.counts)

    def _publish(self, numbers: Sequence[int]) -> None:
        chosen, folder = [self._sites[number] for number in numbers], self._plan.folder
        arriving = {name: path for site in chosen for name, path in site.staging.arriving.items()}
        touched = {path.parent for site in chosen for path in site.leaving} | {(folder / n).parent for n in arriving}
        with claims.claimed_in_passing(sorted(touched - {folder}), [FolderPacker.name]):
            leaving = list(dict.fromkeys(name for site in chosen for name in site.still_leaving(site.staging.arriving)))
            for site in chosen:
                access.hand_down(site.leaving, site.staging.arriving)
            self._claim.require_held()
            swaps.swap(folder, self._claim.swap_place, arriving, leaving)
        self.replaced += (str(folder / name) for name in sorted(leaving) if name in arriving)
        self.deleted += (str(folder / name) for name in sorted(leaving) if name not in arriving)
        for site in chosen:
            site.staging.discard()

    def _shortfall(self) -> ShardlensError | None:
        every = list(self.yields.values())
        if self._plan.is_one_whole:
            return shortfalls.of_whole(every)
        replacing = ([self.yields[number]] for number in self._waiting if self._sites[number].replaces_data)
        return shortfalls.of_run(every) or next(filter(None, map(shortfalls.of_whole, replacing)), None)

    def _complete(self, number: int) -> None:
        self.yields[number] = self._assembled(self._sites[number].staging)
        if self._all_at_once or shortfalls.of_whole([self.yields[number]]):
            self._waiting.append(number)
        else:
            self._publish([number])

    def _collect(self, most_left: int) -> None:
        """Take in the shares that are written, and complete the outputs that then lack none; both in order."""
        for (number, name), share in list(self._shares.items()):
            if len(self._shares) <= most_left and not share.done():
                break
            delivery = self._pool.awaited(share)
            self._claim.require_held()
            self._sites[number].staging.accept(name, delivery)
            del self._shares[number, name]
        while self._ended and all(number != self._ended[0] for number, _ in self._shares):
            self._complete(self._ended.popleft())

    def _work(self) -> None:
        for result in self._pool.ordered(self._parts()):
            number, size, end = self._queue.popleft()
            staged = self._sites[number].staging
            self._claim.require_held()
            if result is None:
                self._ended.append(number)
            elif staged.wants_more:
                staged.append(result if isinstance(result, Outline) else handover.collected(result), end)
                if time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
                    self._claim.require_held()
                    staged.checkpoint()
                    self._saved = time.monotonic()
            for name in staged.full_shares(has_ended=result is None):
                if (number, name) not in self._shares:
                    self._shares[number, name] = self._pool.submit(staged.writing(name))
            self._collect(most_left=self._pool.workers)  # or parts would pile up on the disk
            self._done += size
            self._progress(min(self._done, self._total), self._total)
        self._collect(most_left=0)

    def _complete_ended(self) -> None:
        """What lies before the place of a failure is kept, whoever writes it."""
        for key in [key for key in self._shares if key[0] not in self._ended]:
            self._shares.pop(key).cancel()
        with suppress(ShardlensError):
            self._collect(most_left=0)

    def _discard(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            self._sites[number].staging.discard()

    def execute(self) -> None:
        try:
            self._work()
        except ShardlensError as error:
            self._claim.require_held()  # or what is staged is another run's by now
            if not error.passing:  # the same command would fail at the same place
                self._complete_ended()
                self._discard([number for number in self._opened if number not in self._waiting])
            raise
        finally:
            for share in self._shares.values():
                share.cancel()
        if self._waiting and (shortfall := self._shortfall()):
            at_fault = [number for number in self._waiting if shortfalls.of_whole([self.yields[number]])]
            self._discard(self._waiting if self._plan.is_one_whole else at_fault)
            raise shortfall
        if self._waiting:
            self._publish(self._waiting)


def _checked(written: Written, plan: Plan, pool: Pool, notes: list[str]) -> Written:
    stated = Profile.of_tokenizer(plan.tokenizers[-1]) if plan.tokenizers else None
    case = examine(formats.open_shard(written.path), Settings(stated, quick=True), (), pool)
    faults = (found for found in case.findings if found.severity != "note")
    notes += [f"{Path(written.path).name}: {found.code}: " + found.message for found in faults]
    return replace(written, verdict=verdict(case.findings))


def run(
    plan: Plan, job: Job, pool: Pool, progress: Progress, started: Callable[[], None], consent: Consent
) -> JobResult:
    """`started` is called once nothing stands in the way of the work."""
    pool.require_visible(sites.local_inputs(plan))
    found = sites.survey(plan, job.request, consent)
    sites.require_allowed(found)
    plan.prepare(job.request.overwrite, consent.since)
    names = [name for site in found for name in site.claimed_names]
    with claims.claimed(plan.folder, names, job.id) as claim:
        started()
        consent.keep(job, {path: stamp for site in found for path, stamp in site.leaving.items()})
        for site in found:
            if site.finished:
                site.staging.discard_if_ours()
        if plan.check_result and sum(output.size for output in plan.outputs) > _LONG_JOB:
            fingerprint.load_all_soon()
        work = _Run(plan, found, claim, pool, progress)
        work.execute()
    notes = [*plan.notes, *(note for site in found for note in (*site.notes, *site.staging.notes)), *work.notes]
    written = [item for _, done in sorted(work.yields.items()) for item in done.written]
    if plan.check_result:
        written = [_checked(item, plan, pool, notes) if item.status == "written" else item for item in written]
    notes += plan.deliver([Path(file) for item in written for file in item.files])
    counts = sum((Counter(done.counts) for done in work.yields.values()), Counter[str]())
    return JobResult(
        tuple(written), dict(counts), tuple(dict.fromkeys(notes)), tuple(work.replaced), tuple(work.deleted)
    )
