"""Arrays that lie beside the ids: trainers' caches, masks and lengths. They are small integers, so the name tells."""

import re

from shardlens.formats.kinds import Kind, Nature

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
_COLUMN = Kind(
    "by its name a mask, positions or lengths",
    Nature.UNRELATED,
    "Give the file of ids that it goes with. If it does hold ids, give it another name.",
)
_COLUMN_NAME = re.compile(
    r"(.*[._-])?(masks?|(position|token_type|segment)_ids|lengths|(seq|doc)_?lens)([._-]\d+)?\.npy", re.DOTALL | re.I
)


def recognise(name: str) -> Kind | None:
    return _CACHE if _CACHE_NAME.fullmatch(name) else _COLUMN if _COLUMN_NAME.fullmatch(name) else None
