"""Megatron-LM's pretrain_gpt.py, as of commit d98e8a6: its flags, and its rules."""

import json
import math
import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.findings import Finding, finding
from shardlens.shards.shard import Shard
from shardlens.tokenizers import TokenizerSpec, rank_lists
from shardlens.training import flags
from shardlens.training.blend import Blend, StoredBlend, normalized
from shardlens.training.launch import (
    SPLIT_KEYS,
    TRAIN,
    Cache,
    Draw,
    Launch,
    Outcome,
    Prefixes,
    Unmodelled,
    is_arm,
    seed_of,
    shares_in,
    version_in,
)
from shardlens.training.schedule import Schedule
from shardlens.training.settings import Settings, if_known, offer
from shardlens.training.shell.words import Word
from shardlens.training.start import Start
from shardlens.training.vocabulary import Vocabulary

_SHARED = ("data_path", "data_args_path")
_PER_SPLIT = (*(f"{key}_data_path" for key in SPLIT_KEYS), "per_split_data_args_path")
_SCHEDULE, _RAMP, _VERSION = "step_batch_size_schedule", "rampup_batch_size", "megatron_core"
_LISTS = ("data_path", *_PER_SPLIT[:-1], _RAMP, "tokenizer_special_tokens", "tiktoken_special_tokens")
_OLDEST, _LAST_WITH_RAMP = (0, 11), (0, 17)  # versions of megatron-core
_LAST_EPOCH_APART = 0.8  # the share of it that is used, below which it is shuffled by itself
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}
_GPT_PROGRAMS = re.compile(r"pretrain_(gpt|mamba|hybrid)\.py")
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


def _refused(given: Settings, name: str, message: str, advice: str, **more: Any) -> Finding:
    return finding("setting-refused", message, advice, setting=given.spelled(name), **more)


def _prefixes(given: Settings, name: str, words: Sequence[str]) -> Prefixes:
    try:
        weights = [float(word) for word in words[::2]] if len(words) % 2 == 0 else []
    except ValueError:
        weights = []
    if weights and not any(given.reals(name, words[::2])):
        raise given.invalid(name, "weights above 0")
    return Prefixes(tuple(word.strip() for word in (words[1::2] if weights else words)), tuple(weights) or None)


def _listed_per_split(start: Start, given: Settings) -> tuple[Prefixes, ...]:
    if not given.has(name := _PER_SPLIT[-1]):
        return tuple(_prefixes(given, name, given.words(name)) for name in _PER_SPLIT[:-1])
    try:
        lists = [json.loads(start.read(given.text(name)))[key] or [] for key in SPLIT_KEYS]
        lists = [found.split() if isinstance(found, str) else list(map(str, found)) for found in lists]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise given.invalid(name, f"a JSON file with the keys {', '.join(SPLIT_KEYS)}") from None
    return tuple(_prefixes(given, name, words) for words in lists)


def _data(start: Start, given: Settings) -> tuple[tuple[Prefixes, ...], tuple[float, ...] | None]:
    if not any(map(given.has, _SHARED)):
        prefixes, shares = _listed_per_split(start, given), None
    else:
        name = next(filter(given.has, _SHARED))
        words = given.words(name) if name == "data_path" else start.read(given.text(name)).split()
        prefixes = (_prefixes(given, name, words),) * len(SPLIT_KEYS)
        stated = shares_in(given, re.findall(r"[.0-9]+", given.text("split", "969, 30, 1")))
        shares = tuple(normalized(np.array(stated)).tolist())
    if not prefixes[TRAIN].paths:
        named = next(filter(given.has, (*_SHARED, _PER_SPLIT[0], _PER_SPLIT[-1])), None)
        raise given.invalid(named, "prefixes to train on") if named else given.lacks("data_path", _PER_SPLIT[0])
    return prefixes, shares


