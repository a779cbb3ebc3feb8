"""What every recipe shares: its options, reading records, and turning them into an output."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar, TypeVar

import orjson

from shardlens import arguments, formats, tokenizers, wording
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.formats.text_files import Records
from shardlens.options import Option, options_of
from shardlens.phrases import phrase
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import occurrences
from shardlens.shards.shard import dtype_for
from shardlens.storage import Source
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.transforms import plan
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Output, Plan, Task

Item = TypeVar("Item")
Record = str | dict[str, Any]
Reader = Callable[[int], Iterable[Records]]  # an input, in parts of about so many bytes
_SIGNED_APART = ("inputs", "output", "tokenizer")  # by their files and hashes, however they are spelled
JSON_EXTENSIONS = (".jsonl", ".json", ".ndjson", ".parquet")

Inputs = Annotated[Sequence[str], Option(flags="--input", metavar="IN", kind="input", label="Input", url="input")]
Folder = Annotated[str, arguments.FOLDER]
TokenizerName = Annotated[str, arguments.TOKENIZER]


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """A recipe's docstring, `example` and fields make its command and its form."""

    example: ClassVar[str]
    inputs: Inputs
    output: Folder
    tokenizer: TokenizerName
    engine: arguments.Engine = "auto"
    encoding: arguments.Encoding = "utf-8"
    skip_bad_lines: Annotated[bool, Option("Count malformed lines and go on.")] = False
    bos: arguments.Bos = None
    eos: arguments.Eos = None
    force: Annotated[
        bool,
        Option("Write the rest although most records are skipped.", advanced=True, signed=False),
        Option(label="Go on although most is skipped"),
    ] = False

    def spec(self) -> TokenizerSpec:
        if not self.tokenizer:
            raise ShardlensError("No tokenizer was given.", phrase("Name one with {@tokenizer}."))
        return tokenizers.spec_of(self.tokenizer, self.engine, bos=self.bos, eos=self.eos)


class BadRecord(Exception):
    """What is wrong with a record, to follow its file and line in a message."""


def _from_json(line: str) -> Any:
    """orjson is three times as fast. The scripts' own parser has the last word, since it also reads NaN."""
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:
        return json.loads(line)


def fields(record: Record) -> dict[str, Any]:
    if isinstance(record, dict):
        return record
    try:
        parsed = _from_json(record)
    except RecursionError:
        raise BadRecord("is nested deeper than the limit of about 1,000 levels") from None
    except ValueError as error:
        raise BadRecord(f"is not one JSON object ({getattr(error, 'msg', 'a number is too long')})") from None
    if not isinstance(parsed, dict):
        raise BadRecord("is not a JSON object; the file must have one object on each line")
    return parsed


def value_of(record: Mapping[str, Any], key: str) -> Any:
    if key not in record:
        raise BadRecord(f"has no key '{key}' (it has {', '.join(list(record)[:12]) or 'none'})")
    return record[key]


def checked_text(value: Any, key: str) -> str:
    if not isinstance(value, str):
        raise BadRecord(f"has {json.dumps(value, default=str)[:40]} for '{key}', where text should be")
    try:
        size = len(value) if value.isascii() else len(value.encode())
    except UnicodeEncodeError:
        raise BadRecord(f"has half of a surrogate pair in '{key}', which is not text") from None
    if size > text_files.LONGEST_RECORD:
        raise BadRecord(f"is longer than the limit of {wording.size(text_files.LONGEST_RECORD)} for one document")
    return value


def line_text(record: Record) -> str:
    if not isinstance(record, str):
        raise BadRecord("is a table's row, and this recipe reads lines of text")
    return checked_text(record, "text")


def parsed(records: Records, parse: Callable[[Record], Item], skip_bad: bool, counts: Counter[str]) -> list[Item]:
    """Each record that is not blank, parsed; a bad one stops the job with its file and line."""
    items = []
    for number, record in enumerate(records.decoded()):
        try:
            if isinstance(record, dict) or (record and not record.isspace()):
                items.append(parse(record))
        except BadRecord as problem:
            if not skip_bad:
                raise ShardlensError(
                    f"{records.name}, line {records.first_line() + number:,}, {problem}.",
                    phrase("Mend that line, or have such lines counted and left out with {@skip_bad_lines}."),
                ) from None
            counts["bad_lines_skipped"] += 1
    return items


def _is_blank(item: object) -> bool:
    if isinstance(item, list):
        return all(map(_is_blank, item))
    return isinstance(item, str) and (not item or item.isspace())


def _run(
    records: Records,
    parse: Callable[[Record], Item],
    encode: Callable[[Tokenizer, list[Item]], Batch],
    spec: TokenizerSpec,
    skip_bad: bool,
) -> Batch:
    counts: Counter[str] = Counter()
    tokenizer, items = tokenizers.load(spec), parsed(records, parse, skip_bad, counts)
    batch = encode(tokenizer, items)
    counts["source_documents"] += len(items)
    counts["blank_documents"] += sum(map(_is_blank, items))
    counts["unknown_tokens_in_output"] += occurrences(batch.ids, tokenizer.roles.unk)
    return replace(batch, counts=counts + batch.counts)


def records(files: Sequence[Source], encoding: str, columns: Sequence[str] = ()) -> list[Reader]:
    return [partial(text_files.records_of, file, encoding, columns) for file in files]


def output(
    recipe: str,
    options: TextOptions,
    tokenizer: Tokenizer,
    packer: Packer,
    files: Sequence[Source],
    parse: Callable[[Record], Item],
    encode: Callable[[Tokenizer, list[Item]], Batch],
    readers: Callable[[], Iterable[Reader]] | None = None,
    settings: Mapping[str, Any] | None = None,
    **others: Any,
) -> Output:
    """A Megatron pair in the output folder, but for what `others` say.

    `parse` and `encode` are all that a recipe is; they must be picklable, to reach a cluster.
    """
    work = partial(_run, parse=parse, encode=encode, spec=tokenizer.spec, skip_bad=options.skip_bad_lines)
    signed = [option for option in options_of(type(options)) if option.signed and option.name not in _SIGNED_APART]
    chosen = {option.name: getattr(options, option.name) for option in signed}
    usual = Output(
        folder=plan.local_path(options.output),
        writer=formats.WRITERS["megatron"],
        dtype=dtype_for(tokenizer.size),
        packer=packer,
        tasks=lambda: (Task(reader, work) for reader in (readers() if readers else records(files, options.encoding))),
        part_size=text_files.PART_BYTES,
        texts=files,
        settings={"recipe": recipe, **chosen, **(settings or {})},
        defaults={option.name: option.default for option in signed},
        tokenizer=plan.describe_tokenizer(tokenizer),
        may_skip_most=options.force,
    )
    return replace(usual, **others)


def plan_of(outputs: Sequence[Output], tokenizer: Tokenizer, notes: Sequence[str] = ()) -> Plan:
    return Plan(
        outputs,
        "bytes",
        [*notes, *tokenizers.notes_on(tokenizer), *tokenizer.speed_notes(sum(output.size for output in outputs))],
        [tokenizer],
        check_result=True,
    )
