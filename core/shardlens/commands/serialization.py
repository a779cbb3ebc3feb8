"""Results as JSON."""

from collections.abc import Mapping
from dataclasses import field, fields, is_dataclass
from typing import Annotated, Any

import numpy as np

from shardlens.commands.registry import documented_options
from shardlens.options import Option
from shardlens.phrases import Phrase


def unlisted(**options: Any) -> Any:
    """A field for the app's charts, which JSON and `repr` leave out."""
    return field(repr=False, compare=False, **options)


def to_json(result: Annotated[Any, Option("What any function here returned.")]) -> Any:
    """A result as plain dictionaries and lists: what `--json` prints."""
    if is_dataclass(result):
        return {item.name: to_json(getattr(result, item.name)) for item in fields(result) if item.repr}
    if isinstance(result, Mapping):
        return {str(key): to_json(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [to_json(item) for item in result]
    if isinstance(result, Phrase):
        return str(result)
    return result.tolist() if isinstance(result, np.generic | np.ndarray) else result


documented_options(to_json)  # not `public`, whose wrapper would run for every id