def _data_parallel(start: Start, given: Settings) -> int:
    sizes = ("tensor_model_parallel_size", "pipeline_model_parallel_size", "context_parallel_size")
    return max(1, flags.processes(start, given) // math.prod(given.number(name, 1) for name in sizes))


def _group(start: Start, given: Settings) -> int:
    """The samples of one micro batch on every rank."""
    return given.number("micro_batch_size") * _data_parallel(start, given)


def _steps(given: Settings, seq_length: int) -> Schedule:
    entries = " ".join(given.words(_SCHEDULE)).upper().replace(",", " ").split()
    found = [re.fullmatch(r"(\d{1,18}(?:\.\d+)?)([KMBT]?):([1-9]\d{0,8})", entry) for entry in entries]
    steps = sorted((int(float(it[1]) * _UNITS[it[2]]) // seq_length, int(it[3])) for it in found if it)
    if not steps or len(steps) < len(entries) or steps[0][0]:
        raise given.invalid(_SCHEDULE, "entries such as 0:256 10B:512")
    return Schedule.stepped(steps)


def _ramp(given: Settings, batch: int, samples: int) -> Schedule:
    words = given.words(_RAMP)
    first, step, span = map(int, words) if len(words) == 3 and all(map(str.isdecimal, words)) else (0, 0, 0)
    if not (0 < first < batch and step and span) or (batch - first) % step:
        raise given.invalid(_RAMP, "a first batch, a step that leads to the global batch size, and a count of samples")
    count = (batch - first) // step
    starts = (bisect_left(range(span + 1), n, key=lambda taken: int(taken / (span / count))) for n in range(count + 1))
    schedule = Schedule.stepped(zip(starts, range(first, batch + 1, step), strict=True))
    ramped = schedule.iteration_at(min(span, samples))
    return schedule.until(ramped + max(0, samples - schedule.until(ramped).samples) // batch)


def _length(start: Start, given: Settings, seq_length: int, ramps: bool) -> tuple[Schedule, int, int | None]:
    """The schedule, the samples that are asked for, and the batch of an evaluation."""
    samples, iterations = given.number("train_samples", None), given.number("train_iters", None)
    if not samples and not iterations:
        raise given.lacks("train_iters", "train_samples")
    if given.has(_SCHEDULE):
        schedule = _steps(given, seq_length)
        if samples:
            return schedule.until(schedule.iteration_at(samples - 1)), samples, if_known(lambda: _group(start, given))
        return schedule.until(iterations or 0), (iterations or 0) * _group(start, given), _group(start, given)
    if not given.has("global_batch_size") and not given.has("micro_batch_size"):
        raise given.lacks("global_batch_size", "micro_batch_size")
    batch = given.number("global_batch_size", None) or _group(start, given)
    if samples and ramps:
        return _ramp(given, batch, samples), samples, batch
    samples = samples or (iterations or 0) * batch
    return Schedule.constant(batch, samples // batch), samples, batch


def _evaluations(given: Settings, iterations: int, batch: int | None) -> tuple[int | None, int | None]:
    """The samples for validation and for the test."""
    rounds, interval = (
        if_known(lambda: given.number("eval_iters", 100, 0)),
        if_known(lambda: given.number("eval_interval")),
    )
    batch = if_known(lambda: given.number("eval_global_batch_size")) or batch
    if not rounds or not batch:
        return (0, 0) if rounds == 0 else (None, None)
    is_whole = given.has("full_validation") or given.has("multiple_validation_sets")
    return (iterations // interval + 1) * rounds * batch if interval and not is_whole else None, rounds * batch


def _tokenizer(start: Start, given: Settings) -> Vocabulary:
    kind = given.text("tokenizer_type").lower() or ("gpt2bpetokenizer" if given.has("vocab_file") else "")
    if kind.startswith("null"):
        size = given.number("vocab_size")  # until 2025 the end mark came after these ids, and now it is their last
        stated = given.number("null_tokenizer_eod_id", None, 0)
        is_used = any(map(given.has, ("eod_mask_loss", "reset_position_ids", "reset_attention_mask")))
        return Vocabulary(size=size + 1, end_marks=(size - 1, size) * is_used if stated is None else (stated,))
    if kind.startswith(("gpt2bpe", "bertwordpiece")):
        named = Vocabulary.named(start, given.text("vocab_file"), merges=given.text("merge_file"))
        return replace(named, end_spelling="<|endoftext|>", end_marks=() if kind.startswith("bert") else None)
    named = Vocabulary.named(start, given.text("tokenizer_model"), is_file=kind.startswith(("sentence", "gpt", "tik")))
    specials = (*given.words("tokenizer_special_tokens"), *given.words("tiktoken_special_tokens"))
    if kind == "tiktokenizer" and named.spec.name.lower().endswith(".json"):
        usual = rank_lists.Settings()
        count, pattern = given.number("tiktoken_num_special_tokens", usual.specials), given.text("tiktoken_pattern")
        stated_ranks = rank_lists.Settings(given.number("vocab_size", None), count, pattern or usual.pattern, specials)
        return (
            replace(named, spec=TokenizerSpec(stated_ranks.name_with(named.spec.name)))
            if stated_ranks != usual
            else named
        )
    if kind == "sentencepiecetokenizer" and given.has("legacy_tokenizer"):
        return replace(named, added=5, end_marks=())  # its own marks, <EOD> among them
    return replace(named, added=len(specials))


def _vocabulary(start: Start, given: Settings) -> Vocabulary:
    named = _tokenizer(start, given)
    return replace(
        named,
        multiple=given.number("make_vocab_size_divisible_by", 128) * given.number("tensor_model_parallel_size", 1),
        added=named.added + given.number("vocab_extra_ids", 0, 0),
        padded_size=given.number("padded_vocab_size", None),
    )


def _unmodelled(given: Settings, program: str, version: tuple[int, ...] | None) -> Iterator[Unmodelled]:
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
        yield Unmodelled(f"{_VERSION} {given.text(_VERSION)}", "asks each source for another number of samples")
    if given.has(_RAMP) and not version:
        why = "is followed up to megatron-core 0.17 and ignored from 0.18, and a script does not say which will run it"
        yield Unmodelled(given.spelled(_RAMP), why, "Which version is it? " + offer(_VERSION, "0.17"), True)


def _refusals(start: Start, given: Settings, launch: Launch) -> Iterator[Finding]:
    exclusive = [(_SHARED, _PER_SPLIT), (_SHARED[:1], _SHARED[1:]), (_PER_SPLIT[:-1], _PER_SPLIT[-1:])]
    exclusive += [
        (("split",), _PER_SPLIT),
        ((_SCHEDULE,), ("global_batch_size",)),
        (("train_iters",), ("train_samples",)),
    ]
    for groups in exclusive:
        if all(names := [next(filter(given.has, group), "") for group in groups]):
            message = f"Megatron-LM stops at an assertion when it has both {' and '.join(map(given.spelled, names))}."
            yield _refused(given, names[0], message, "Leave one of them out.")
    for paths, weights in dict.fromkeys(launch.prefixes):
        if weights and 0 in weights:
            message = f"{paths[weights.index(0)]} has the weight 0, on which Megatron-LM stops with an AssertionError."
            yield _refused(given, "data_path", message, "Take it out of the blend.")
    group = None if given.has("decrease_batch_size_if_needed") else if_known(lambda: _group(start, given))
    if group and (batch := next((it.batch for it in launch.schedule.phases if it.batch % group), None)):
        message = (
            f"A global batch of {batch:,} is no multiple of the micro batch × the data-parallel size ({group:,}), "
            "so Megatron-LM stops at an assertion."
        )
        advice = "Change it, unless the job gets another number of processes than the script says."
        yield _refused(given, "global_batch_size", message, advice, severity="warning")
    if not given.has("eval_interval") and start.script.files:
        message = f"There is no {given.spelled('eval_interval')}, without which recent versions end in a TypeError."
        yield _refused(given, "eval_interval", message, "Add it.", severity="note")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)


@dataclass(frozen=True, kw_only=True)
class Megatron(Launch):
    name, title = "megatron", "Megatron-LM"
    stale_effect = "leave out new text, read the wrong stretches, or end in an IndexError in mid-run"
    without_validation = "still plans to validate, and recent versions then crash at the first evaluation"

    surplus: float
    fused: bool
    _described: dict[str, list[tuple[str, Mapping[str, Any]]]] = field(default_factory=dict)  # by folder

    @staticmethod
    def is_started_by(words: Sequence[Word]) -> bool:
        program = os.path.basename(words[place].text) if (place := flags.program_at(words)) >= 0 else ""
        named = flags.names_in(words)
        has_length = "seq_length" in named and not named.isdisjoint(("train_iters", "train_samples"))
        return has_length or (program.startswith("pretrain_") and place + 1 < len(words) and place > 0)

    @classmethod
    def read(cls, start: Start) -> Launch:
        given, place = flags.settings_of(start, _LISTS), flags.program_at(start.words)
        if name := next(filter(given.is_on, _NO_SHARDS), None):
            raise ShardlensError(
                f"{given.spelled(name)} {_NO_SHARDS[name]}, which is not modelled.", "Check its data by its path."
            )
        program, version = os.path.basename(start.words[place].text) if place >= 0 else "", version_in(given, _VERSION)
        unmodelled, (prefixes, shares) = tuple(_unmodelled(given, program, version)), _data(start, given)
        seq_length, ramps = given.number("seq_length"), given.has(_RAMP) and (version or (1,)) <= _LAST_WITH_RAMP
        schedule, samples, evaluated = _length(start, given, seq_length, ramps)
        try:
            vocabulary = _vocabulary(start, given)
        except ShardlensError as error:  # the order does not depend on it
            vocabulary = Vocabulary(doubt=error)
        is_known = not program or _GPT_PROGRAMS.fullmatch(program) or unmodelled
        launch = cls(
            start=start,
            given=given,
            seq_length=seq_length,
            seed=seed_of(given),
            schedule=schedule,
            prefixes=prefixes,
            shares=shares,
            sizes=(samples, *_evaluations(given, schedule.iterations, evaluated)),
            vocabulary=vocabulary,
            unmodelled=unmodelled,
            notes=() if is_known else (f"{program} is taken to build its datasets as pretrain_gpt.py does.",),
            surplus=(given.reals("mid_level_dataset_surplus") or [0.005])[0],
            fused=is_arm(given),
        )
        return replace(launch, findings=tuple(_refusals(start, given, launch)))

    def bounds(self, shares: Sequence[float], sequences: int) -> list[int]:
        return [round(end * sequences) for end in accumulate(shares, initial=0.0)]

    def _is_blended(self, split: int) -> bool:
        paths, weights = self.prefixes[split]
        return len(paths) > 1 or bool(weights and self.shares)

    def _planned(self, split: int) -> list[int] | None:
        """The samples of each source, where weights say."""
        weights, size = self.prefixes[split].weights, self.sizes[split]
        return (
            [math.ceil(size * share) for share in normalized(np.array(weights))]
            if weights and size is not None
            else None
        )

    def asked(self, split: int) -> Sequence[int | None]:
        if not self._is_blended(split):
            return [self.sizes[split]]
        if (planned := self._planned(split)) is None:
            return [None] * len(self.prefixes[split].paths)
        return [math.ceil(samples * (1 + self.surplus)) for samples in planned]

    def has_last_epoch_apart(self, draw: Draw) -> bool:
        from_last = (draw.asked or 0) - draw.samples_in(draw.epochs - 1)
        return draw.epochs > 1 and from_last < int(_LAST_EPOCH_APART * draw.samples_in(1))

    def blend(self, draws: Sequence[Draw]) -> Blend:
        if weights := self.prefixes[TRAIN].weights:
            return Blend(normalized(normalized(np.array(weights))), self.fused)
        return Blend(normalized(np.array([float(draw.samples or len(draws) == 1) for draw in draws])), self.fused)

    def available(self, draws: Sequence[Draw]) -> int:
        if not self._is_blended(TRAIN):
            return draws[0].samples
        return sum(self._planned(TRAIN) or ()) or min(self.sizes[TRAIN] or 0, sum(draw.samples for draw in draws))

    def _descriptions(self, folder: str) -> list[tuple[str, Mapping[str, Any]]]:
        """Of each cache in a folder, with its files' stem. The newest is first, being most likely this version's."""
        if folder not in self._described:
            self._described[folder] = []
            files = Path(folder).glob("*Dataset-*-description.txt")
            for file in sorted(filter(os.path.isfile, files), key=os.path.getmtime, reverse=True):
                with suppress(OSError, ValueError, RecursionError):  # then it is not the one that the trainer looks for
                    if isinstance(content := json.loads(file.read_bytes()), dict):
                        self._described[folder].append((str(file).removesuffix("description.txt"), content))
        return self._described[folder]

    def _describes(self, content: Mapping[str, Any], draw: Draw) -> bool:
        """The trainer hashes all of a description, but what it says of the tokenizer changes with each version."""
        wanted = {
            "class": "GPTDataset",
            "dataset_path": draw.source.path,
            "num_samples": draw.asked,
            "index_split": SPLIT_KEYS[draw.split],
            "random_seed": self.seed,
            "sequence_length": self.seq_length,
            "split": self.given.text("split", "969, 30, 1") if self.shares else None,
        }
        name, tokenizer = self.vocabulary.spelled, content.get("tokenizer")
        is_same_tokenizer = not name or not tokenizer or name in _texts(tokenizer)
        return is_same_tokenizer and all(content.get(key) == value for key, value in wanted.items())

    def _cache_folder(self) -> str | None:
        return self.start.locate(path) if (path := self.given.text("data_cache_path")) else None

    def cache(self, draw: Draw) -> Cache | None:
        folder = self._cache_folder() or os.path.join(draw.source.prefix, "cache", "GPTDataset_indices")
        for stem, content in self._descriptions(folder):
            if self._describes(content, draw):
                files = tuple(Path(f"{stem}{part}_index.npy") for part in ("document", "sample", "shuffle"))
                if all(map(os.path.isfile, files)):
                    return Cache(files, stem)
        return None

    def stored_blend(self, draws: Sequence[Draw]) -> StoredBlend | None:
        folder, size, weights = self._cache_folder(), self.available(draws), self.blend(draws).weights
        for stem, content in self._descriptions(folder) if folder else ():
            with suppress(OSError, ValueError, TypeError, KeyError, AttributeError, EOFError):  # then it does not fit
                is_same = all(self._describes(*pair) for pair in zip(content["datasets"], draws, strict=True))
                if is_same and content["size"] == size and np.allclose(content["weights"], weights, 1e-12, 0):
                    arrays = [np.load(f"{stem}dataset_{name}.npy", "r") for name in ("index", "sample_index")]
                    if all(array.shape == (size,) for array in arrays):
                        return StoredBlend(*arrays)
        return None

    def refusal(self, shard: Shard) -> str | None:
        return shard.layout.refusal

    def with_too_little(self, draw: Draw) -> Outcome | None:
        is_by_size = self._is_blended(draw.split) and not self.prefixes[draw.split].weights
        if draw.tokens == 0 and not is_by_size:
            return Outcome("error", "hangs while it counts epochs, with no message")
        return Outcome("error", "aborts at an assertion") if draw.tokens <= 1 or is_by_size else None
