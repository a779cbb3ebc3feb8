"""Read a launch from a script, YAML files or arguments. A new trainer is a folder here, and a line in `TRAINERS`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from shardlens import storage, wording
from shardlens.errors import ShardlensError
from shardlens.training import assumptions, flags, shell
from shardlens.training.launch import Launch
from shardlens.training.settings import offer, unresolved
from shardlens.training.shell.words import Invocation, Script, Word
from shardlens.training.start import Start
from shardlens.training.trainers.megatron import Megatron
from shardlens.training.trainers.neox import NeoX

TRAINERS: tuple[type[Launch], ...] = (NeoX, Megatron)  # the last takes whatever has its flags, as its forks do
_CHOICE = "launch"  # the setting that picks one of several
_MOST_NAMED = 4  # places or names in a message
_GIVE = "Give a Megatron-LM launch script, or GPT-NeoX's YAML files."


def _trainer_of(words: Sequence[Word]) -> type[Launch] | None:
    return next((trainer for trainer in TRAINERS if trainer.is_started_by(words)), None)


def _no_launch(path: str, script: Script) -> ShardlensError:
    message = f"No command in {path} starts {' or '.join(trainer.title for trainer in TRAINERS)}."
    hidden = (word.doubt for found in script.invocations for word in found.words[:1] if word.doubt)
    if doubt := next((doubt for doubt in (*hidden, *script.unset) if doubt.name), None):
        return ShardlensError(f"{message} That may be because {doubt.why}.", offer(doubt.name))
    return ShardlensError(message + "".join(f" Not read: {line}." for line in script.unread[:1]), _GIVE)


def _is_guard(words: Sequence[Word]) -> bool:
    """A script may call shardlens with the trainer's own arguments."""
    return any(word.text.endswith("shardlens") and after.text == "preflight" for word, after in pairwise(words))


def _own_words(found: Invocation) -> tuple[str, ...]:
    return tuple(word.text for word in found.words[max(flags.program_at(found.words), 0) :])


def _chosen(path: str, script: Script, stated: Mapping[str, str]) -> Invocation:
    starting = [found for found in script.invocations if _trainer_of(found.words) and not _is_guard(found.words)]
    reached = [found for found in starting if not found.after_exit] or starting
    # A script that submits itself, or tries again, starts the same run.
    distinct = list({_own_words(found): found for found in reached}.values())
    if not distinct:
        raise _no_launch(path, script)
    if len(distinct) == 1:
        return distinct[0]
    if (number := stated.get(_CHOICE, "")).isdecimal() and 1 <= int(number) <= len(distinct):
        return distinct[int(number) - 1]
    if doubt := next((found.doubt for found in distinct if found.doubt and found.doubt.name), None):
        raise unresolved(f"Which of {len(distinct)} training commands runs", doubt, _CHOICE)
    places = "; ".join(f"{number}: {found.place}" for number, found in enumerate(distinct[:_MOST_NAMED], 1))
    raise ShardlensError(
        f"{path} has {len(distinct)} training commands ({places}). Which is meant?", offer(_CHOICE, "1")
    )


def _of_script(path: str, arguments: Sequence[str], stated: Mapping[str, str]) -> Start:
    settings = {"@": shlex.join(arguments), **stated} if arguments else stated
    submitted = dict.fromkeys(assumptions.SUBMIT_FOLDERS, os.getcwd())
    script = shell.read(os.path.expanduser(path), settings, {**submitted, **os.environ}, os.getcwd())
    found, bases = _chosen(path, script, stated), ("", os.path.dirname(os.path.expanduser(path)))
    moved = [os.path.join(base, found.folder) for base in bases] if found.folder else []
    return Start(found.words, path, (*moved, *bases), stated, script, found, list(script.files))


def _start(configs: Sequence[str], arguments: Sequence[str], stated: Mapping[str, str]) -> Start:
    if not configs and not arguments:
        raise ShardlensError("No run was given.", _GIVE)
    if not configs:
        return Start(tuple(map(Word, arguments)), "the arguments", ("",), stated)
    for path in configs:
        if storage.is_url(path) or os.path.isdir(path):
            raise ShardlensError(f"{wording.without_secrets(path)} is not a file on this machine.", _GIVE)
        storage.require(path)
    if _trainer_of(words := tuple(map(Word, configs))):
        folders = ("", *(os.path.dirname(os.path.expanduser(path)) for path in configs))
        return Start((*words, *map(Word, arguments)), " and ".join(configs), folders, stated)
    if len(configs) > 1:
        raise ShardlensError(
            f"{configs[0]} and {configs[1]} can't be read together.",
            "Give one script, with its own arguments after a double dash, or only YAML files.",
        )
    return _of_script(configs[0], arguments, stated)


def read(configs: Sequence[str], arguments: Sequence[str], stated: Mapping[str, str]) -> Launch:
    """`arguments` are the script's or, with no script, the trainer's."""
    start = _start(configs, arguments, stated)
    try:
        launch = (_trainer_of(start.words) or Megatron).read(start)
    except ShardlensError as error:
        if cut := assumptions.cut_command(start.script):
            raise ShardlensError(f"{error.message} {cut.message}", cut.fix) from error
        raise
    notes = (*assumptions.notes(launch, _CHOICE), *launch.notes)
    return replace(launch, notes=notes, findings=(*launch.findings, *assumptions.doubts(launch)))
