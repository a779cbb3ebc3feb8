"""Arrays that lie beside the ids: trainers' caches, masks and lengths. They are small integers, as ids are."""

import re
from collections.abc import Callable

import numpy as np

from shardlens.formats import offset_tables
from shardlens.formats.recognition.kinds import STATE_DTYPE, Kind, Nature
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype

_CACHE = Kind(
    "a trainer's index cache",
    Nature.UNRELATED,
    "It holds the order of a run's samples, and no ids. Give the .bin/.idx pair that it was made for.",
)
_CACHE_NAME = re.compile(
    r""".*_indexmap_(.*_)?\d+(ns|mns|ep|sl|msl|s)(_.*)?\.npy  # NeoX, NeMo, and Megatron before 2023, BERT and T5 too
      | [0-9a-f]{32}-\w*Dataset\w*-.*\.(npy|txt)  # Megatron-core
      | [0-9a-f]{32}(_(doc|sample|shuffle)_idx\.npy|(_sample)?_index\.npy|\.dsc)  # Megatron-DeepSpeed and its blends
    """,
    re.VERBOSE | re.DOTALL,
)
_COLUMN = Kind("a mask, or an array of positions or lengths", Nature.UNRELATED, "Give the ids' file. " + STATE_DTYPE)
_PER_TOKEN_NAME = re.compile(r"(?i)mask|position|token_type|segment|weight")
_LENGTHS_NAME = re.compile(r"(?is)(.*[._-])?(lengths|(seq|doc)?_?lens)([._-].*)?\.npy")
_NEARLY_ALL = 0.9


def recognise(name: str) -> Kind | None:
    return _CACHE if _CACHE_NAME.fullmatch(name) else None


def _count_or_stay(values: Array) -> bool:
    """They change only by one, or back to where they began."""
    steps = np.diff(values.astype(np.int64))
    return bool(
        np.sum((np.abs(steps) == 1) | ((steps < 0) & (values[1:] <= 1))) >= _NEARLY_ALL * np.count_nonzero(steps)
    )


def of_array(name: str, is_flat: bool, sample: Callable[[], Array], dtype: Dtype) -> Kind | None:
    """Of a `.npy`, sampled only if need be. A name alone would hide ids, and the values alone a shard for tests."""
    if is_flat and dtype.itemsize > 2 and offset_tables.are_offsets(sample()):
        return offset_tables.KIND
    is_column = _PER_TOKEN_NAME.search(name) and _count_or_stay(sample().view(dtype))
    return _COLUMN if is_column or (is_flat and _LENGTHS_NAME.fullmatch(name)) else None
