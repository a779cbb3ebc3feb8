"""What GPT-NeoX's YAML files say, and what it refuses in them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from shardlens import wording
from shardlens.errors import ShardlensError
from shardlens.findings import Finding, finding
from shardlens.training import flags
from shardlens.training.launch import (
    SPLIT_KEYS,
    USUAL_SPLIT,
    Prefixes,
    Unmodelled,
    shares_in,
)
from shardlens.training.settings import Settings, if_known, key_of, offer, unresolved
from shardlens.training.shell.words import Word
from shardlens.training.start import Start
from shardlens.training.vocabulary import Vocabulary

ENDINGS = (".yml", ".yaml", ".json")
_ENCODINGS = {"gpt2": "gpt2", "r50k_base": "gpt2", "cl100k_base": "cl100k"}  # tiktoken's that the catalogue has
_MICRO, ACCUMULATION = "train_micro_batch_size_per_gpu", "gradient_accumulation_steps"
_HOST_CHOICES = ("include", "exclude", "num_nodes", "num_gpus")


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


def settings_of(start: Start) -> tuple[Settings, list[Finding]]:
    words = start.words[flags.program_at(start.words) + 1 :]
    words = words[1:] if words and words[0].text.endswith(".py") else words
    folder = next((after for word, after in pairwise(words) if word.text in ("-d", "--conf_dir")), None)
    values, first_in, findings = dict[str, list[Word]](), dict[str, str](), []
    for before, word in pairwise([Word(""), *words]):
        is_file = word.text.lower().endswith(ENDINGS)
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


def batch_of(start: Start, given: Settings) -> tuple[int, list[Finding]]:
    def product() -> int:
        return given.number(_MICRO) * given.number(ACCUMULATION, 1) * _data_parallel(start, given)

    if (batch := given.number("train_batch_size", None)) is None:
        return product(), []
    if (expected := if_known(product)) in (None, batch):
        return batch, []
    message = (
        f"train_batch_size is {batch:,}, but {_MICRO} × {ACCUMULATION} × the data-parallel size is {expected:,}. "
        "GPT-NeoX stops at an assertion."
    )
    return batch, [finding("setting-refused", message, "Leave train_batch_size out.", setting="train_batch_size")]


def _prefixes(given: Settings, key: str) -> Prefixes:
    paths, name = given.words(f"{key}_data_paths"), f"{key}_data_weights"
    weights = given.reals(name) if given.has(name) else [1.0] * len(paths)
    if paths and (len(weights) != len(paths) or not any(weights)):
        raise given.invalid(name, f"a weight for each of {wording.count(len(paths), 'path')}, and one above 0")
    return Prefixes(tuple(paths), tuple(weights) if paths else None)


def data_of(given: Settings) -> tuple[tuple[Prefixes, ...], tuple[float, ...] | None, list[Finding]]:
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


def vocabulary_of(start: Start, given: Settings) -> Vocabulary:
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


def unmodelled_in(given: Settings) -> Iterator[Unmodelled]:
    for name, usual in (("pack_impl", "packed"), ("dataset_impl", "gpt2")):
        if (value := given.text(name, usual)) != usual:
            yield Unmodelled(f"{name}: {value}", "cuts the samples in another way")
    if given.has("train_epochs"):
        yield Unmodelled("train_epochs", "replays one epoch, whose length depends on the data loader")
    if given.is_on("weight_by_num_documents") and given.has("train_data_paths"):
        yield Unmodelled("weight_by_num_documents", "takes weights from the data, whose last bits decide the order")


def doubts_on_reader(given: Settings) -> Iterator[Finding]:
    if given.text("data_impl", "infer") == "infer":
        message = (
            "data_impl is left to be inferred. Since September 2023 GPT-NeoX then prints 'Unknown dataset "
            "implementation: mmap', and ends in an AttributeError."
        )
        yield finding("setting-refused", message, "Set data_impl to mmap.", severity="warning", setting="data_impl")
