"""How `datasets` describes the columns of a table."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

_KEY = b"huggingface"  # in a schema's metadata
_PLAIN = ("null", "bool", "string", "large_string", "binary", "large_binary")


def _of_type(kind: Any) -> Any:
    """In the words that every release of `datasets` reads. None where it is left to work that out itself."""
    import pyarrow as pa

    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return {"dtype": np.dtype(kind.to_pandas_dtype()).name, "_type": "Value"}
    if isinstance(kind, pa.ListType | pa.FixedSizeListType | pa.LargeListType) and (item := _of_type(kind.value_type)):
        length = {"length": kind.list_size} if isinstance(kind, pa.FixedSizeListType) else {}
        return {"feature": item, **length, "_type": "LargeList" if pa.types.is_large_list(kind) else "Sequence"}
    return {"dtype": str(kind), "_type": "Value"} if str(kind) in _PLAIN else None


def _recorded(schema: Any) -> Mapping[str, Any]:
    try:
        return dict(json.loads(schema.metadata[_KEY])["info"]["features"])
    except (ValueError, LookupError, TypeError):
        return {}


def described(types: Mapping[str, Any], origin: Any) -> dict[str, Any]:
    """A column whose type stays keeps the source's description, which may say more: the names of classes, say."""
    recorded = _recorded(origin) if origin is not None else {}
    kept = {field.name: recorded.get(field.name) for field in origin or () if field.type == types.get(field.name)}
    found = {name: kept.get(name) or _of_type(kind) for name, kind in types.items()}
    return {name: feature for name, feature in found.items() if feature}


def as_metadata(features: Mapping[str, Any]) -> dict[bytes, str]:
    return {_KEY: json.dumps({"info": {"features": features}})}
