"""Yuan 2.0's `preprocess_data_yuan.py`: a sample on each line, a pair for each file."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from shardlens import storage, tokenizers
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.options import Option
from shardlens.shards.batch import Batch
from shardlens.tokenizers import Tokenizer
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common, minillm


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


def _encode(tokenizer: Tokenizer, texts: list[str]) -> Batch:
    return minillm.encode_with_end_mark(tokenizer, [text for text in texts if text.strip("\n")])


def _chosen(data_idx: str | None, count: int) -> range:
    if not data_idx:
        return range(count)
    match = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*-\s*([0-9]{1,9}))?\s*", data_idx)
    chosen = range(int(match[1]), int(match[2] or int(match[1]) + 1)) if match else range(0)
    if not chosen or chosen.stop > count:
        raise ShardlensError(
            f"--data-idx {data_idx} does not choose among the {count:,} input files.",
            f"Give one number from 0 to {count - 1}, or a range whose end is left out: 0-{count} is all of them.",
        )
    return chosen


def plan_yuan(options: YuanOptions) -> Plan:
    files = text_files.find_inputs(options.inputs, (".txt",), options.encoding)
    names = [storage.file_name(file.name) for file in files]
    chosen = _chosen(options.data_idx, len(files))
    if twice := next((names[number] for number in chosen if names.count(names[number]) > 1), None):
        raise ShardlensError(
            f"Two input files are called {twice}, so their outputs would collide.", "Rename one of them."
        )
    tokenizer = tokenizers.load(options.spec())
    common.require_role(tokenizer, "eos")
    pairs: dict[str, Any] = {"dtype": np.dtype("<i4"), "records_documents": False, "adopts_whole_pairs": True}
    outputs = [
        common.output(
            "yuan", options, tokenizer, Packer(f"{names[n]}_document_context"), [files[n]], _cleaned, _encode, **pairs
        )
        for n in chosen
    ]
    return common.plan_of(outputs, tokenizer, [f"File {n}: {files[n].name}" for n in chosen])
