"""Megatron-LM's `preprocess_data.py`: a document for each JSON line, a pair for each key."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from shardlens import arguments, tokenizers
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.options import Option
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Ragged, offsets_of
from shardlens.shards.shard import dtype_for
from shardlens.tokenizers import Tokenizer
from shardlens.transforms import plan
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common

# Whether a --tokenizer-type goes through transformers, which adds special tokens and finds them in text.
_TYPES = {
    "huggingfacetokenizer": True,
    "gpt2bpetokenizer": True,
    "bertwordpiecelowercase": True,
    "bertwordpiececase": True,
    "sentencepiecetokenizer": False,
    "gptsentencepiecetokenizer": False,
    "llama2tokenizer": False,
    "tiktokenizer": False,
}


@dataclass(frozen=True, kw_only=True)
class MegatronOptions(common.TextOptions):
    """Megatron-LM's preprocess_data.py: a document for each JSON line."""

    example = "--input corpus.jsonl -o out/corpus -t gpt2 --append-eod"
    inputs: Annotated[common.Inputs, Option("JSON lines (also .gz or .zst) or Parquet: a file, folder or glob.")]
    output: Annotated[str, arguments.OUTPUT, Option("Writes PREFIX_KEY_document.bin.", "-o --output --output-prefix")]
    tokenizer: Annotated[common.TokenizerName, Option(flags="-t --tokenizer --tokenizer-model --vocab-file")]
    json_keys: Annotated[Sequence[str], Option("A pair for each.", metavar="KEY...", label="JSON keys")] = ("text",)
    append_eod: Annotated[bool, Option("End each document with the end mark.", label="Append the end mark")] = False
    special_tokens: Annotated[
        bool,
        Option("Let the tokenizer add its own marks.", "--tokenizer-hf-no-include-special-tokens"),
        Option(label="Leave out the tokenizer's own marks", url="no_specials"),
    ] = True
    tokenizer_type: Annotated[str, Option("As in the script.", metavar="TYPE", advanced=True)] = "HuggingFaceTokenizer"
    merge_file: Annotated[
        str | None, Option("The merges.txt of a vocab.json.", metavar="FILE", kind="input", advanced=True, signed=False)
    ] = None
    split_sentences: Annotated[bool, Option("Refused: give each document as a list of strings.", hidden=True)] = False


def _sentences(key: str, record: common.Record) -> list[str]:
    value = common.value_of(common.fields(record), key)
    return [common.checked_text(text, key) for text in (value if isinstance(value, list) else [value])]


def _encode(
    parse_specials: bool, wrap: bool, eod: int | None, tokenizer: Tokenizer, documents: list[list[str]]
) -> Batch:
    rows = tokenizer.encode_bulk([text for sentences in documents for text in sentences], parse_specials)
    rows = rows.wrap(*tokenizer.template) if wrap else rows
    has_ids = rows.lengths > 0  # text that gives no ids gives no sequence either
    ends = offsets_of(has_ids)[offsets_of(np.fromiter(map(len, documents), np.int64))[1:]]
    rows = Ragged(rows.values, np.append(0, rows.offsets[1:][has_ids]))
    if eod is not None:
        last = ends[np.diff(ends, prepend=0) > 0] - 1
        rows = rows.insert(last, rows.lengths[last], eod)
    return Batch(rows.values.astype(dtype_for(tokenizer.size)), rows.offsets[1:], ends)


def plan_megatron(options: MegatronOptions) -> Plan:
    if options.split_sentences:
        raise ShardlensError(
            "--split-sentences needs NLTK's sentence splitter, which shardlens doesn't include.",
            "Split the text beforehand and give each document as a list of strings: each becomes a sequence.",
        )
    kind = options.tokenizer_type.lower()
    if kind not in _TYPES:
        raise ShardlensError(
            f"--tokenizer-type {options.tokenizer_type} is not supported.", f"Use one of {', '.join(_TYPES)}."
        )
    files = text_files.find_inputs(options.inputs, common.JSON_EXTENSIONS, options.encoding)
    lowercase = {"bertwordpiecelowercase": True, "bertwordpiececase": False}.get(kind)
    tokenizer = tokenizers.load(replace(options.spec(), merges=options.merge_file, lowercase=lowercase))
    eod = common.require_role(tokenizer, "eos") if options.append_eod else None
    encode = partial(_encode, _TYPES[kind], _TYPES[kind] and options.special_tokens, eod)
    path, last = plan.local_path(options.output), os.path.basename(options.output)
    folder, name = {"": (path, "corpus"), ".": (path, "")}.get(last, (path.parent, path.name))
    outputs = [
        common.output(
            "megatron",
            options,
            tokenizer,
            Packer(f"{name}_{key.replace('/', '_')}_document"),
            files,
            partial(_sentences, key),
            encode,
            partial(common.records, files, options.encoding, [key]),
            {"json_keys": [key]},
            folder=folder,
        )
        for key in dict.fromkeys(options.json_keys)
    ]
    return common.plan_of(outputs, tokenizer)
