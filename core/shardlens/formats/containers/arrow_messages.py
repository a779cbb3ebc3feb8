"""The messages of an Arrow stream. pyarrow reads a message only with its body, and doesn't say where buffers lie."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.ragged import Array
from shardlens.storage import Source

CONTINUATION = b"\xff\xff\xff\xff"
END = CONTINUATION + bytes(4)
SCHEMA, DICTIONARY, BATCH = 1, 2, 3
_LARGEST_METADATA = 1 << 26  # a schema with the names of a million classes
_USUAL_METADATA = 1024  # bytes, which are read along with the prefix
_VERSIONS = (3, 4)  # V4 and V5, which is all since 2017


class Cut(Exception):
    """The file ends inside the message."""


class Damaged(Exception):
    """No message starts there."""


@frozen
class Message:
    kind: int
    start: int
    body: int  # where that starts
    stop: int
    rows: int
    nodes: Array  # length and nulls, for each array
    buffers: Array  # offset in the body and size, for each buffer
    is_compressed: bool


class _Table:
    """Of FlatBuffers."""

    def __init__(self, content: bytes, pointer: int) -> None:
        self._content, self._start = content, pointer + struct.unpack_from("<I", content, pointer)[0]
        if (slots := self._start - struct.unpack_from("<i", content, self._start)[0]) < 0:
            raise Damaged
        count = max(struct.unpack_from("<H", content, slots)[0] // 2 - 2, 0)
        self._slots = struct.unpack_from(f"<{count}H", content, slots + 4)

    def place(self, slot: int) -> int:
        """0 for a field that is absent."""
        return int(self._start + self._slots[slot]) if slot < len(self._slots) and self._slots[slot] else 0

    def number(self, slot: int, code: str) -> int:
        return int(struct.unpack_from(code, self._content, self.place(slot))[0]) if self.place(slot) else 0

    def pairs(self, slot: int) -> Array:
        if not self.place(slot):
            return np.zeros((0, 2), np.int64)
        start = self.place(slot) + self.number(slot, "<I")
        count = struct.unpack_from("<I", self._content, start)[0]
        return np.frombuffer(self._content, "<i8", 2 * count, start + 4).reshape(-1, 2)


def _parsed(metadata: bytes, start: int) -> Message:
    root, body, none = _Table(metadata, 0), start + len(END) + len(metadata), np.zeros((0, 2), np.int64)
    kind, size = root.number(1, "<B"), root.number(3, "<q")
    if root.number(0, "<h") not in _VERSIONS or kind not in (SCHEMA, DICTIONARY, BATCH) or size < 0:
        raise Damaged
    if kind != BATCH:
        return Message(kind, start, body, body + size, 0, none, none, False)
    batch = _Table(metadata, root.place(2))
    rows, nodes, buffers = batch.number(0, "<q"), batch.pairs(1), batch.pairs(2)
    if min(rows, nodes.min(initial=0), buffers.min(initial=0)) < 0 or np.any(buffers[:, 1] > size - buffers[:, 0]):
        raise Damaged
    return Message(kind, start, body, body + size, rows, nodes, buffers, bool(batch.place(3)))


def message_at(file: Source, start: int) -> Message | None:
    """None for the end marker."""
    head = file.read(start, _USUAL_METADATA).tobytes()
    if head.startswith(END):
        return None
    if not CONTINUATION.startswith(head[:4]):
        raise Damaged
    if len(head) < len(END):
        raise Cut
    if not 0 < (size := struct.unpack_from("<i", head, 4)[0]) <= _LARGEST_METADATA:
        raise Damaged
    if start + len(END) + size > file.size:
        raise Cut
    metadata = head[len(END) :][:size] if len(END) + size <= len(head) else file.read(start + len(END), size).tobytes()
    try:
        message = _parsed(metadata, start)
    except (struct.error, ValueError):
        raise Damaged from None
    if message.stop > file.size:
        raise Cut
    return message


def _arrays(kind: Any) -> Iterator[int | None]:
    """For a type and each one inside it, the buffers that a message has; None where the type doesn't settle that."""
    import pyarrow as pa

    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    odd = (pa.types.is_union, pa.types.is_run_end_encoded, pa.types.is_string_view, pa.types.is_binary_view)
    yield None if any(test(kind) for test in odd) else 0 if pa.types.is_null(kind) else kind.num_buffers
    for number in range(kind.num_fields):
        yield from _arrays(kind.field(number).type)


def places(schema: Any) -> tuple[dict[str, tuple[int, int]], tuple[int, int]] | None:
    """The number of each column's first node and first buffer, and how many there are of both."""
    found, nodes, buffers = {}, 0, 0
    for field in schema:
        found[field.name], counts = (nodes, buffers), list(_arrays(field.type))
        if None in counts:
            return None
        nodes, buffers = nodes + len(counts), buffers + sum(filter(None, counts))
    return found, (nodes, buffers)
