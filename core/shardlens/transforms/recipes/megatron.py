"""Megatron-LM's `preprocess_data.py`: a document for each JSON line, a pair for each key."""

import os
from functools import partial

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Ragged, offsets_of
from shardlens.shards.shard import dtype_for
from shardlens.tokenizers import Tokenizer
from shardlens.transforms import plan
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common, megatron_tokenizers
from shardlens.transforms.recipes.megatron_tokenizers import MegatronOptions, Usage

__all__ = ["MegatronOptions", "plan_megatron"]


def _sentences(key: str, record: common.Record) -> list[str]:
    value = common.value_of(common.fields(record), key)
    return [common.checked_text(text, key) for text in (value if isinstance(value, list) else [value])]


def _encode(usage: Usage, eod: int | None, tokenizer: Tokenizer, documents: list[list[str]]) -> Batch:
    rows = tokenizer.encode_bulk([text for sentences in documents for text in sentences], usage.parse_specials)
    rows = rows.wrap(*usage.marks) if any(usage.marks) else rows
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
            phrase("{@split_sentences} needs NLTK's sentence splitter, which shardlens doesn't include."),
            "Split the text beforehand and give each document as a list of strings: each becomes a sequence.",
        )
    files = text_files.find_inputs(options.inputs, common.JSON_EXTENSIONS, options.encoding)
    tokenizer, usage = megatron_tokenizers.build(options)
    encode = partial(_encode, usage, tokenizer.require_role("eos") if options.append_eod else None)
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
