"""Yuan 2.0's `preprocess_data_yuan.py`: a sample on each line, a pair for each file."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from shardlens import storage, tokenizers
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.options import Option
from shardlens.phrases import Mention, joined
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.tokenizers import Tokenizer
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common, minillm

_DTYPE = np.dtype("<i4")
_COMPARED_SAMPLES = 16  # of each later part; to encode them all would take as long as to write the pair


@dataclass(frozen=True, kw_only=True)
class YuanOptions(common.TextOptions):
    """Yuan 2.0's preprocess_data_yuan.py: a sample on each line, a pair for each file."""

    example = "--input texts/ -o out -t yuan2"
    inputs: Annotated[common.Inputs, Option("A folder of .txt files with a sample on each line, or one such file.")]
    output: Annotated[common.Folder, Option("The folder for the pairs.", "-o --output --output_path")]
    tokenizer: Annotated[common.TokenizerName, Option(flags="-t --tokenizer --tokenizer_path", url="yuan_t")] = "yuan2"
    data_idx: Annotated[
        str | None,
        Option("Files I to J, without J (default: all).", "--data-idx --data_idx", "I[-J]", signed=False),
        Option(label="Files", placeholder="All; or 0, or 0-42"),
    ] = None


def _cleaned(line: common.Record) -> str:
    text = common.line_text(line).removeprefix("<n>").strip()
    return text.replace("<n>", "\n").replace("▃", "").replace("[SEP]", "<sep>")


def _samples(texts: list[str]) -> list[str]:
    return [text for text in texts if text.strip("\n")]


def _encode(tokenizer: Tokenizer, texts: list[str]) -> Batch:
    return minillm.encode_with_end_mark(tokenizer, _samples(texts))


def _holds(file: Source, options: YuanOptions, tokenizer: Tokenizer, pair: Shard) -> bool:
    """Whether a pair has as many samples as the file, and the same ids at its start and at places throughout."""
    if pair.dtype != _DTYPE:
        return False
    seen = 0
    for records in text_files.records_of(file, options.encoding):
        samples = _samples(common.parsed(records, _cleaned, options.skip_bad_lines, Counter()))
        stop = seen + len(samples)
        if stop > pair.boundaries.count:
            return False
        if samples:
            ours = _encode(tokenizer, samples[-_COMPARED_SAMPLES:] if seen else samples).rows
            theirs = pair.sequences(stop - len(ours), stop)
            if not (np.array_equal(ours.lengths, theirs.lengths) and np.array_equal(ours.values, theirs.values)):
                return False
        seen = stop
    return seen == pair.boundaries.count


def _chosen(data_idx: str | None, count: int) -> range:
    if not data_idx:
        return range(count)
    match = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?\s*", data_idx)
    chosen = range(int(match[1]), int(match[2] or int(match[1]) + 1)) if match else range(0)
    if not chosen or chosen.stop > count:
        raise ShardlensError(
            joined([Mention("data_idx", data_idx), f" does not choose among the {count:,} input files."]),
            f"Give one number from 0 to {count - 1}, or a range whose end is left out: 0-{count} is all of them.",
        )
    return chosen


def plan_yuan(options: YuanOptions) -> Plan:
    files = text_files.find_inputs(options.inputs, (".txt",), options.encoding)
    names = [storage.file_name(file.name) for file in files]
    chosen = _chosen(options.data_idx, len(files))
    uses = Counter(names)
    if twice := next((names[number] for number in chosen if uses[names[number]] > 1), None):
        raise ShardlensError(
            f"Two input files are called {twice}, so their outputs would collide.", "Rename one of them."
        )
    tokenizer = tokenizers.load_for_bulk(options.spec())
    tokenizer.require_role("eos")
    outputs = [
        common.output(
            "yuan",
            options,
            tokenizer,
            Packer(f"{names[n]}_document_context"),
            [files[n]],
            _cleaned,
            _encode,
            dtype=_DTYPE,
            records_documents=False,
            adopts=partial(_holds, files[n], options, tokenizer),
        )
        for n in chosen
    ]
    return common.plan_of(outputs, tokenizer, [f"File {n}: {files[n].name}" for n in chosen])
