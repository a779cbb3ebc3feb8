"""The options that `preflight` and `step` share, and the run that they name."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

from shardlens import arguments
from shardlens.arguments import as_list, as_name
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase

if TYPE_CHECKING:
    from shardlens.training.plan import Plan

Configs = Annotated[
    arguments.Paths,
    Option("A launch script, or GPT-NeoX's YAML files.", metavar="CONFIG", positional=True, kind="launch"),
    Option(label="Launch script or YAML file", url="config"),
]
Settings = Annotated[
    Mapping[str, object] | Sequence[str],
    Option("A variable of the script, a flag or a YAML key, in place of the file's.", "--set", "NAME=VALUE"),
    Option(label="Values to set", url="set", placeholder="NAME=VALUE NAME=VALUE"),
]
Arguments = Annotated[
    Sequence[str],
    Option(
        "What follows a double dash: the script's arguments or, with no script, Megatron-LM's.", "--argument", "WORD"
    ),
    Option(label="The script's arguments", url="args", advanced=True),
]
Tokenizer = Annotated[
    arguments.Tokenizer,
    Option("In place of the run's own, where that is not at hand.", placeholder="The run's own", url="run_t"),
]


def _stated(settings: Mapping[str, object] | Sequence[str]) -> dict[str, str]:
    if isinstance(settings, Mapping):
        return {name: str(value) for name, value in settings.items()}
    pairs = [item.partition("=") for item in ([settings] if isinstance(settings, str) else settings)]
    if not all(name.strip() and joins for name, joins, _ in pairs):
        raise ShardlensError(phrase("{@settings} takes a name and a value."), "Write it as in DATA_DIR=/data.")
    return {name.strip().removeprefix("$"): os.path.expanduser(value) for name, _, value in pairs}


def plan_of(
    configs: arguments.Paths,
    words: Sequence[str],
    settings: Mapping[str, object] | Sequence[str],
    tokenizer: arguments.PathLike | None,
) -> "Plan":
    from shardlens.training import trainers  # the reader of scripts would slow the help
    from shardlens.training.plan import Plan

    launch = trainers.read(as_list(configs), list(map(str, words)), _stated(settings))
    return Plan.of(launch.with_tokenizer(as_name(tokenizer)))
