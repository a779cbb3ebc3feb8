"""Cut text inputs into parts of whole records: plain, gzip or zstd lines, and Parquet."""

import codecs
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from typing import Any, Self

from shardlens import storage, wording
from shardlens.errors import ShardlensError
from shardlens.formats import parquet
from shardlens.formats.containers import row_groups
from shardlens.formats.recognition import other_files
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.storage import Source, manifest
from shardlens.storage.lines import line_end, line_number
from shardlens.storage.reader import SourceReader

PART_BYTES = 1 << 21
LONGEST_RECORD = 64_000_000  # bytes; a long novel has three million
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",  # pzstd starts with a frame to skip
    rb"BZh[1-9]1AY": "bz2",
}
_LARGEST_GROUP = 1 << 25  # bytes; a larger row group is too much for one part
_READ_BYTES = 1 << 20


def _too_long(name: str, line: int) -> ShardlensError:
    return ShardlensError(
        f"{name}, line {line:,}, is longer than the limit of {wording.size(LONGEST_RECORD)} for one document.",
        "Split it, or check that the file has one document on each line.",
    )


@frozen
class Records:
    """Lines as bytes, or rows as dictionaries."""

    name: str
    size: int  # its share of the input's bytes
    start: int  # where it lies in the input, in records from 0
    stop: int

    def read(self) -> Sequence[bytes | dict[str, Any]]:
        raise NotImplementedError

    def first_line(self) -> int:
        return self.start + 1

    def position_of(self, record: int) -> int:
        return self.start + record

    def between(self, start: int, stop: int) -> Self:
        share = self.size * (stop - start) // max(self.stop - self.start, 1)
        return replace(self, size=share, start=start, stop=stop)

    def decoded(self) -> list[Any]:
        """Lines as text. A BOM is dropped from any line, since files get concatenated."""
        records, line = self.read(), b""
        try:
            return [(line := r).decode().removeprefix("\ufeff") if isinstance(r, bytes) else r for r in records]
        except UnicodeDecodeError:
            raise ShardlensError(
                f"{self.name}, line {self.first_line() + records.index(line):,}, is not "
                "UTF-8, or not in the encoding given.",
                phrase("Name the file's encoding with {@encoding}, such as utf-16, gb18030 or latin-1."),
            ) from None


@frozen
class LineRange(Records):
    """The lines that start within a range of bytes, which a worker finds and reads by itself."""

    source: Source

    def _line_start(self, position: int) -> int:
        if (found := line_end(self.source, position - 1, LONGEST_RECORD) if position else 0) is None:
            raise _too_long(self.name, line_number(self.source, position))
        return found

    def first_line(self) -> int:
        return line_number(self.source, self._line_start(self.start))

    def position_of(self, record: int) -> int:
        return min(self._line_start(self.start) + sum(map(len, self.read(keepends=True)[:record])), self.stop)

    def read(self, keepends: bool = False) -> list[bytes]:
        start, stop = self._line_start(self.start), self._line_start(self.stop)
        return self.source.read(start, stop - start).tobytes().splitlines(keepends)


@frozen
class ReadAhead(Records):
    """Records of a file that can only be read from its start, sent along with the part."""

    first: int  # the position of the first of them
    records: Sequence[bytes | dict[str, Any]] = field(repr=False)

    def read(self) -> Sequence[bytes | dict[str, Any]]:
        return self.records[self.start - self.first : self.stop - self.first]


@frozen
class RowGroup(Records):
    first: int
    source: Source
    group: int
    columns: list[str]

    def read(self) -> list[dict[str, Any]]:
        rows = row_groups.open_file(self.source).read_row_group(self.group, self.columns, use_threads=False)
        return list(rows.slice(self.start - self.first, self.stop - self.start).to_pylist())


def _compression(source: Source) -> str | None:
    return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, source.head(8))), None)


def _unpacked(source: Source) -> tuple[SourceReader, Any]:
    import pyarrow as pa

    reader = SourceReader(source)
    return reader, pa.input_stream(reader, _compression(source), _READ_BYTES)


