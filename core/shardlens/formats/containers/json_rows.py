"""Lines of JSON as a table. pyarrow parses them where it can; Python says which line is bad, and takes mixed types."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shardlens.formats.tables.decoding import Block
from shardlens.frozen import frozen
from shardlens.storage import Source

BOM = b"\xef\xbb\xbf"
_DEEPEST = 200  # nesting that is safe to give to pyarrow, which recurses without a limit
_LIMIT = 1 << 63


def record_of(line: bytes) -> dict[str, Any] | None:
    try:
        found = json.loads(line.removeprefix(BOM).decode())
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def are_integers(value: object) -> bool:
    if not isinstance(value, list) or not set(map(type, value)) <= {int, type(None)}:
        return False
    return max(map(abs, filter(None, value)), default=0) < _LIMIT


def _depth(content: bytes) -> int:
    """At least that of the deepest line. Brackets in text count too."""
    brackets = np.frombuffer(content.translate(None, bytes(set(range(256)) - set(b"[]{}"))), np.uint8)
    depths = np.cumsum(np.where(np.isin(brackets, list(b"[{")), 1, -1))
    return int((depths - np.minimum.accumulate(depths)).max(initial=0))


def _without_times(kind: Any) -> Any:
    """pyarrow takes text that looks like a date for one."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_times(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _by_arrow(content: bytes, schema: Any) -> Any:
    import pyarrow as pa
    import pyarrow.json

    reading = pa.json.ReadOptions(use_threads=False, block_size=len(content) + 1)
    table = pa.json.read_json(pa.BufferReader(content), reading, pa.json.ParseOptions(schema))
    plain = pa.schema([field.with_type(_without_times(field.type)) for field in table.schema])
    table.validate(full=True)
    return table if plain.equals(table.schema) else _by_arrow(content, plain)


def _may_be_rounded(table: Any) -> bool:
    """pyarrow takes a column for floats if one integer in it is too large, as a hash can be."""
    import pyarrow as pa

    floats = (column.drop_null().to_numpy() for column in table.columns if pa.types.is_floating(column.type))
    return any(np.any(np.abs(values) >= _LIMIT) for values in floats)


def _array(values: Sequence[Any], is_shallow: bool) -> Any:
    """Values of mixed types become their JSON, and half a surrogate pair a question mark."""
    import pyarrow as pa

    try:
        if is_shallow or _depth(json.dumps(values).encode()) <= _DEEPEST:
            return pa.array([it.encode(errors="replace").decode() if isinstance(it, str) else it for it in values])
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        pass
    return pa.array([None if value is None else json.dumps(value) for value in values], pa.string())


@frozen
class Lines:
    """A block's faults are the numbers of its bad lines, counted from 0."""

    name: str
    file: Source
    id_columns: tuple[str, ...]

    def _by_python(self, lines: Sequence[bytes], is_shallow: bool) -> Block:
        import pyarrow as pa

        records, bad = [], []
        for number, line in enumerate(lines):
            record = record_of(line)
            if record is not None and all(are_integers(record.get(name) or []) for name in self.id_columns):
                records.append(record)
            elif line.strip():
                bad.append(number)
        columns = {
            name: pa.array([it.get(name) or [] for it in records], pa.list_(pa.int64())) for name in self.id_columns
        }
        for name in dict.fromkeys(name for record in records for name in record if name not in columns):
            columns[name.encode(errors="replace").decode()] = _array([it.get(name) for it in records], is_shallow)
        return Block(pa.table(columns), bad)

    def decode(self, start: int, stop: int) -> Block:
        import pyarrow as pa

        content = self.file.read(start, stop - start).tobytes().removeprefix(BOM)
        lines, is_shallow = content.split(b"\n"), _depth(content) <= _DEEPEST
        try:
            if is_shallow:
                table = _by_arrow(content, pa.schema(dict.fromkeys(self.id_columns, pa.list_(pa.int64()))))
                if len(table) == sum(1 for line in lines if line.strip()) and not _may_be_rounded(table):
                    return Block(table)
        except (pa.ArrowException, UnicodeError):
            pass
        return self._by_python(lines, is_shallow)


def common_schema(order: Iterable[str], schemas: Sequence[Any]) -> Any:
    """A column whose types can't be reconciled becomes text."""
    import pyarrow as pa

    def common(name: str) -> Any:
        fields = [pa.schema([schema.field(name)]) for schema in schemas if name in schema.names]
        try:
            return pa.unify_schemas(fields, promote_options="permissive").field(0).type
        except pa.ArrowException:
            return pa.string()

    names = dict.fromkeys(name for schema in schemas for name in schema.names)
    return pa.schema({name: common(name) for name in (*(it for it in order if it in names), *names)})
