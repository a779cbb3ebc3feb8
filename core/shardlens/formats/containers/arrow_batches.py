"""An Arrow file's batches. A list of numbers is read where it lies, unless it is compressed or has nulls."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from shardlens import storage, wording
from shardlens.errors import Undecodable
from shardlens.formats.containers import arrow_messages
from shardlens.formats.containers.arrow_messages import END, Damaged, Message
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.tables import lists
from shardlens.formats.tables.decoding import LARGEST_DECODED, Block, Decoded, unforeseen
from shardlens.formats.tables.rows import Chain, RowSet, Sizes, Values
from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype
from shardlens.storage import Source, StoredArray

_CHECKED_OFFSETS = 1 << 20  # at a time


@frozen
class Stream:
    """Decodes the batch between two positions."""

    file: Source
    preamble: tuple[tuple[int, int], ...]  # where the schema and the dictionaries lie

    @property
    def name(self) -> str:
        return storage.file_name(self.file.name)

    def decode(self, start: int, stop: int) -> Block:
        import pyarrow as pa

        if stop - start > LARGEST_DECODED:
            what = f"an Arrow file with a batch of {wording.size(stop - start)} that must be decoded whole"
            raise layout(what, "Write it again in smaller batches.").refusal(self.file.name)
        spans = [*(span for span in self.preamble if span[0] < start), (start, stop)]
        content = b"".join([*(self.file.read(low, high - low).data for low, high in spans), END])
        try:
            table = pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
            table.validate(full=True)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise undecodable(self.file, start) from error
        return Block(table)


def undecodable(file: Source, start: int) -> Undecodable:
    message = f"The batch at byte {start:,} of {storage.file_name(file.name)} can't be decoded."
    return Undecodable(message, "Download or copy it again.")


class Plain(NamedTuple):
    """How a list of numbers is stored in every batch."""

    number: int  # among such lists
    node: int
    buffer: int
    dtype: Dtype
    offset_dtype: Dtype | None  # None where every row has one length
    length: int


def plain_lists(schema: Any) -> tuple[dict[str, Plain], tuple[int, int]] | None:
    """With the nodes and buffers that a batch has. None unless every list of numbers can be read in place."""
    import pyarrow as pa

    if (layout := arrow_messages.places(schema)) is None:
        return None
    found = {}
    offset_dtypes: dict[type, Dtype] = {pa.ListType: np.dtype("<i4"), pa.LargeListType: np.dtype("<i8")}
    for number, (name, dtype) in enumerate(lists.number_lists(schema).items()):
        kind = schema.field(name).type
        if dtype.kind == "b" or not isinstance(kind, (*offset_dtypes, pa.FixedSizeListType)):
            return None
        found[name] = Plain(
            number, *layout[0][name], dtype, offset_dtypes.get(type(kind)), getattr(kind, "list_size", 0)
        )
    return found, layout[1]


def in_place(message: Message, plain: Plain) -> tuple[int, int, int] | None:
    """Where a list's offsets and values start, and how many values there are. None where it has nulls."""
    (rows, null_rows), (tokens, nulls) = message.nodes[plain.node : plain.node + 2].tolist()
    offsets = message.buffers[plain.buffer + 1].tolist()
    values = message.buffers[plain.buffer + (2 if plain.offset_dtype is None else 3)].tolist()
    if plain.offset_dtype is None:
        fits = tokens >= rows * plain.length
        tokens = rows * plain.length
    else:
        fits = offsets[1] >= (rows + 1) * plain.offset_dtype.itemsize
    if rows != message.rows or not fits or values[1] < tokens * plain.dtype.itemsize:
        raise Damaged
    return None if null_rows or nulls else (message.body + offsets[0], message.body + values[0], tokens)


def spans_all_values(file: Source, plain: Plain, start: int, rows: int, tokens: int) -> bool:
    """Whether a list's offsets rise from 0 to its last value. They may leave some out and be valid."""
    if plain.offset_dtype is None:
        return True
    offsets, last = StoredArray(file, start, plain.offset_dtype, rows + 1), 0
    for first in range(0, rows, _CHECKED_OFFSETS):
        found = offsets.read(first, first + _CHECKED_OFFSETS + 1)
        if found[0] != last or np.any(found[1:] < found[:-1]):
            return False
        last = int(found[-1])
    return last == tokens


@frozen
class _Batch(Decoded):
    file: Source
    plain: Mapping[str, Plain] = field(compare=False)
    places: Array = field(compare=False)  # of each list's offsets and values

    def offsets(self, column: str, start: int, stop: int) -> Array:
        plain, (rows, tokens) = self.plain[column], self.sizes
        if plain.offset_dtype is None:
            return np.arange(start, stop + 1) * plain.length
        found = self.file.values(int(self.places[plain.number, 0]), plain.offset_dtype, start, stop + 1)
        if found[0] < 0 or found[-1] > tokens[column] or (found[1:] < found[:-1]).any():
            raise undecodable(self.file, self.span[0])
        if (start == 0 and found[0]) or (stop == rows and found[-1] != tokens[column]):
            raise unforeseen(self.decoder.name)
        return found

    def values(self, column: str, start: int, stop: int) -> Iterator[Values]:
        yield self._stored(column, start, stop)

    def _stored(self, column: str, start: int, stop: int) -> StoredArray:
        plain = self.plain[column]
        first = int(self.places[plain.number, 1]) + start * plain.dtype.itemsize
        return StoredArray(self.file, first, plain.dtype, stop - start)

    def fields(self, names: tuple[str, ...], start: int, stop: int) -> Iterator[Any]:
        import pyarrow as pa

        if not all(name in self.plain for name in names):
            yield from super().fields(names, start, stop)
            return
        offsets = {name: self.offsets(name, start, stop) for name in names}
        values = {name: self._stored(name, 0, int(it[-1])).read(it[0], it[-1]) for name, it in offsets.items()}
        yield pa.table({name: lists.list_array(it - it[0], values[name]) for name, it in offsets.items()})


@frozen
class Batches(Chain):
    stream: Stream
    plain: Mapping[str, Plain] = field(compare=False, repr=False)
    places: Array = field(compare=False, repr=False)  # for each batch, its span, then where each list lies, or zeros

    def part(self, number: int, sizes: Sizes) -> RowSet:
        span, places = tuple(self.places[number, 0].tolist()), self.places[number, 1:]
        if places.any():
            return _Batch(sizes, self.stream, span, self.stream.file, self.plain, places)
        return Decoded(sizes, self.stream, span)
