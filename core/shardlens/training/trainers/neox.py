"""GPT-NeoX, as of commit ea7aefd: its YAML files, and its rules."""

import math
import operator
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from shardlens import wording
from shardlens.errors import ShardlensError
from shardlens.findings import Finding, Severity, finding
from shardlens.shards.shard import Shard
from shardlens.training import flags
from shardlens.training.blend import Blend, normalized
from shardlens.training.launch import (
    SPLIT_KEYS,
    TRAIN,
    USUAL_SPLIT,
    Cache,
    Consequence,
    Draw,
    Launch,
    Prefixes,
    Rival,
    Source,
    Unmodelled,
    is_arm,
    seed_of,
    shares_in,
    version_in,
)
from shardlens.training.schedule import Schedule
from shardlens.training.settings import Settings, if_known, key_of, offer, unresolved
from shardlens.training.shell.words import Word
from shardlens.training.start import Start
from shardlens.training.vocabulary import Vocabulary

_ENDINGS = (".yml", ".yaml", ".json")
_SURPLUS = 1.005
_EXACT_SUM_SINCE = (3, 12)  # of Python
_ENCODINGS = {"gpt2": "gpt2", "r50k_base": "gpt2", "cl100k_base": "cl100k"}  # tiktoken's that the catalogue has
_MICRO, _ACCUMULATION = "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"
_HOST_CHOICES = ("include", "exclude", "num_nodes", "num_gpus")
_CACHE_NAMES = {"packedpi_ac_": "", "": "versions before August 2024"}


def _loaded(start: Start, path: str) -> Mapping[Any, Any]:
    import yaml

    try:
        content = yaml.safe_load(start.read(path))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f" (line {mark.line + 1}: {problem})" if mark else ""
        raise ShardlensError(f"{path} is not readable YAML{where}.", "Correct it, and save it as UTF-8.") from error
    if not isinstance(content, dict):
        raise ShardlensError(f"{path} holds no settings.", "Give the YAML files that deepy.py is given.")
    return content


def _settings(start: Start) -> tuple[Settings, list[Finding]]:
    words = start.words[flags.program_at(start.words) + 1 :]
    words = words[1:] if words and words[0].text.endswith(".py") else words
    folder = next((after for word, after in pairwise(words) if word.text in ("-d", "--conf_dir")), None)
    values, first_in, findings = dict[str, list[Word]](), dict[str, str](), []
    for before, word in pairwise([Word(""), *words]):
        is_file = word.text.lower().endswith(_ENDINGS)
        if word.doubt and (word is folder or is_file or (word.is_open and not before.text.startswith("-"))):
            raise unresolved(f"Which YAML files {start.origin} names", word.doubt)
        if not is_file:
            continue
        path = os.path.join(folder.text if folder else "", word.text)
        for spelled, value in _loaded(start, path).items():
            if first_in.setdefault(key := key_of(str(spelled)), path) != path and key == spelled:
                message = f"{key} is in both {first_in[key]} and {path}, and GPT-NeoX refuses a key that comes twice."
                findings.append(finding("setting-refused", message, "Keep it in one of them.", setting=key))
            items = value if isinstance(value, list) else [value]
            values[key] = [Word("…" if isinstance(item, dict | list) else str(item)) for item in items]
            if value is None:
                del values[key]
    return start.settings(values), findings


