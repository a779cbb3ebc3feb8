"""Results as JSON."""

import json
import uuid
from collections.abc import Callable, Mapping
from dataclasses import field, fields, is_dataclass
from itertools import chain
from typing import Annotated, Any

import numpy as np

from shardlens.commands.registry import documented_options
from shardlens.options import Option
from shardlens.phrases import Phrase


def unlisted(**options: Any) -> Any:
    """A field for the app's charts, which JSON and `repr` leave out."""
    return field(repr=False, compare=False, **options)


def _plain(result: Any, of_array: Callable[[Any], Any]) -> Any:
    if is_dataclass(result):
        return {item.name: _plain(getattr(result, item.name), of_array) for item in fields(result) if item.repr}
    if isinstance(result, Mapping):
        return {str(key): _plain(value, of_array) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [_plain(item, of_array) for item in result]
    if isinstance(result, Phrase):
        return str(result)
    return of_array(result) if isinstance(result, np.generic | np.ndarray) else result


def to_json(result: Annotated[Any, Option("What any function here returned.")]) -> Any:
    """A result as plain dictionaries and lists: what `--json` prints."""
    return _plain(result, lambda array: array.tolist())


def json_text(result: Any) -> str:
    """In ASCII, which orjson can't write. It writes the rows of ids, at ten times the speed."""
    marker, rows = uuid.uuid4().hex, list[str]()

    def set_aside(array: Any) -> Any:
        if array.ndim != 1 or array.dtype.kind not in "iu":
            return array.tolist()
        import orjson

        rows.append(orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY).decode())
        return marker

    parts = json.dumps(_plain(result, set_aside)).split(f'"{marker}"')
    return "".join(chain.from_iterable(zip(parts, [*rows, ""], strict=True)))


documented_options(to_json)  # not `public`, whose wrapper would run for every id