def _streamed_lines(source: Source, encoding: str, part_bytes: int) -> Iterator[Records]:
    reader, stream = _unpacked(source)
    # Bad bytes travel on as they are, for the worker to report with their line.
    text = io.TextIOWrapper(stream, encoding, "surrogateescape")
    line, done = 0, 0
    while True:
        lines, size = list[bytes](), 0
        while size < part_bytes and (found := text.readline(LONGEST_RECORD + 1)):
            if len(found) > LONGEST_RECORD:
                raise _too_long(source.name, line + len(lines) + 1)
            lines.append(found.removesuffix("\n").encode(errors="surrogateescape"))
            size += len(found)
        if not lines:
            return
        yield ReadAhead(source.name, reader.tell() - done, line, line + len(lines), line, lines)
        line, done = line + len(lines), reader.tell()


def rows_read_ahead(name: str, batches: Iterator[Any], bytes_per_row: float) -> Iterator[Records]:
    line = 0
    for batch in batches:
        yield ReadAhead(name, int(bytes_per_row * batch.num_rows), line, line + batch.num_rows, line, batch.to_pylist())
        line += batch.num_rows


def _parquet_parts(source: Source, columns: Sequence[str], part_bytes: int) -> Iterator[Records]:
    file = row_groups.open_file(source)
    present = [column for column in columns if column in file.schema_arrow.names] or file.schema_arrow.names
    groups = [file.metadata.row_group(group) for group in range(file.metadata.num_row_groups)]
    bytes_per_row, line = source.size / max(file.metadata.num_rows, 1), 0
    if any(group.total_byte_size > _LARGEST_GROUP for group in groups):
        rows = max(1, part_bytes * file.metadata.num_rows // sum(group.total_byte_size for group in groups))
        yield from rows_read_ahead(source.name, file.iter_batches(rows, columns=present), bytes_per_row)
        return
    for number, group in enumerate(groups):
        stop = line + group.num_rows
        yield RowGroup(source.name, int(bytes_per_row * group.num_rows), line, stop, line, source, number, present)
        line = stop


def is_table(source: Source) -> bool:
    return source.head(4) == parquet.MAGIC


def records_of(source: Source, encoding: str, columns: Sequence[str] = (), size: int = PART_BYTES) -> Iterator[Records]:
    try:
        if is_table(source):
            yield from _parquet_parts(source, columns, size)
        elif _compression(source) or codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig") or source.seeks:
            yield from _streamed_lines(source, encoding, size)
        else:
            for start in range(0, source.size, size):
                stop = min(start + size, source.size)
                yield LineRange(source.name, stop - start, start, stop, source)
    except (OSError, ValueError) as error:  # Arrow's own are among these
        reason = str(error).splitlines()[0].rstrip(".")
        raise ShardlensError(
            f"{source.name} can't be read to its end: {reason}.", phrase("Copy it again, or check {@encoding}.")
        ) from error


def _is_hidden(path: str, folder: str) -> bool:
    parts = os.path.relpath(path, folder).split(os.sep)
    return path.endswith(manifest.SUFFIX) or any(part.startswith((".", "__MACOSX")) for part in parts)


def find_inputs(paths: Sequence[str], extensions: tuple[str, ...], encoding: str) -> list[Source]:
    """Files in the order given; those of a folder (and its subfolders) or a glob in sorted order."""
    try:
        "".encode(encoding)
    except LookupError as error:
        raise ShardlensError(
            f"There is no encoding '{encoding}'.", "Use a name such as utf-8, utf-16 or gb18030."
        ) from error
    wanted = tuple(extension + packed for extension in extensions for packed in ("", ".gz", ".zst", ".zstd", ".bz2"))
    found: list[Source] = []
    for path in paths:
        if os.path.isdir(folder := os.path.expanduser(path)):
            storage.require_listable(folder)
            names = [os.path.join(root, name) for root, _, files in os.walk(folder) for name in files]
            names = [name for name in names if name.lower().endswith(wanted) and not _is_hidden(name, folder)]
        else:
            is_glob = storage.is_pattern(path) and not os.path.isfile(path)
            names = storage.files_and_folders(path)[0] if is_glob else [path]
        if not names:
            message = f"There are no {' or '.join(extensions)} files in {wording.without_secrets(path)}."
            raise ShardlensError(message, "Check the path.")
        found += map(storage.require, sorted(names))
    if not found:
        raise ShardlensError("No input was given.", "Give a file, a folder or a glob.")
    for source in found:
        if (fault := other_files.recognise(source)) and fault.code == "lfs-pointer":
            raise ShardlensError(fault.message, fault.fix)
    return found
