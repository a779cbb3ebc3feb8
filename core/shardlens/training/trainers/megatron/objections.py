"""The flags that Megatron-LM refuses, and those that are not modelled here."""

import re
from collections.abc import Iterator
from typing import Any

from shardlens.errors import ShardlensError
from shardlens.findings import Finding, finding
from shardlens.training import flags
from shardlens.training.launch import (
    Launch,
    Unmodelled,
    version_in,
)
from shardlens.training.settings import Settings, if_known, offer
from shardlens.training.start import Start
from shardlens.training.trainers.megatron import lengths
from shardlens.training.trainers.megatron.lengths import RAMP, SCHEDULE
from shardlens.training.trainers.megatron.sources import PER_SPLIT, SHARED
from shardlens.wording import without_secrets

VERSION = "megatron_core"
_OLDEST, LAST_WITH_RAMP = (0, 11), (0, 17)
_OTHER_PROGRAMS = re.compile(r"pretrain_(bert|t5|vlm|retro|ict|vision\w*)\.py")
_NO_SHARDS = {"mock_data": "makes up its data", "sft": "reads conversations", "yaml_cfg": "replaces all the flags"}
_OTHER_ORDERS = {
    "fim_data": "rearranges the text of samples at random",
    "decrease_batch_size_if_needed": "changes the batch size with the number of processes",
    "phase_transition_iterations": "starts the order again at each phase",
}
_OTHER_TRAINERS = {
    "is Megatron-DeepSpeed's": ("deepspeed", "deepspeed_config", "train_data_exact_num_epochs", "train_tokens"),
    "was dropped from Megatron-LM in 2023": ("data_impl", "mmap_warmup"),
    "is from a fork": ("train_weighted_split_paths", "train_weighted_split_paths_path", "fim_rate", "dataset"),
}


def require_shards(given: Settings) -> None:
    if name := next(filter(given.is_on, _NO_SHARDS), None):
        raise ShardlensError(
            f"{given.spelled(name)} {_NO_SHARDS[name]}, which is not modelled.", "Check its data by its path."
        )


def _refused(given: Settings, name: str, message: str, advice: str, **more: Any) -> Finding:
    return finding("setting-refused", message, advice, setting=given.spelled(name), **more)


def unmodelled(given: Settings, program: str, version: tuple[int, ...] | None) -> Iterator[Unmodelled]:
    if (loader := given.text("dataloader_type", "single")) != "single":
        why = "shuffles with PyTorch" if loader == "cyclic" else "leaves the order to other code"
        yield Unmodelled(f"{given.spelled('dataloader_type')} {loader}", why, same_indexes=loader == "cyclic")
    yield from (Unmodelled(given.spelled(name), why) for name, why in _OTHER_ORDERS.items() if given.has(name))
    for whose, names in _OTHER_TRAINERS.items():
        why = f"{whose}, so other rules decide the split and the order"
        yield from (Unmodelled(given.spelled(name), why) for name in names if given.has(name))
    if _OTHER_PROGRAMS.fullmatch(program):
        yield Unmodelled(program, "cuts the samples in another way")
    if version and version < _OLDEST:
        yield Unmodelled(f"{VERSION} {given.text(VERSION)}", "asks each source for another number of samples")
    if given.has(RAMP) and not version:
        why = "is followed up to megatron-core 0.17 and ignored from 0.18, and a script does not say which will run it"
        yield Unmodelled(given.spelled(RAMP), why, "Which version is it? " + offer(VERSION, "0.17"), True)


def refusals(start: Start, given: Settings, launch: Launch) -> Iterator[Finding]:
    exclusive = [(SHARED, PER_SPLIT), (SHARED[:1], SHARED[1:]), (PER_SPLIT[:-1], PER_SPLIT[-1:])]
    exclusive += [
        (("split",), PER_SPLIT),
        ((SCHEDULE,), ("global_batch_size",)),
        (("train_iters",), ("train_samples",)),
    ]
    for groups in exclusive:
        if all(names := [next(filter(given.has, group), "") for group in groups]):
            message = f"Megatron-LM stops at an assertion when it has both {' and '.join(map(given.spelled, names))}."
            yield _refused(given, names[0], message, "Leave one of them out.")
    for slip in () if launch.has_other_rules else dict.fromkeys(flags.slips(start, given)):
        yield finding("setting-refused", f"Megatron-LM stops with 'unrecognized arguments' at {slip}.", "Correct that.")
    for paths, weights in dict.fromkeys(launch.prefixes):
        if weights and 0 in weights:
            path = without_secrets(paths[weights.index(0)])
            message = f"{path} has the weight 0, on which Megatron-LM stops with an AssertionError."
            yield _refused(given, "data_path", message, "Take it out of the blend.")
    group = None if given.has("decrease_batch_size_if_needed") else if_known(lambda: lengths.group(start, given))
    if group and (batch := next((it.batch for it in launch.schedule.phases if it.batch % group), None)):
        message = (
            f"A global batch of {batch:,} is no multiple of the micro batch × the data-parallel size ({group:,}), "
            "so Megatron-LM stops at an assertion."
        )
        advice = "Change it, unless the job gets another number of processes than the script says."
        yield _refused(given, "global_batch_size", message, advice, severity="warning")
    if given.has(RAMP) and given.has("train_iters") and (version_in(given, VERSION) or (1,)) <= LAST_WITH_RAMP:
        message = f"This version refuses {given.spelled(RAMP)} together with {given.spelled('train_iters')}."
        yield _refused(given, RAMP, message, f"Give the length with {given.spelled('train_samples')}.")
    if not given.has("eval_interval") and start.script.files:
        message = f"There is no {given.spelled('eval_interval')}, without which recent versions end in a TypeError."
        yield _refused(given, "eval_interval", message, "Add it.", severity="note")
