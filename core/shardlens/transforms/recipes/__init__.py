"""Text to shards. A recipe is a file here, with its options and its plan, and a line in `RECIPES`."""

from collections.abc import Callable
from typing import Any

from shardlens.transforms.plan import Plan
from shardlens.transforms.recipes import delphi, dolly, megatron, minillm, yuan

RECIPES: dict[str, tuple[type, Callable[[Any], Plan]]] = {
    "megatron": (megatron.MegatronOptions, megatron.plan_megatron),
    "minillm": (minillm.MinillmOptions, minillm.plan_minillm),
    "minillm-dolly": (dolly.DollyOptions, dolly.plan_dolly),
    "yuan": (yuan.YuanOptions, yuan.plan_yuan),
    "delphi": (delphi.DelphiOptions, delphi.plan_delphi),
}
