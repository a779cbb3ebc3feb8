"""One Arrow stream or IPC file, walked from message to message for its whole batches."""

import struct
from dataclasses import replace
from typing import Any

import numpy as np

from shardlens.errors import Undecodable
from shardlens.findings import Finding
from shardlens.formats.containers import arrow_batches, arrow_messages
from shardlens.formats.containers.arrow_batches import Batches, Stream
from shardlens.formats.containers.arrow_messages import END, Cut, Damaged, Message, message_at
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.tables import damage, decoding
from shardlens.formats.tables.pieces import Piece, Survey, surveyed
from shardlens.formats.tables.rows import Sizes, Starts
from shardlens.frozen import frozen
from shardlens.storage import Source

FILE_MAGIC = b"ARROW1"
_ALIGNMENTS = (8, 16, 32, 64)  # to which a writer pads the magic
_TRAILER = struct.Struct("<i6s")  # the footer's size, and the magic again
_LARGEST_VALIDATED = 1 << 28  # bytes of a batch that is decoded only to verify its other columns
_UNREAD = layout("an Arrow file in an old or unusual dialect", "Write it again with a recent pyarrow, and check that.")


def _schema(file: Source, message: Message | None) -> Any:
    import pyarrow as pa

    if message is None or message.kind != arrow_messages.SCHEMA:
        raise Damaged
    try:
        schema = pa.ipc.read_schema(pa.py_buffer(file.read(message.start, message.body - message.start).tobytes()))
        names = (schema.names, str(schema), [str(field.type) for field in schema])[0]  # each fails on a damaged name
    except (pa.ArrowException, OSError, UnicodeError):
        raise Damaged from None
    if len(set(names)) < len(names):
        raise layout("an Arrow file with two columns of one name", "Rename one of them.").refusal(file.name)
    return schema


def _footer_start(file: Source) -> int | None:
    if file.size < _ALIGNMENTS[0] + _TRAILER.size:
        return None
    size, magic = _TRAILER.unpack(file.read(file.size - _TRAILER.size, _TRAILER.size).tobytes())
    return int(file.size - _TRAILER.size - size) if magic == FILE_MAGIC else None


