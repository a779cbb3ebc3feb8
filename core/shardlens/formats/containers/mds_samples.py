"""The columns of MDS samples, decoded a group at a time. A pickle stays bytes."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from math import prod
from typing import Any

import numpy as np

from shardlens.formats.recognition import width
from shardlens.formats.recognition.kinds import layout
from shardlens.formats.tables import item_files, json_lists, lists
from shardlens.formats.tables.decoding import Block
from shardlens.formats.tables.item_files import Cells, gathered, numbers_at, sound
from shardlens.frozen import frozen
from shardlens.shards import roles
from shardlens.shards.columns import IGNORED_LABEL
from shardlens.shards.ragged import Array, commonest
from shardlens.shards.shard import Dtype
from shardlens.storage import Source

_NUMBERS = [np.dtype(f"<{kind}{size}") for kind in "uif" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)]
_BY_NAME = {dtype.name: dtype for dtype in _NUMBERS}
_BY_CODE = {8 * dtype.itemsize + "uif".index(dtype.kind): dtype for dtype in _NUMBERS}
_TEXTS = ("str", "json", "str_int", "str_float", "str_decimal")
_MOST_DIMENSIONS = 4  # of a row that is wrapped in dimensions of 1
_SAMPLED_BYTES, _SAMPLED_TEXTS = 1 << 16, 16  # to tell what a column holds
_MIXED = layout("an MDS shard whose arrays differ in dtype from sample to sample")


class Form(Enum):
    VALUES = auto()  # a list, with nothing else
    SHAPED = auto()  # its shape comes first
    TYPED = auto()  # its dtype and its shape come first
    JSON_LIST = auto()
    NUMBER = auto()
    TEXT = auto()
    BYTES = auto()


@frozen
class Encoding:
    name: str  # of the column
    size: int | None  # None where each sample gives it
    form: Form = Form.BYTES
    dtype: Dtype = _NUMBERS[0]

    @property
    def arrow_type(self) -> Any:
        import pyarrow as pa

        item = pa.from_numpy_dtype(self.dtype)
        return {Form.NUMBER: item, Form.TEXT: pa.string(), Form.BYTES: pa.binary()}.get(self.form, pa.list_(item))


def _after_shape(content: Array, cells: Cells) -> tuple[Cells, Array, Array]:
    """The values' cells, how many values the shapes call for, and which are one row."""
    head = numbers_at(content, cells.starts, 1)
    dimensions, size = head >> 2, 1 << (head & 3)
    counts, longest = np.ones(len(head), np.int64), np.ones(len(head), np.int64)
    for axis in range(min(int(dimensions.max(initial=0)), _MOST_DIMENSIONS)):
        length = numbers_at(content, cells.starts + 1 + axis * size, 4) & ((1 << 8 * np.minimum(size, 4)) - 1)
        length = np.where(axis < dimensions, length, 1)
        counts, longest = counts * length, np.where(axis < dimensions, length, longest)
    is_row = (counts == longest) & (dimensions >= 1) & (dimensions <= _MOST_DIMENSIONS)
    return Cells(cells.starts + 1 + dimensions * size, cells.stops), counts, is_row


def _texts(content: Array, cells: Cells) -> list[bytes]:
    return [content[start:stop].tobytes() for start, stop in zip(*(it.tolist() for it in cells), strict=True)]


