"""MiniLLM's `process_data_pretrain.py`: a document on each line, packed into rows."""

import os
from dataclasses import dataclass

from shardlens import tokenizers
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.shards.batch import Batch
from shardlens.tokenizers import Tokenizer
from shardlens.transforms import plan
from shardlens.transforms.packers import ValidThenTrain
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common

_NEWLINE_MARKER = "<@x(x!>"


@dataclass(frozen=True, kw_only=True)
class MinillmOptions(common.TextOptions):
    max_length: int = 512
    dev_num: int = 0
    train_num: int | None = None


def script_input(path: str, name: str) -> str:
    """The scripts take a folder and read one file of it."""
    return os.path.join(path, name) if os.path.isfile(os.path.join(path, name)) else path


def _document(line: common.Record) -> str:
    if not isinstance(line, str):
        raise common.BadRecord("is a table's row, and this recipe reads lines of text")
    return common.checked_text(line, "text").replace(_NEWLINE_MARKER, "\n") + "\n"  # the script keeps the line's end


def encode_with_end_mark(tokenizer: Tokenizer, texts: list[str]) -> Batch:
    return Batch.of(tokenizer.encode_bulk(texts, parse_specials=True).wrap([], [common.require_role(tokenizer, "eos")]))


def plan_minillm(options: MinillmOptions) -> Plan:
    plan.require_positive(max_length=options.max_length, train_num=options.train_num)
    if options.dev_num < 0:
        raise ShardlensError(f"--dev-num is {options.dev_num}.", "Give 0 or more.")
    files = text_files.find_inputs(
        [script_input(path, "data.txt") for path in options.inputs], (".txt",), options.encoding
    )
    tokenizer = tokenizers.load(options.spec())
    common.require_role(tokenizer, "eos")
    packer = ValidThenTrain("train_0", options.max_length, valid_rows=options.dev_num, train_rows=options.train_num)
    output = common.output(
        "minillm", options, tokenizer, packer, files, _document, encode_with_end_mark, records_documents=False
    )
    return Plan([output], "bytes", (), [tokenizer], check_result=True)
