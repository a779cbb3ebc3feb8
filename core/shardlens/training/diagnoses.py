"""The faults of a run as a whole, which no check of one shard can see."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from shardlens import storage, wording
from shardlens.findings import Finding, finding
from shardlens.training import indexes
from shardlens.training.blend import StoredBlend
from shardlens.training.launch import SPLIT_KEYS, SPLIT_TITLES, TRAIN, VALID, Cache, Consequence, Draw, Launch, Source
from shardlens.training.plan import PAIR, Plan
from shardlens.training.results import MOST_EPOCHS
from shardlens.wording import some_of


def _absence(source: Source) -> tuple[str, str] | None:
    """Why the trainer won't find a pair, as a text about one or several prefixes; and what to do."""
    path, prefix = source.path, source.prefix
    if path.startswith("~"):
        return "The trainer does not take ~ for your home folder, so it finds nothing at", "Write the whole path."
    if path.startswith("#"):
        return "A list of prefixes can't have comments: the trainer looks for a pair at", "Take them out."
    if path.endswith(PAIR) and not prefix.endswith(PAIR) and storage.find(prefix + ".idx"):
        return "The trainer adds .bin and .idx to a prefix, so it finds nothing at", "Leave out the ending."
    if found := [ending for ending in PAIR if storage.find(prefix + ending)]:
        if source.shard and source.shard.stored_tokens and ".bin" not in found:
            return "The trainer does not read a .bin that is in pieces, as at", "Join them with cat, in their order."
        return None if ".idx" in found else ("There is a .bin but no .idx at", "Copy its index again.")
    if path.replace(".", "", 1).isdecimal():
        return "The weights and prefixes don't pair up, so the trainer looks for a pair at", "Put one before each."
    if not path.strip():
        return "A backslash before a space, or an empty word, is taken for a prefix:", "Take it out."
    if len(path.split()) > 1:
        return "Quotes make one prefix of several words, and there is no pair at", "Take the quotes off."
    near = [name.removesuffix(".idx") for name in storage.starting_with(prefix) if name.endswith(".idx")]
    near += [name.removesuffix(".idx") for name in storage.starting_with(prefix + "/") if name.endswith(".idx")]
    advice = (
        f"Did you mean {wording.without_secrets(near[0])}?"
        if near
        else "Correct the path, or run this where the job will start."
    )
    return "There is no .bin and .idx pair at", advice


def diagnose_prefixes(plan: Plan) -> Iterator[Finding]:
    absent: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for source in plan.sources.values():
        if found := _absence(source):
            absent[found[0]].append((source.path or "''", found[1]))
    for why, sources in absent.items():
        paths = [path for path, _ in sources]
        yield finding("file-missing", f"{why} {some_of(paths)}.", sources[0][1], missing=paths)


def diagnose_dialects(plan: Plan) -> Iterator[Finding]:
    launch, refused = plan.launch, defaultdict(list)
    for source in plan.sources.values():
        if source.shard and not source.shard.defects and (why := launch.refusal(source.shard)):
            refused[why].append(source)
    for why, sources in refused.items():
        paths, action = (
            [source.path for source in sources],
            sources[0].opened.action("convert", "megatron", format="megatron"),
        )
        yield finding(
            "reader-incompatible",
            f"{launch.title} will refuse {some_of(paths)}: {why}.",
            "Convert it, and train on the copy:" if len(paths) == 1 else "Convert each, and train on the copies:",
            action,
            severity="warning" if launch.has_other_rules else "error",
            reader=launch.title,
            sources=paths,
        )


def _is_sound(source: Source) -> bool:
    return source.shard is not None and source.shard.index is not None and not source.shard.defects


def _with_too_little(launch: Launch, draw: Draw) -> Consequence | None:
    if draw.tokens > launch.seq_length or not _is_sound(draw.source):
        return None
    if (outcome := launch.with_too_little(draw)) is None and launch.sizes[draw.split] != 0:
        outcome = Consequence("error" if draw.split == TRAIN else "warning", "repeats it to fill each sample")
    if outcome and launch.has_other_rules:
        return Consequence("warning", "may hang, crash or do without it")
    return outcome


def diagnose_splits(plan: Plan) -> Iterator[Finding]:
    launch, small = plan.launch, defaultdict(list)
    for draw in chain(*plan.draws):
        if outcome := _with_too_little(launch, draw):
            small[draw.split, outcome].append(draw)
    for (split, outcome), draws in small.items():
        sizes = [
            f"{draw.source.path} ({wording.count(draw.tokens, 'token')} in {draw.sequences.size:,} of its "
            f"{wording.count(draw.source.sequences, 'sequence')})"
            for draw in draws
        ]
        message = (
            f"The {SPLIT_TITLES[split]} split is too small for one sample of {launch.seq_length + 1:,} tokens in "
            f"{some_of(sizes)}. {launch.title} {outcome.what}."
        )
        none = "" if split == TRAIN else ", or none"
        advice = f"Give that split a larger share{none}, or merge" if launch.shares else "Leave out or merge"
        paths = [draw.source.path for draw in draws]
        evidence: dict[str, Any] = {
            "split": SPLIT_KEYS[split],
            "sources": paths,
            "tokens": [draw.tokens for draw in draws],
        }
        yield finding("split-empty", message, f"{advice} the small sources.", severity=outcome.severity, **evidence)
    if not plan.draws[VALID] and launch.without_validation and launch.sizes[VALID] != 0 and not launch.has_other_rules:
        message = f"There is no validation data, but {launch.title} {launch.without_validation}."
        advice = f"Set {launch.given.spelled('eval_iters')} to 0, or give it validation data."
        yield finding("split-empty", message, advice, severity="warning", split=SPLIT_KEYS[VALID], sources=[])