def _values(encoding: Encoding, content: Array, cells: Cells, file: str) -> Any:
    size, is_bad = encoding.dtype.itemsize, np.zeros(len(cells.starts), bool)
    if encoding.form == Form.TYPED:
        codes, cells = numbers_at(content, cells.starts, 1), Cells(cells.starts + 1, cells.stops)
    if encoding.form != Form.VALUES:
        cells, counts, _ = _after_shape(content, cells)
        is_bad = counts * size != cells.stops - cells.starts
    if encoding.form == Form.TYPED:
        is_other = ~np.isin(codes, [code for code, it in _BY_CODE.items() if it == encoding.dtype]) & (counts > 0)
        if np.sum(is_other & np.isin(codes, list(_BY_CODE)) & (counts * (codes // 8) == cells.stops - cells.starts)):
            raise _MIXED.refusal(file)
        is_bad |= is_other
    is_bad |= ((cells.stops - cells.starts) % size != 0) | (cells.stops < cells.starts)
    offsets, values = gathered(content, cells.first(sound(is_bad)))
    return lists.list_array(offsets // size, values.view(encoding.dtype))


def _is_text(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeError:
        return False
    return True


def _column(encoding: Encoding, content: Array, cells: Cells, file: str) -> Any:
    """Up to the first cell that is damaged."""
    import pyarrow as pa

    if encoding.form == Form.NUMBER:
        return pa.array(gathered(content, cells)[1].view(encoding.dtype))
    if encoding.form == Form.JSON_LIST:
        found = json_lists.parsed(_texts(content, cells))
        return found[: sound(found.is_null().to_numpy(zero_copy_only=False))]
    if encoding.form not in (Form.TEXT, Form.BYTES):
        return _values(encoding, content, cells, file)
    buffers = [None, *map(pa.py_buffer, gathered(content, cells))]
    found = pa.Array.from_buffers(pa.large_binary(), len(cells.starts), buffers).cast(pa.binary())
    try:
        return found.cast(encoding.arrow_type)
    except pa.ArrowInvalid:
        return found[: sound(~np.array(list(map(_is_text, found.to_pylist()))))].cast(encoding.arrow_type)


@frozen
class Samples:
    name: str
    content: Source
    encodings: tuple[Encoding, ...]

    def decode(self, start: int, stop: int) -> Block:
        import pyarrow as pa

        content, cells = item_files.read_items(self.content, start, stop, [it.size for it in self.encodings])
        columns = {
            encoding.name: _column(encoding, content, found, self.content.name)
            for encoding, found in zip(self.encodings, cells, strict=True)
        }
        rows = min(map(len, columns.values()))
        return Block(pa.table({name: column[:rows] for name, column in columns.items()}))


def schema_of(encodings: Sequence[Encoding]) -> Any:
    import pyarrow as pa

    return pa.schema({encoding.name: encoding.arrow_type for encoding in encodings})


def _of_array(column: Encoding, spelled: str, content: Array, cells: Cells) -> Encoding:
    _, dtype_name, shape = [*spelled.split(":"), "", ""][:3]
    dtype, form = _BY_NAME.get(dtype_name), Form.SHAPED
    if shape:
        lengths = [int(length) for length in shape.split(",") if length.strip().isdecimal()]
        is_row = dtype is not None and lengths and prod(lengths) == lengths[-1]
        return replace(column, form=Form.VALUES, dtype=dtype) if is_row and dtype is not None else column
    if not dtype_name:
        dtype, form = _BY_CODE.get(commonest(numbers_at(content, cells.starts, 1))[0]), Form.TYPED
        cells = Cells(cells.starts + 1, cells.stops)
    are_rows = 2 * _after_shape(content, cells)[2].sum() >= len(cells.starts)
    return replace(column, form=form, dtype=dtype) if dtype is not None and are_rows else column


def _id_dtype(content: Array, cells: Cells) -> Dtype:
    """No record has it. A width that the rows' sizes rule out is passed over."""
    values = gathered(content, cells)[1]
    values = values[: min(len(values), _SAMPLED_BYTES) // 8 * 8]
    found = width.infer_width(values)[0] if len(values) else 8  # as llm-foundry assumes
    while 2 * np.count_nonzero((cells.stops - cells.starts) % found) > len(cells.starts):
        found //= 2
    return np.dtype("<i4") if found == 4 else width.dtype_of_width(found)


def _with_bytes_read(
    columns: list[Encoding], spelled: Sequence[str], content: Array, cells: Sequence[Cells], stated: Dtype | None
) -> list[Encoding]:
    """Bare bytes are lists where they are named as ids are, or as what goes with those."""
    names = [column.name for column in columns]
    id_names, found = roles.id_columns(names), list(columns)
    lengths = None
    for name in [*id_names, *filter(lists.PER_TOKEN.fullmatch, names)]:
        number = names.index(name)
        sizes = cells[number].stops - cells[number].starts
        if spelled[number] != "bytes":
            continue
        if name in id_names:
            dtype = _id_dtype(content, cells[number]) if stated is None else stated
            lengths = sizes // dtype.itemsize if lengths is None else lengths
        else:
            widths = (size for size in (1, 2, 4, 8) if lengths is not None and np.array_equal(sizes, lengths * size))
            size = next(widths, None) or _id_dtype(content, cells[number]).itemsize
            dtype = np.dtype(f"<i{size}")
            if (
                size == 2
                and gathered(content, cells[number])[1][: sizes.sum() // 2 * 2].view(dtype).min(initial=0)
                < IGNORED_LABEL
            ):
                dtype = np.dtype("<u2")
        found[number] = replace(columns[number], form=Form.VALUES, dtype=dtype)
    return found


def encodings_of(
    names: Sequence[str],
    spelled: Sequence[str],
    sizes: Sequence[int | None],
    source: Source,
    rows: int,
    stated: Dtype | None,
) -> tuple[Encoding, ...] | None:
    """As the settings and the first samples show them. None where the very first is damaged."""
    content, cells = item_files.read_items(source, 0, rows, sizes)
    if not len(cells[0].starts):
        return None
    columns = []
    for name, encoding, size, found in zip(names, spelled, sizes, cells, strict=True):
        column, number = Encoding(name, size), _BY_NAME.get("int64" if encoding == "int" else encoding)
        if encoding.split(":")[0] == "ndarray":
            column = _of_array(column, encoding, content, found)
        elif number is not None and number.itemsize == size:
            column = replace(column, form=Form.NUMBER, dtype=number)
        elif encoding == "json" and _are_lists(name, _texts(content, found.first(_SAMPLED_TEXTS))):
            column = replace(column, form=Form.JSON_LIST, dtype=np.dtype("<i8"))
        elif encoding in _TEXTS:
            column = replace(column, form=Form.TEXT)
        columns.append(column)
    return tuple(_with_bytes_read(columns, spelled, content, cells, stated))


def _are_lists(name: str, texts: Sequence[bytes]) -> bool:
    """Any other column may hold something else further on, and be healthy."""
    is_named = roles.id_columns([name]) or lists.PER_TOKEN.fullmatch(name) or name == "seq_lengths"
    return bool(is_named) and 2 * sum(json_lists.as_integers(text) is not None for text in texts) > len(texts)