class _Walk:
    """Collects a file's batches. Unless it is thorough, it reads only their metadata."""

    def __init__(self, name: str, file: Source, thorough: bool) -> None:
        self._name, self._file, self._thorough = name, file, thorough
        self._is_ipc_file = file.head(len(FILE_MAGIC)) == FILE_MAGIC
        self._footer = _footer_start(file) if self._is_ipc_file else None
        self._position, self._stream = 0, Stream(file, ())
        self._schema: Any = None
        self._plain: dict[str, arrow_batches.Plain] = {}
        self._counts: tuple[int, int] | None = None
        self._sizes: list[Sizes] = []
        self._places: list[list[tuple[int, int]]] = []
        self._undecodable: list[int] = []

    def _in_place(self, message: Message) -> dict[str, tuple[int, int, int]] | None:
        if message.is_compressed or not self._plain or self._counts != (len(message.nodes), len(message.buffers)):
            return None
        found = {}
        for name, plain in self._plain.items():
            if (place := arrow_batches.in_place(message, plain)) is None:
                return None
            is_read = self._thorough or not self._file.seeks
            if is_read and not arrow_batches.spans_all_values(self._file, plain, place[0], message.rows, place[2]):
                return None
            found[name] = place
        return found

    def _add(self, message: Message) -> None:
        span, places = (message.start, message.stop), self._in_place(message)
        if places is None:
            self._sizes.append(decoding.block(self._stream, *span).sizes)
            self._places.append([span, *[(0, 0)] * len(self._plain)])
            return
        if self._thorough and len(places) < len(self._schema) and message.stop - message.start <= _LARGEST_VALIDATED:
            self._stream.decode(*span)
        self._sizes.append(Sizes(message.rows, {name: place[2] for name, place in places.items()}))
        self._places.append([span, *(place[:2] for place in places.values())])

    def _open(self) -> None:
        if self._is_ipc_file:
            self._position = next((at for at in _ALIGNMENTS if self._file.read(at, 1).any()), _ALIGNMENTS[0])
        message = message_at(self._file, self._position)
        self._schema = _schema(self._file, message)
        self._plain, self._counts = arrow_batches.plain_lists(self._schema) or ({}, None)

    def _to_the_end(self) -> None:
        while self._position != self._footer and (message := message_at(self._file, self._position)):
            if message.kind == arrow_messages.SCHEMA and self._stream.preamble:
                raise Damaged
            if message.kind != arrow_messages.BATCH:
                self._stream = Stream(self._file, (*self._stream.preamble, (message.start, message.stop)))
            elif message.rows or message.nodes[:1, 0].any():
                try:
                    self._add(message)
                except (Undecodable, Damaged):
                    self._undecodable.append(message.start)
            self._position = message.stop

    def _ending(self) -> Finding | None:
        """Once the end marker is reached."""
        name, size, end = self._name, self._file.size, self._position + len(END)
        if self._is_ipc_file and self._footer is None:
            return damage.cut(name, size, "before the end of its footer")
        if self._is_ipc_file and self._footer is not None and not 0 <= self._footer - self._position <= _ALIGNMENTS[-1]:
            return damage.inconsistent(name, "has a footer that does not follow its last batch")
        if not self._is_ipc_file and end < size:
            if self._file.read(end, 4).tobytes() == END[:4] and size - end > len(END):
                return damage.joined(name, self._file, end)
            what = f"has {size - end:,} bytes after its end marker, which no reader sees"
            return damage.fault("bin-trailing-bytes", name, what, extra_bytes=size - end, actual_bytes=size)
        return None

    def _broken(self, error: Exception) -> Finding:
        name, size, rows = self._name, self._file.size, sum(sizes.rows for sizes in self._sizes)
        has_ending = self._footer is not None or self._file.read(size - len(END), len(END)).tobytes() == END
        if isinstance(error, Cut) and not has_ending:
            where = "between two batches, with no end marker" if self._position == size else "inside a batch"
            where = f"{where}, after {rows:,} rows" if self._schema is not None else "before the end of its schema"
            return damage.cut(name, size, where)
        if self._schema is None:
            if self._footer is not None and self._file.read(self._position, 4).tobytes() != END[:4]:
                raise _UNREAD.refusal(self._file.name)
            return damage.failed_download(name, self._file) or damage.inconsistent(name, "has no readable Arrow schema")
        has_moved = isinstance(error, Damaged) or self._position == size
        if has_moved and self._places and self._places[-1][0][1] == self._position:
            del self._sizes[-1], self._places[-1]  # bytes may have been lost or added inside it
        return damage.inconsistent(name, f"is damaged at or before byte {self._position:,}, where a batch should start")

    def survey(self) -> Survey:
        try:
            self._open()
            self._to_the_end()
            defect, has_all_rows = self._ending(), not self._undecodable
        except (Cut, Damaged) as error:
            defect, has_all_rows = self._broken(error), False
        defects = [defect] if defect else []
        if self._undecodable:
            what = f"has a batch that can't be decoded, at byte {self._undecodable[0]:,}"
            defects.append(damage.inconsistent(self._name, what))
        starts, places = Starts.of(self._sizes), np.array(self._places, np.int64).reshape(-1, len(self._plain) + 1, 2)
        rows = Batches(starts.total, starts, self._stream, self._plain, places)
        has_fields = self._schema is not None and len(self._plain) < len(self._schema)
        return replace(
            Survey(None if self._schema is None else rows, self._schema, tuple(defects), has_all_rows),
            is_thorough=self._thorough or not (has_fields or self._file.seeks),
            is_in_place=bool(places[:, 1:].any(axis=(1, 2)).all()),
        )


@frozen
class ArrowFile(Piece):
    file: Source

    def survey(self) -> Survey:
        return _Walk(self.name, self.file, thorough=True).survey()

    def glance(self) -> Survey:
        found = _Walk(self.name, self.file, thorough=False).survey()
        return surveyed(self) if found.defects and not self.file.seeks else found