def diagnose_supply(plan: Plan) -> Iterator[Finding]:
    launch, draws = plan.launch, plan.draws[TRAIN]
    if plan.stops_at and all(_is_sound(draw.source) and draw.samples for draw in draws):
        message = (
            f"The run takes {launch.schedule.samples:,} samples, but {launch.title} builds only {plan.available:,}, "
            f"and stops with StopIteration at iteration {plan.stops_at:,} of {launch.schedule.iterations:,}."
        )
        advice = (
            "Without weights it makes one pass over the sources. Give each a weight, or shorten the run."
            if draws[0].asked is None
            else f"Give the run's length with {launch.given.spelled('train_samples')}, as a sum of whole batches."
        )
        yield finding("samples-run-out", message, advice, iteration=plan.stops_at, available=plan.available)


def diagnose_repeats(plan: Plan) -> Iterator[Finding]:
    repeated = sorted(((epochs, path) for path, epochs in plan.passes.items() if epochs > MOST_EPOCHS), reverse=True)
    if repeated:
        message = (
            f"The run goes through {some_of([f'{path} ({epochs:,.2f} times)' for epochs, path in repeated])}. "
            f"Past about {MOST_EPOCHS} passes, a model gains little from a text and starts to learn it by heart."
        )
        advice = (
            "Lower the weight, add data or shorten the run."
            if len(plan.shares) > 1
            else "Add data, or shorten the run."
        )
        paths, epochs = [path for _, path in repeated], [epochs for epochs, _ in repeated]
        yield finding("source-repeated", message, advice, sources=paths, epochs=epochs)


def stale_cache(launch: Launch, stale: Sequence[tuple[Draw, Cache, str]]) -> Finding:
    draw, cache, why = stale[0]
    others = f" So it is with {wording.count(len(stale) - 1, 'more cache')}." if len(stale) > 1 else ""
    message = (
        f"The cached {SPLIT_TITLES[draw.split]} index of {draw.source.path} belongs to other data: {why}.{others} "
        f"{launch.title}{cache.reader and f', in {cache.reader},'} will use it all the same, and {launch.stale_effect}."
    )
    patterns = " ".join(wording.quoted(wording.as_argument(cache.stem)) + "*" for _, cache, _ in stale)
    return finding(
        "stale-cache",
        message,
        f"Delete the files, and the trainer builds them again: rm {patterns}",
        severity="warning" if cache.reader else "error",
        sources=list(dict.fromkeys(draw.source.path for draw, _, _ in stale)),
        files=[str(file) for _, cache, _ in stale for file in cache.files],
    )


def diagnose_caches(plan: Plan, quick: bool) -> Iterator[Finding]:
    launch, stale = plan.launch, defaultdict(list)
    for draw in () if launch.has_other_rules else chain(*plan.draws):
        cache = launch.cache(draw) if launch.sizes[draw.split] and draw.tokens and _is_sound(draw.source) else None
        if (
            cache
            and not launch.start.maker_of(os.path.abspath(cache.files[0]))
            and (why := indexes.misfit(draw, cache, quick))
        ):
            stale[cache.reader].append((draw, cache, why))
    if not launch.has_other_rules and (blend := launch.blend_cache(plan.draws[TRAIN])):
        try:
            StoredBlend.load(blend.files, plan.available)
        except (ValueError, EOFError):
            stale[""].append((plan.draws[TRAIN][0], blend, "the files of its blend are cut short"))
    yield from (stale_cache(launch, found) for found in stale.values())


def diagnose_leaks(plan: Plan) -> Iterator[Finding]:
    """The very same sequences in two splits, which is a note since the settings say so openly."""
    trained = [(storage.real_place(draw.source.prefix), draw.sequences) for draw in plan.draws[TRAIN]]
    shared = [
        draw.source.path
        for draw in chain(*plan.draws[VALID:])
        for place, span in trained
        if place == storage.real_place(draw.source.prefix)
        and max(span.start, draw.sequences.start) < min(span.stop, draw.sequences.stop)
    ]
    if sources := list(dict.fromkeys(shared)):
        message = (
            f"The run both trains and evaluates on {wording.some_of(sources)}, so the loss will look better than it is."
        )
        yield finding(
            "split-leak", message, "Evaluate on other data, or split the source.", severity="note", sources=sources
        )


def of_setup(plan: Plan) -> Iterator[Finding]:
    """All that can stop the trainer, and takes no reading of indexes."""
    diagnoses = (diagnose_prefixes, diagnose_dialects, diagnose_splits, diagnose_supply)
    return chain(plan.launch.findings, *(diagnose(plan) for diagnose in diagnoses))
