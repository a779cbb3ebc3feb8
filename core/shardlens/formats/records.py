"""The records of a small file, in whichever form people keep them: JSON, CSV, Parquet or lines of text."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any

from shardlens import storage, wording
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.storage import Source

JSON_LINES, _JSON, _SHEETS = (".jsonl", ".ndjson"), (".json",), (".csv", ".tsv")
EXTENSIONS = (*JSON_LINES, *_JSON, *_SHEETS, ".parquet", ".txt", ".text")
LARGEST_TEXT = 500_000_000  # characters of a file, which is held whole
_PACKING = re.compile(r"\.(gz|zst|zstd|bz2)$")
_BLANKS = re.compile(r"\s*")
_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r"\Asep=([^\"\n])\n")  # Excel's
_COLUMN_NAME = re.compile(r"\s*(?:[^\W\d][\w.:/#()-]{0,39}(?: [\w.:/#()-]{1,20}){0,3})?\s*")


@frozen
class Records:
    values: list[Any]  # a line as text, a row as a dictionary or a list, JSON as it is
    may_be_wrapped: bool = False  # one JSON value, which may hold the records


def extension_of(path: str) -> str:
    name = _PACKING.sub("", storage.file_name(path).lower())
    return name[name.rfind(".") :] if "." in name else ""


def _text(source: Source, encoding: str) -> str:
    parts, size = list[str](), 0
    for part in text_files.records_of(source, encoding):
        parts += (lines := part.decoded())
        if (size := size + sum(map(len, lines))) > LARGEST_TEXT:
            raise ShardlensError(
                f"{source.name} is over the limit of {wording.size(LARGEST_TEXT)} of text.", "Split it."
            )
    if "\0" in (text := "\n".join(parts))[:100]:
        raise ShardlensError(
            f"{source.name} is not text, or not in the encoding given.",
            phrase("Name the file's encoding with {@encoding}, such as utf-16."),
        )
    return text


def _json_values(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while (blanks := _BLANKS.match(text, position)) and blanks.end() < len(text):
        value, position = decoder.raw_decode(text, blanks.end())
        yield value


def _json(source: Source, text: str) -> Records:
    try:
        values = list(_json_values(text))
    except RecursionError:
        raise ShardlensError(
            f"{source.name} is nested deeper than the limit of about 1,000 levels.", "Check that it is the right file."
        ) from None
    except ValueError as error:
        where = f", line {error.lineno:,}," if isinstance(error, json.JSONDecodeError) else ""
        why = getattr(error, "msg", "a number is too long")
        raise ShardlensError(f"{source.name}{where} is not JSON ({why}).", "Mend that, or copy it again.") from None
    is_list = len(values) == 1 and isinstance(values[0], list)
    is_one = len(values) == 1 and extension_of(source.name) not in JSON_LINES
    return Records(values[0]) if is_list else Records(values, is_one)


def _sheet(source: Source, text: str) -> Records:
    """The first row names the columns if each of its cells could be a name."""
    stated, text = _SEPARATOR_LINE.match(text), _SEPARATOR_LINE.sub("", text)
    csv.field_size_limit(max(csv.field_size_limit(), text_files.LONGEST_RECORD))

    def rows(delimiter: str, **how: Any) -> Iterator[list[str]]:
        return (row for row in csv.reader(io.StringIO(text), delimiter=delimiter, **how) if any(map(str.strip, row)))

    try:
        possible = stated[1] if stated else "\t" if extension_of(source.name) == ".tsv" else _DELIMITERS
        delimiter = max(possible, key=lambda it: len(next(rows(it), [])))
        try:
            first, *others = list(rows(delimiter, strict=True)) or [[]]
        except csv.Error:  # its quotes are text, and would swallow the rows after them
            first, *others = rows(delimiter, quoting=csv.QUOTE_NONE)
    except csv.Error as error:
        raise ShardlensError(f"{source.name} is not CSV ({error}).", "Look for a quote that is not closed.") from None
    names = [cell.strip() for cell in first]
    if not all(map(_COLUMN_NAME.fullmatch, first)) or len(set(names)) < len(names):
        return Records([first, *others])
    joined = ([*row[: len(names) - 1], delimiter.join(row[len(names) - 1 :])] for row in others)
    return Records([dict(zip(names, row, strict=False)) for row in joined])


def records_in(source: Source, encoding: str = "utf-8") -> Records:
    """Blank lines are no records. A file of another name is JSON if it parses as that."""
    if text_files.is_table(source):
        return Records([row for part in text_files.records_of(source, encoding) for row in part.read()])
    text, extension = _text(source, encoding), extension_of(source.name)
    if extension in _SHEETS:
        return _sheet(source, text)
    if (is_named := extension in (*JSON_LINES, *_JSON)) or text.lstrip()[:1] == "{":
        try:
            return _json(source, text)
        except ShardlensError:
            if is_named:
                raise
    return Records([line for line in text.split("\n") if line.strip()])
