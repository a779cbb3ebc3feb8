"""Check a run: each source as `check` does, under what the trainer will assume of it, and then the whole."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse

from shardlens import findings as levels, storage, wording
from shardlens.checks.case import Settings
from shardlens.checks.report import ShardReport
from shardlens.checks.together.one_shard import Request
from shardlens.checks.together.run import check_all
from shardlens.dataset import splits
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.passes import Pool, Progress
from shardlens.errors import ShardlensError
from shardlens.findings import Finding, by_severity, finding
from shardlens.phrases import phrase
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.tokenizers.models import Model
from shardlens.training import diagnoses
from shardlens.training.launch import VALID
from shardlens.training.plan import Plan
from shardlens.training.results import Preflight, is_about_the_runs_mark


def _profile(plan: Plan) -> tuple[Profile | None, list[Finding]]:
    vocabulary = plan.launch.vocabulary
    try:
        return vocabulary.profile(), []
    except ShardlensError as error:
        message = error.message + " The ids were not checked against it."
        advice = error.fix + phrase(" To check with a copy, name it with {@tokenizer}.")
        return None, [finding("tokenizer-unavailable", message, advice, tokenizer=vocabulary.spelled)]


def _settings(plan: Plan, profile: Profile | None, model: Model | None, quick: bool) -> Settings:
    vocabulary = plan.launch.vocabulary
    ends, sizes = vocabulary.ends(profile), (vocabulary.rows(profile), model.vocab_size if model else None)
    if profile and ends:
        profile = replace(profile, roles=replace(profile.roles, eos=ends[0]))
    roles = tuple(("eos", str(token)) for token in ends[:1])
    size = min(filter(None, sizes), default=None)
    return Settings(profile, size, quick, roles=roles, judges_text=True, model=model)


def _wrong_marks(plan: Plan, shards: Sequence[ShardReport], ends: Sequence[int]) -> Iterator[Finding]:
    paths, seen = {source.index_path: source.path for source in plan.sources.values()}, defaultdict(list)
    for shard in shards:
        for found in filter(is_about_the_runs_mark, shard.findings):
            seen[found.evidence["found"]].append(paths.get(shard.path, shard.path))
    for token, sources in seen.items():
        have = "have no end mark" if token is None else f"end with id {token}"
        message = (
            f"The run's end mark is id {ends[0]}, but the documents of {wording.some_of(sources)} {have}. The model "
            "will not learn to stop with its own mark, and masks and positions will not be reset between documents."
        )
        advice = "Name the tokenizer that the data was written with, or tokenize it again with the run's end mark."
        yield finding("end-mark-mismatch", message, advice, role="eos", stated=ends[0], found=token, sources=sources)


def _without(shard: ShardReport, accepted: Collection[int]) -> ShardReport:
    """The trainer may take another end mark than the check was told of; another tokenizer has its own anyway."""
    is_foreign = any(found.code == "tokenizer-mismatch" for found in shard.findings)

    def is_needless(found: Finding) -> bool:
        return is_about_the_runs_mark(found) and (is_foreign or found.evidence["found"] in accepted)

    kept = tuple(filterfalse(is_needless, shard.findings))
    return shard if shard.error else replace(shard, findings=kept, verdict=levels.verdict(kept))


def _omissions(plan: Plan, settings: Settings) -> Iterator[str]:
    launch = plan.launch
    for found in launch.unmodelled:
        what = "the exact mixture" if found.same_indexes else "the exact mixture, and the trainer's caches"
        yield f"{what}: {found.option} {found.why}"
    if launch.unknown_caches:
        yield f"the trainer's caches: {launch.unknown_caches}"
    if settings.vocab_size is None:
        yield "the ids against the size of the embedding: that is not known"
    if launch.sizes[VALID] is None and plan.draws[VALID] and not launch.has_other_rules:
        yield "the trainer's caches for validation: the number of its samples is not known"


def _splits(plan: Plan) -> dict[str, str]:
    """By index. A source that is cut into splits counts as for training."""
    named = zip(plan.draws[::-1], list(splits.WORDS)[::-1], strict=True)
    return {draw.source.index_path: name for draws, name in named for draw in draws}


def check_run(
    plan: Plan, model: Model | None, quick: bool, ignore: Collection[str], pool: Pool, progress: Progress
) -> Preflight:
    launch, (profile, unavailable) = plan.launch, _profile(plan)
    settings, ends = _settings(plan, profile, model, quick), launch.vocabulary.ends(profile)
    indexes = [source.index_path for source in plan.sources.values() if storage.find(source.index_path)]
    request = Request(settings, {*ignore, "reader-incompatible"}, is_listed_in_full=True, splits=_splits(plan))
    checked = check_all(Dataset(indexes), request, pool, progress).shards if indexes else ()
    shards = tuple(_without(shard, ends) for shard in checked)
    findings = (
        *diagnoses.of_setup(plan),
        *diagnoses.diagnose_repeats(plan),
        *diagnoses.diagnose_leaks(plan),
        *diagnoses.diagnose_caches(plan, quick),
        *_wrong_marks(plan, shards, ends),
        *unavailable,
    )
    return Preflight(
        trainer=launch.name,
        seq_length=launch.seq_length,
        global_batch_size=launch.schedule.last_batch,
        iterations=launch.schedule.iterations,
        samples=plan.samples,
        tokens=plan.samples * launch.seq_length,
        tokenizer=wording.without_secrets(launch.vocabulary.spec.name) or None,
        vocab_size=settings.vocab_size,
        sources=plan.shares,
        valid_only_sources=plan.held_out,
        findings=by_severity(found for found in findings if found.code not in ignore),
        shards=shards,
        not_checked=tuple(_omissions(plan, settings)),
        notes=launch.notes,
        trainer_title=launch.title,
    )
