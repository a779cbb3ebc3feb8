"""Texts that each hold a JSON list of integers."""

import json
from collections.abc import Sequence
from typing import Any

_LIMIT = 1 << 63


def as_integers(text: bytes) -> list[int] | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    are_integers = isinstance(found, list) and set(map(type, found)) <= {int}
    return found if are_integers and -_LIMIT <= min(found, default=0) <= max(found, default=0) < _LIMIT else None


def parsed(texts: Sequence[bytes]) -> Any:
    """An Arrow array of lists, with a null for each text that is something else."""
    import pyarrow as pa
    import pyarrow.json

    kind = pa.list_(pa.int64())
    lines = b"".join(b'{"ids":%b}\n' % text for text in texts)
    reading = pa.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    parsing = pa.json.ParseOptions(pa.schema({"ids": kind}), newlines_in_values=True, unexpected_field_behavior="error")
    try:
        found = pa.json.read_json(pa.BufferReader(lines), reading, parsing).column(0).combine_chunks()
        if len(found) == len(texts) and not found.flatten().null_count:
            return found
    except pa.ArrowException:
        pass
    return pa.array(map(as_integers, texts), kind)
