"""delphi's `tokenize_dataset.py`: Parquet rows that start with BOS and overlap by one id."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from shardlens import formats, storage, tokenizers
from shardlens.errors import ShardlensError, missing_extra
from shardlens.formats import text_files
from shardlens.formats.containers import row_groups
from shardlens.options import Option, require_positive
from shardlens.phrases import phrase
from shardlens.storage import Source
from shardlens.tokenizers import Tokenizer
from shardlens.transforms import plan
from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import common, hub_upload, minillm
from shardlens.transforms.recipes.hub_dataset import Rows
from shardlens.transforms.row_packers import NumberedRows
from shardlens.wording import shared_start

_SPLIT_WORDS = {"train": "train|training", "validation": "validation|valid|val|dev", "test": "test|testing|eval"}


@dataclass(frozen=True, kw_only=True)
class DelphiOptions(common.TextOptions):
    """delphi's tokenize_dataset.py: Parquet rows that start with BOS and overlap by one id."""

    example = "--input stories.jsonl -o out -t opt --seq-len 512"
    inputs: Annotated[
        common.Inputs, Option("A Hugging Face dataset's name, or local files.", "--input -i --in-dataset --in-repo-id")
    ]
    output: Annotated[common.Folder, Option("The folder for the Parquet files.", "-o --output --out-dir")]
    seq_len: Annotated[int, Option("Ids in a row.", "--seq-len -l", label="Row length", suggested=512, minimum=3)]
    column: Annotated[
        str | None,
        Option("The text's (default: the only one).", "--column --feature -f", "NAME", placeholder="The only one"),
    ] = None
    splits: Annotated[
        Sequence[str], Option("To tokenize (default: all).", "--split -s", "NAME", placeholder="All", signed=False)
    ] = ()
    chunk_size: Annotated[int, Option("Rows in a file.", "--chunk-size -c", advanced=True)] = 200_000
    push_to_hub: Annotated[
        str | None,
        Option("Upload the result to this dataset.", "--push-to-hub --out-repo-id", "NAME", signed=False),
        Option(label="Upload to", placeholder="you/dataset"),
    ] = None
    private: Annotated[
        bool, Option("Upload only to a private dataset; a new one is made so.", label="Upload as private", signed=False)
    ] = False


@dataclass(frozen=True)
class _Split:
    name: str
    columns: Sequence[str]
    readers: Callable[[Sequence[str]], list[common.Reader]]  # of these columns
    size: int
    files: Sequence[Source] = ()
    revision: str | None = None


def _is_plain_text(file: Source) -> bool:
    return ".txt" in storage.file_name(file.name).lower()


def _columns(file: Source, options: DelphiOptions) -> list[str]:
    if _is_plain_text(file):
        return ["text"]
    first = next(text_files.records_of(file, options.encoding), None)
    if text_files.is_table(file):
        return list(row_groups.open_file(file).schema_arrow.names)
    rows = common.parsed(first, common.fields, options.skip_bad_lines, Counter()) if first else []
    return list(dict.fromkeys(key for row in rows for key in row))


def _local_splits(options: DelphiOptions) -> list[_Split]:
    files = text_files.find_inputs(options.inputs, (*common.JSON_EXTENSIONS, ".txt"), options.encoding)
    root = os.path.dirname(shared_start([file.name for file in files]))

    def named(split: str) -> list[Source]:
        word = re.compile(rf"(?<![a-z])({_SPLIT_WORDS.get(split, re.escape(split))})(?![a-z])", re.IGNORECASE)
        return [file for file in files if word.search(file.name.removeprefix(root))]

    found = {split: members for split in (*_SPLIT_WORDS, *options.splits) if (members := named(split))}
    if not found and len(options.splits) <= 1 and "[" not in "".join(options.splits):
        found = {options.splits[0] if options.splits else "train": files}
    if missing := [split for split in options.splits if split not in found]:
        raise ShardlensError(
            f"No input file is named for the split '{missing[0]}' (there are: {', '.join(found) or 'none'}).",
            "Put the split in the files' names. Slices such as train[:10%] work for Hub datasets only.",
        )
    if not options.splits and (
        stray := [file for file in files if all(file not in members for members in found.values())]
    ):
        raise ShardlensError(
            f"{stray[0].name} is named for no split, while other inputs are.",
            phrase("Rename it, or choose splits with {@splits}."),
        )
    return [
        _Split(
            split,
            _columns(found[split][0], options),
            partial(common.records, found[split], options.encoding),
            sum(file.size for file in found[split]),
            found[split],
        )
        for split in options.splits or found
    ]


