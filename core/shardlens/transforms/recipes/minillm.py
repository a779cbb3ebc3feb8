"""MiniLLM's `process_data_pretrain.py`: a document on each line, packed into rows."""

import os
from dataclasses import dataclass
from typing import Annotated

from shardlens import tokenizers
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.options import Option, require_positive
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.tokenizers import Tokenizer
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common
from shardlens.transforms.row_packers import ValidThenTrain

_NEWLINE_MARKER = "<@x(x!>"

# As both of MiniLLM's scripts spell them.
Inputs = Annotated[common.Inputs, Option(flags="--input --data-dir")]
Folder = Annotated[common.Folder, Option("The folder for train_0 and valid_0.")]
TokenizerName = Annotated[common.TokenizerName, Option(flags="-t --tokenizer --model-path")]
DevNum = Annotated[int, Option("So many go to valid_0.", minimum=0)]


@dataclass(frozen=True, kw_only=True)
class MinillmOptions(common.TextOptions):
    """MiniLLM's process_data_pretrain.py: a document on each line, packed into rows."""

    example = "--input data.txt -o out -t llama2 --dev-num 1000"
    inputs: Annotated[Inputs, Option("A text file with a document on each line, or the script's folder.")]
    output: Folder
    tokenizer: TokenizerName
    max_length: Annotated[int, Option("Tokens in a row.", label="Row length")] = 512
    dev_num: Annotated[DevNum, Option(label="Validation rows")] = 0
    train_num: Annotated[
        int | None, Option("Rows in train_0 (default: all).", label="Training rows", placeholder="All")
    ] = None


def script_input(path: str, name: str) -> str:
    """The scripts take a folder and read one file of it."""
    return os.path.join(path, name) if os.path.isfile(os.path.join(path, name)) else path


def _document(line: common.Record) -> str:
    return common.line_text(line).replace(_NEWLINE_MARKER, "\n") + "\n"  # the script keeps the line's end


def encode_with_end_mark(tokenizer: Tokenizer, texts: list[str]) -> Batch:
    return Batch.of(tokenizer.encode_bulk(texts, parse_specials=True).wrap([], [tokenizer.require_role("eos")]))


def plan_minillm(options: MinillmOptions) -> Plan:
    require_positive(max_length=options.max_length, train_num=options.train_num)
    if options.dev_num < 0:
        raise ShardlensError(phrase("{@dev_num}") + f" is {options.dev_num}.", "Give 0 or more.")
    files = text_files.find_inputs(
        [script_input(path, "data.txt") for path in options.inputs], (".txt",), options.encoding
    )
    tokenizer = tokenizers.load_for_bulk(options.spec())
    tokenizer.require_role("eos")
    packer = ValidThenTrain("train_0", options.max_length, valid_rows=options.dev_num, train_rows=options.train_num)
    output = common.output(
        "minillm", options, tokenizer, packer, files, _document, encode_with_end_mark, records_documents=False
    )
    return common.plan_of([output], tokenizer)