def _data_parallel(start: Start, given: Settings) -> int:
    gpus = given.number("global_num_gpus", None)
    is_chosen = any(map(given.has, _HOST_CHOICES)) or any(re.match("-H|--hostfile", it.text) for it in start.words)
    if gpus is None and given.has("hostfile") and not is_chosen:
        hosts = if_known(lambda: start.read(given.text("hostfile"))) or ""
        gpus = sum(map(int, re.findall(r"(?m)^\s*[^#\s]+\s+slots=(\d{1,6})", hosts))) or None
    if gpus is None:
        raise ShardlensError(
            f"The batch size depends on the number of GPUs, which {given.origin} leaves to the machine.",
            offer("global_num_gpus", "N"),
        )
    return max(1, gpus // given.number("model_parallel_size", 1) // max(1, given.number("pipe_parallel_size", 1, 0)))


def _batch(start: Start, given: Settings) -> tuple[int, list[Finding]]:
    def product() -> int:
        return given.number(_MICRO) * given.number(_ACCUMULATION, 1) * _data_parallel(start, given)

    if (batch := given.number("train_batch_size", None)) is None:
        return product(), []
    if (expected := if_known(product)) in (None, batch):
        return batch, []
    message = (
        f"train_batch_size is {batch:,}, but {_MICRO} × {_ACCUMULATION} × the data-parallel size is {expected:,}. "
        "GPT-NeoX stops at an assertion."
    )
    return batch, [finding("setting-refused", message, "Leave train_batch_size out.", setting="train_batch_size")]


def _prefixes(given: Settings, key: str) -> Prefixes:
    paths, name = given.words(f"{key}_data_paths"), f"{key}_data_weights"
    weights = given.reals(name) if given.has(name) else [1.0] * len(paths)
    if paths and (len(weights) != len(paths) or not any(weights)):
        raise given.invalid(name, f"a weight for each of {wording.count(len(paths), 'path')}, and one above 0")
    return Prefixes(tuple(paths), tuple(weights) if paths else None)


def _data(given: Settings) -> tuple[tuple[Prefixes, ...], tuple[float, ...] | None, list[Finding]]:
    listed = [given.has(f"{key}_data_paths") for key in SPLIT_KEYS]
    findings = []
    if any(listed) and (not all(listed) or given.has("data_path")):
        message = "GPT-NeoX takes either data_path, or all of train_data_paths, valid_data_paths and test_data_paths."
        findings.append(finding("setting-refused", message, "Give it one or the other.", setting="train_data_paths"))
    if given.words("train_data_paths"):
        return tuple(_prefixes(given, key) for key in SPLIT_KEYS), None, findings
    if not given.has("data_path"):
        raise given.lacks("data_path", "train_data_paths")
    split = " ".join(given.words("split")) or USUAL_SPLIT
    shares = shares_in(given, split.split("," if "," in split else "/")[:3])
    shares = tuple(share / sum(shares) for share in shares)
    return (Prefixes((given.text("data_path"),)),) * len(SPLIT_KEYS), shares, findings


def _vocabulary(start: Start, given: Settings) -> Vocabulary:
    kind, file = given.text("tokenizer_type", "GPT2BPETokenizer").lower(), given.text("vocab_file")
    if kind == "charleveltokenizer":
        named = Vocabulary(size=512, end_marks=(0,))
    elif kind == "tiktokentokenizer":
        named = Vocabulary.named(start, _ENCODINGS.get(file, file), is_file=False)
    elif kind.startswith("hfgpt2tokenizer"):
        named = Vocabulary.named(start, file or "gpt2", is_file=False)
    else:
        named = Vocabulary.named(start, file, merges=given.text("merge_file") if kind == "gpt2bpetokenizer" else "")
    multiple = given.number("make_vocab_size_divisible_by", 128) * given.number("model_parallel_size", 1)
    return replace(named, multiple=multiple, end_spelling="<|endoftext|>")


def _unmodelled(given: Settings) -> Iterator[Unmodelled]:
    for name, usual in (("pack_impl", "packed"), ("dataset_impl", "gpt2")):
        if (value := given.text(name, usual)) != usual:
            yield Unmodelled(f"{name}: {value}", "cuts the samples in another way")
    if given.has("train_epochs"):
        yield Unmodelled("train_epochs", "replays one epoch, whose length depends on the data loader")
    if given.is_on("weight_by_num_documents") and given.has("train_data_paths"):
        yield Unmodelled("weight_by_num_documents", "takes weights from the data, whose last bits decide the order")


def _reader(given: Settings) -> Iterator[Finding]:
    if given.text("data_impl", "infer") == "infer":
        message = (
            "data_impl is left to be inferred. Since September 2023 GPT-NeoX then prints 'Unknown dataset "
            "implementation: mmap', and ends in an AttributeError."
        )
        yield finding("setting-refused", message, "Set data_impl to mmap.", severity="warning", setting="data_impl")


def _in_turn(weights: Sequence[float]) -> float:
    """Python's `sum` before 3.12."""
    return reduce(operator.add, weights)


@dataclass(frozen=True, kw_only=True)
class NeoX(Launch):
    name, title = "neox", "GPT-NeoX"
    stale_effect = "leave out new text or read the wrong stretches, without an error"

    python: tuple[int, ...] | None  # the version that runs it, where the user has said
    fused: bool
    chops: bool

    @staticmethod
    def is_started_by(words: Sequence[Word]) -> bool:
        names = [word.text.lower() for word in words]
        return any(name.endswith("deepy.py") for name in names) or all(name.endswith(_ENDINGS) for name in names)

    @classmethod
    def read(cls, start: Start) -> Launch:
        given, twice = _settings(start)
        unmodelled = tuple(_unmodelled(given))
        if unmodelled and not given.has("data_path") and not given.has("train_data_paths"):
            raise ShardlensError(f"{unmodelled[0].option} is not modelled.", "Check its shards by their paths.")
        (prefixes, shares, misnamed), (batch, mismatched) = _data(given), _batch(start, given)
        if not given.has("train_iters") and not given.has("train_epochs"):
            raise given.lacks("train_iters", "train_epochs")
        iterations, each = given.number("train_iters", 1), given.number("eval_iters", 100, 0) * batch
        return cls(
            start=start,
            given=given,
            seq_length=given.number("seq_length"),
            seed=seed_of(given),
            schedule=Schedule.constant(batch, iterations),
            prefixes=prefixes,
            shares=shares,
            sizes=(iterations * batch, (iterations // given.number("eval_interval", 1000) + 1) * each, each),
            vocabulary=_vocabulary(start, given),
            findings=(*twice, *misnamed, *mismatched, *_reader(given)),
            unmodelled=unmodelled,
            python=version_in(given, "python"),
            chops=not given.has("allow_chopped") or given.is_on("allow_chopped"),
            fused=is_arm(given),
        )

    def sized(self, sources: Mapping[str, Source]) -> Launch:
        launch, (paths, _), given = self, self.prefixes[TRAIN], self.given
        if any(found.option == "weight_by_num_documents" for found in self.unmodelled) and len(paths) > 1:
            shares = normalized(np.array([float(sources[path].sequences) for path in paths]))
            weights = shares ** (given.reals("weighted_sampler_alpha") or [1])[0] * (1 - shares)
            if weights.any():
                launch = replace(launch, prefixes=(Prefixes(paths, tuple(weights.tolist())), *self.prefixes[1:]))
        if given.has("train_epochs"):
            batch = self.schedule.last_batch
            samples = sum(replace(draw, asked=None).samples for draw in self.draws(sources, TRAIN))
            iterations = max(1, samples * given.number("train_epochs") // batch)
            launch = replace(
                launch, schedule=Schedule.constant(batch, iterations), sizes=(iterations * batch, None, None)
            )
        return launch

    def bounds(self, shares: Sequence[float], sequences: int) -> list[int]:
        ends = list(accumulate(round(share * sequences) for share in shares))
        return [0, *(max(0, end - (ends[-1] - sequences)) for end in ends)]

    def _weights(self, split: int, is_sum_exact: bool | None = None) -> list[float]:
        weights = self.prefixes[split].weights or (1.0,)
        is_sum_exact = (self.python or ()) >= _EXACT_SUM_SINCE if is_sum_exact is None else is_sum_exact
        total = math.fsum(weights) if is_sum_exact else _in_turn(weights)
        return [weight / total for weight in weights]

    def asked(self, split: int) -> Sequence[int | None]:
        size = self.sizes[split]
        if self.shares or size is None:
            return [size] * len(self.prefixes[split].paths)
        return [math.ceil(size * weight * _SURPLUS) for weight in self._weights(split)]

    def blend(self, draws: Sequence[Draw]) -> Blend:
        return Blend(normalized(np.array(self._weights(TRAIN))), self.fused)

    def rival(self, draws: Sequence[Draw]) -> Rival | None:
        other = Blend(normalized(np.array(self._weights(TRAIN, is_sum_exact=True))), self.fused)
        if self.python or np.array_equal(other.weights, self.blend(draws).weights):
            return None
        why = "the version of Python that runs GPT-NeoX, since 3.12 adds up train_data_weights more exactly"
        return Rival(other, why, offer("python", "3.10"))

    def available(self, draws: Sequence[Draw]) -> int:
        return sum(max(0, draw.samples - 1) for draw in draws)

    def restart(self, available: int) -> int:
        """It drops the last group of micro batches that is not whole."""
        group = self.schedule.last_batch // self.given.number(_ACCUMULATION, 1)
        return available - available % max(group, 1)

    def cache(self, draw: Draw) -> Cache | None:
        name = SPLIT_KEYS[draw.split] + ("" if self.shares else f"_{draw.number}")
        key = f"{draw.source.prefix}_{name}_indexmap_{draw.asked}ns_{self.seq_length}sl_{self.seed}s_"
        for packing, reader in _CACHE_NAMES.items():
            stem = key + (packing if self.chops else packing.removesuffix("ac_"))
            files = tuple(Path(f"{stem}{part}_idx.npy") for part in ("doc", "sample", "shuffle"))
            if all(map(os.path.isfile, files)):
                return Cache(files, stem, reader)
        return None

    def refusal(self, shard: Shard) -> str | None:
        implementation = self.given.text("data_impl", "mmap")
        if (shard.layout.name == "tntidx") != (implementation in ("cached", "lazy")) and implementation != "infer":
            return f"it has the {shard.layout.name.upper()} index, which data_impl: {implementation} does not read"
        if shard.layout.dialect == "fairseq":
            return "it has fairseq's index"
        return f"it has no dtype code for {shard.dtype.name}" if shard.dtype.name in ("uint32", "uint64") else None

    def with_too_little(self, draw: Draw) -> Consequence | None:
        if not draw.sequences.size and self.shares:
            severities: tuple[Severity, ...] = ("error", "warning" if self.sizes[draw.split] else "note", "note")
            return Consequence(severities[draw.split], "drops that split without a word")
        if draw.tokens <= 1:
            return Consequence("error", "aborts at an assertion" if draw.tokens else "hangs while it counts epochs")
        return None
