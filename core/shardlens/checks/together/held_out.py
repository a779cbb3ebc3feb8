"""Which of the shards that are checked together are held out, and whether they can be compared with the others."""

from collections.abc import Sequence
from dataclasses import replace

from shardlens import storage, wording
from shardlens.checks.together.one_shard import Checked, Request
from shardlens.dataset import splits
from shardlens.dataset.parts import TooLong
from shardlens.dataset.passes import Pool, Progress


def compare_splits(checked: Sequence[Checked], request: Request, pool: Pool, progress: Progress) -> None:
    """A held-out shard gets a finding, or says what it was not compared with."""
    paths = [item.report.path for item in checked]
    stated = [item.member.shard.layout.split if item.member else "" for item in checked]
    names = splits.of_shards(paths, stated) if request.splits is None else list(map(request.splits.get, paths))
    named = [(it, name) for it, name in zip(checked, names, strict=True) if name and it.holds_ids]
    training = [item for item, name in named if name == splits.TRAIN]
    held_out = [(item, item.member, name) for item, name in named if name != splits.TRAIN and item.member]
    if not (training and held_out) or "split-leak" in request.ignore:
        return
    whole = [item.member for item in training if item.member]
    broken = [storage.file_name(item.report.path) for item in training if not item.member]
    why = f"{wording.some_of(broken)} did not pass the check" if broken else ""
    if any(it.member and it.member.conventions.packed and it.member.conventions.separator is None for it, _ in named):
        why = "no end mark is known, so only whole rows were compared"
    if request.settings.quick:
        why = "a quick check leaves that out"
    elif any(storage.is_url(item.report.path) for item, _ in named):
        why = "that would download it again"
    elif whole:
        from shardlens.checks.together import leaks

        try:
            for place, found in leaks.leaks(whole, [(member, name) for _, member, name in held_out], pool, progress):
                held_out[place][0].more.append(found)
        except TooLong:
            why = "no marks divide them into documents"
    for item, _, _ in held_out if why else ():
        omitted = f"whether its documents are also in the training data: {why}"
        item.report = replace(item.report, not_checked=(*item.report.not_checked, omitted))
