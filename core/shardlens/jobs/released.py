"""How release 9c2df0a named jobs and signed outputs. Users have such files, so nothing here may change."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

import xxhash

from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.transforms.plan import SOURCE_TOKENIZER, Output, describe, digest

_TEXT = "inputs output tokenizer engine encoding skip_bad_lines bos eos "
_OPTIONS = {
    "convert": "paths output format dtype max_tokens tokenizer eos source_dtype force",
    "export": "paths output tokenizer eos source_dtype force",
    "repair": "paths output tokenizer eos vocab_size source_dtype drop_doubled drop_filler drop_duplicates drop_empty",
    "retokenize": "paths output target source map_tokens keep_last_row engine bos eos pad unk "
    "target_bos target_eos target_pad source_dtype force",
    "tokenize megatron": _TEXT + "json_keys append_eod special_tokens tokenizer_type merge_file split_sentences",
    "tokenize minillm": _TEXT + "max_length dev_num train_num",
    "tokenize minillm-dolly": _TEXT
    + "dev_num max_prompt_length max_length only_prompt template template_with_input template_file",
    "tokenize yuan": _TEXT + "data_idx",
    "tokenize delphi": _TEXT + "seq_len column splits chunk_size push_to_hub private",
}
_PART_SIZES = {"convert": 1 << 23, "export": 1 << 20, "retokenize": 1 << 20}  # the others had 1 << 21
_PACKERS = {
    "whole": "Packer",
    "split": "Splitter",
    "rows": "RowPacker",
    "numbered rows": "NumberedRows",
    "valid then train": "ValidThenTrain",
}
_ADDED_TO_RECIPES = ("recipe", "templates", "dataset")


def job_id(folder: str, command: str, options: Mapping[str, Any], chosen: Mapping[str, Any]) -> str:
    """Later options count only once they are `chosen`, so the same command has the same id in every release."""
    named = {name: options[name] for name in _OPTIONS.get(command, "").split()} | dict(sorted(chosen.items()))
    return xxhash.xxh3_64_hexdigest(json.dumps([folder, command, named]).encode())[:8]


def signature(output: Output, command: str, options: Mapping[str, Any], record: Mapping[str, Any]) -> str:
    """What that release gave this output. `record` is the manifest's content, where there is one."""
    settings, recorded = dict(output.settings), record.get("options", {})
    ours, theirs = (str(found.get("dataset")).split()[:-1] for found in (settings, recorded))
    if ours and ours == theirs:  # the same Hub dataset and split; the last word was private to `datasets`
        settings["dataset"] = recorded["dataset"]
    if command.startswith("tokenize "):
        known = (*_OPTIONS.get(command, "").split(), *_ADDED_TO_RECIPES)
        settings = {name: value for name, value in settings.items() if name in known or value != output.defaults[name]}
        settings |= {name: options[name] for name in ("merge_file", "template_file") if name in known}
    elif command == "export":
        settings = {name: value for name, value in settings.items() if name not in ("read_as", "plain_text")}
    format = "megatron" if (command, output.writer.name) == ("repair", "fairseq") else output.writer.name
    packing = dict(output.packer.settings)
    packer = f"{_PACKERS.get(packing.pop('kind'))}({', '.join(f'{name}={value!r}' for name, value in packing.items())})"
    return digest([format, output.dtype.name, packer, settings, output.tokenizer, *map(describe, output.inputs)])


def position(output: Output, command: str, parts_done: int) -> tuple[int, int]:
    """Its checkpoints counted parts, of the sizes that it used."""
    size = _PART_SIZES.get(command, 1 << 21)
    ends = ((number, part.stop) for number, task in enumerate(output.tasks()) for part in task.parts(size))
    return max(islice(ends, parts_done), default=(0, 0))


def flaw(output: Output, command: str) -> str | None:
    """What it could get wrong in such an output."""
    if output.settings.get("plain_text"):
        return "it put JSON lines into a text file"
    if (command, output.writer.name) == ("repair", "fairseq"):
        return "it gave a fairseq pair Megatron's index"
    used = [found for found in (output.tokenizer, output.settings.get(SOURCE_TOKENIZER)) if found]
    by_ranks = [found["size"] for found in used if found.get("engine") in ("tiktoken", "gigatoken")]
    if command not in ("convert", "repair") and set(by_ranks) & {CATALOGUE[name].size for name in ("llama3", "llama4")}:
        return "it differed from this tokenizer's makers on some special tokens and on very long texts"
    return "it could misread the padding, marks or columns of such an input" if _misread(output, command) else None


def _misread(output: Output, command: str) -> bool:
    """Whether it got such an output wrong: it took padding by value, fused cut documents, read all inputs by the
    first one's marks, and dropped a table's other columns."""
    if any(member.shard.table for member in output.members) and (output.carried.columns or output.carried.fields):
        return True
    if command == "repair":
        return False
    every = [member.conventions for member in output.members]
    styles = {(c.separator_leads, c.paired, c.row_overlap) for c in every if c.packed}
    reads_rows = command != "convert" or "sequences" not in output.writer.holds
    pads = [(member.profile, member.conventions.pad) for member in output.members if command != "convert"]
    pads_with_text = any(profile and pad is not None and profile.is_text(pad) for profile, pad in pads)
    return len(styles) > 1 or pads_with_text or (reads_rows and any(conventions.truncated for conventions in every))