def _dataset_readers(name: str, dataset: Any, columns: Sequence[str]) -> list[common.Reader]:
    per_row = max(1.0, dataset.data.nbytes / max(dataset.data.num_rows, 1))
    table = dataset.select_columns(columns).with_format("arrow")
    return [lambda size: text_files.rows_read_ahead(name, table.iter(max(1, int(size / per_row))), per_row)]


def _hub_splits(name: str, splits: Sequence[str]) -> list[_Split]:
    try:
        import datasets
    except ImportError as error:
        raise missing_extra("Reading a Hugging Face dataset by name", "datasets") from error
    try:
        loaded = {split: datasets.load_dataset(name, split=split) for split in splits} or datasets.load_dataset(name)
    except Exception as error:  # datasets raises many kinds, its HTTP client's among them
        reason = (str(error).splitlines() or [type(error).__name__])[0].rstrip(".")
        raise ShardlensError(
            f"{name} is neither a file here nor a dataset that could be loaded: {reason}.",
            "Check the name and the split; for a gated or private dataset, run `hf auth login`.",
        ) from error
    return [
        _Split(
            split.partition("[")[0],
            data.column_names,
            partial(_dataset_readers, name, data),
            int(data.data.nbytes * len(data) / max(data.data.num_rows, 1)),
            # The cache's folder is named for the dataset's revision.
            revision=f"{name} {split} {plan.digest([len(data), data.cache_files])}",
        )
        for split, data in loaded.items()
    ]


def _column(split: _Split, wanted: str | None) -> str:
    if wanted in split.columns or (wanted is None and len(split.columns) == 1):
        return wanted or split.columns[0]
    problem = f"has no column '{wanted}'" if wanted else "has several columns" if split.columns else "is empty"
    raise ShardlensError(
        f"The split {split.name} {problem}: {', '.join(split.columns)}.", phrase("Choose the text with {@column}.")
    )


def _text(column: str, plain: bool, record: common.Record) -> str:
    return common.checked_text(record if plain else common.value_of(common.fields(record), column), column)


def _upload(name: str, options: DelphiOptions, splits: Sequence[_Split], tokenizer: Tokenizer) -> hub_upload.Upload:
    if splits[0].revision and name.lower() == options.inputs[0].lower():
        raise ShardlensError(
            f"{name} is the input, and an upload would replace its text.", "Upload to another dataset."
        )
    is_path = os.path.exists(tokenizer.name)  # the card is published, so it names no folders
    shown = os.path.basename(tokenizer.name.rstrip("/")) if is_path else tokenizer.name
    rows = Rows([split.name for split in splits], options.seq_len, shown, tokenizer.size)
    return hub_upload.Upload(name, options.private, rows, plan.local_path(options.output))


def plan_delphi(options: DelphiOptions) -> Plan:
    require_positive(chunk_size=options.chunk_size)
    if options.seq_len < 3:
        raise ShardlensError(
            phrase("{@seq_len}") + f" is {options.seq_len}.",
            "A row needs 3 ids at least: BOS, the repeated id and a new one.",
        )
    first = options.inputs[0] if options.inputs else ""
    is_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", first) and not re.search(
        r"\.(jsonl?|parquet|txt|gz|zst)$", first.lower()
    )
    splits = _hub_splits(first, options.splits) if is_name and not os.path.exists(first) else _local_splits(options)
    tokenizer = tokenizers.load_for_bulk(options.spec())
    bos, _ = tokenizer.require_role("bos"), tokenizer.require_role("eos")
    outputs = []
    for split in splits:
        column = _column(split, options.column)
        parse = partial(_text, column, bool(split.files) and all(map(_is_plain_text, split.files)))
        packer = NumberedRows(split.name, options.seq_len, bos, overlap=True, rows_per_volume=options.chunk_size)
        output = common.output(
            "delphi",
            options,
            tokenizer,
            packer,
            split.files,
            parse,
            minillm.encode_with_end_mark,
            partial(split.readers, [column]),
            {"dataset": split.revision},
        )
        outputs.append(replace(output, writer=formats.WRITERS["parquet"], dtype=np.dtype("<i8"), own_size=split.size))
    local = common.plan_of(outputs, tokenizer)
    if not options.push_to_hub:
        return local
    upload = _upload(options.push_to_hub, options, splits, tokenizer)
    return replace(local, notes=[*local.notes, *upload.notes()], prepare=upload.prepare, deliver=upload.push)
