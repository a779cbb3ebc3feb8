"""A Python program's flags, as argparse would take them, and how many processes a launcher gives it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from shardlens.errors import ShardlensError
from shardlens.training.settings import Settings, if_known, key_of, offer, unresolved
from shardlens.training.shell import slurm
from shardlens.training.shell.words import Doubt, Word
from shardlens.training.start import Start

PROCESSES = "WORLD_SIZE"
_FLAG = re.compile(r"(?<!\S)--[A-Za-z][\w.-]*(?![^\s=])")
_NAMED_FOR_FLAGS = re.compile(r"(?i)(args?|arguments|opts?|options|flags|params|extras?)$")
_NAMED_FOR_DATA = re.compile(r"(?i)data|path|prefix|dir|blend|set|weight|shard|corpus|mix|source|^\d")
_SWITCH = re.compile(r"(use|no|disable|enable|overlap|reset|untie)_|[bf][fp]16$|swiglu$|sequence_parallel$")
_TORCH_LAUNCHERS = ("torchrun", "torch.distributed.run", "torch.distributed.launch", "ft_launcher")
_TASKS = ("-n", "-np", "--np")  # as MPI's launchers have it


def program_at(words: Sequence[Word]) -> int:
    """The place of the Python file, or -1."""
    follows_flag = [False, *(bool(_FLAG.fullmatch(word.text)) for word in words)]
    files = [place for place, word in enumerate(words) if word.text.endswith(".py")]
    is_trainer = (place for place in files if "train" in os.path.basename(words[place].text))
    return next(is_trainer, next((place for place in files if not follows_flag[place]), -1))


def program_of(words: Sequence[Word]) -> str:
    """The name of the Python file, if there is one."""
    return os.path.basename(words[place].text) if (place := program_at(words)) >= 0 else ""


def names_in(words: Sequence[Word]) -> set[str]:
    return {key_of(flag) for word in words if word.text.startswith("--") for flag in _FLAG.findall(word.text)[:1]}


def _holds_flags(word: Word, doubt: Doubt, flag: str, values: Sequence[Word], lists: Collection[str]) -> bool:
    """Whether an unknown word stands where flags would, rather than where a value would."""
    if flag in lists:
        may_end = bool(values) and not re.fullmatch(r"[\d.]+", values[-1].text)
        is_other = _NAMED_FOR_FLAGS.search(doubt.name) or (doubt.is_unset and not _NAMED_FOR_DATA.search(doubt.name))
        return bool(_FLAG.search(word.text) or (may_end and is_other))
    return bool(
        not flag or values or _FLAG.search(word.text) or _SWITCH.match(flag) or _NAMED_FOR_FLAGS.search(doubt.name)
    )


def parsed(words: Sequence[Word], lists: Collection[str] = ()) -> tuple[dict[str, list[Word]], list[Doubt]]:
    """The values of each flag, of which the last mention wins; and the unknown words that may hold more flags."""
    found, strays, flag, values = dict[str, list[Word]](), list[Doubt](), "", list[Word]()
    for word in words:
        if word.doubt and word.is_open and _holds_flags(word, word.doubt, flag, values, lists):
            possible = _FLAG.findall(word.text)  # added under a condition, so only these are in doubt
            found |= {key_of(name): [word] for name in possible}
            strays += [] if possible else [word.doubt]
        elif word.text.startswith("--") and (match := _FLAG.match(word.text)):
            flag, (_, joins, value) = key_of(match[0]), word.text.partition("=")
            values = found[flag] = [Word(value, word.doubt)] if joins or word.doubt else []
        else:
            values.append(word)
    return found, strays


def settings_of(start: Start, lists: Collection[str]) -> Settings:
    """`lists` are the flags that take several values."""
    values, strays = parsed(start.words[program_at(start.words) + 1 :], lists)
    if doubt := next((doubt for doubt in strays if not doubt.is_unset), None):
        what = f"A part of the trainer's command in {start.origin}, which may hold any flag,"
        raise unresolved(what, doubt)
    return start.settings(values, lambda name: "--" + name.replace("_", "-"), strays)


def slips(start: Start, given: Settings) -> Iterator[str]:
    """Words at which argparse stops, although their meaning is plain."""
    words = start.words[program_at(start.words) + 1 :]
    for word, after in zip(words, [*words[1:], None], strict=False):
        flag, joins, _ = word.text.partition("=")
        if not word.doubt and (flag == "#" or flag.startswith("#-")):
            yield "a # among its arguments, since a comment inside a string or an unquoted variable is none"
        elif flag.startswith("--") and "_" in flag and key_of(flag) in given.asked:
            yield f"{flag}, which it spells with hyphens"
        elif joins and key_of(flag) in given.asked and after and not after.doubt and not after.text.startswith("-"):
            yield f"more than one value after {flag}="


def _counts(words: Sequence[Word], job: Mapping[str, Word], origin: str) -> list[int]:
    """The numbers whose product is the count of processes; none where nothing says."""
    programs = {os.path.basename(word.text) for word in words}
    options = {key_of(name): [Word(value)] for name, value in slurm.options_in([word.text for word in words]).items()}
    counts = [[after] for word, after in pairwise(words) if word.text in _TASKS]
    given = {name: [word] for name, word in job.items()} | options
    launcher = Settings(given | ({"ntasks": counts[0]} if counts else {}), origin)

    def first(*names: str) -> int | None:
        return next((launcher.number(name) for name in names if launcher.has(name)), None)

    if programs.intersection(_TORCH_LAUNCHERS):
        return [first("nnodes") or 1, first("nproc_per_node") or 1]
    if "deepspeed" in programs:
        return [launcher.number("num_nodes"), launcher.number("num_gpus")]
    if "srun" in programs and not launcher.has("ntasks"):
        if not (launcher.has("nodes") or launcher.has("ntasks_per_node")):
            return [launcher.number("SLURM_NTASKS")]
        return [
            first("nodes", "SLURM_NNODES") or 1,
            first("ntasks_per_node") or launcher.number("SLURM_NTASKS_PER_NODE"),
        ]
    return [launcher.number("ntasks")] if programs & {"srun", "mpirun", "mpiexec"} else []


def processes(start: Start, given: Settings) -> int:
    given.asked.add(PROCESSES)
    if PROCESSES in start.stated:
        return Settings({PROCESSES: [Word(start.stated[PROCESSES])]}, "the settings").number(PROCESSES)
    launcher = start.words[: max(program_at(start.words), 0)]
    if not (counts := if_known(lambda: _counts(launcher, start.invocation.job, start.origin))):
        raise ShardlensError(
            f"The batch size depends on the number of processes, which can't be worked out from {start.origin}.",
            offer(PROCESSES, "N"),
        )
    return counts[0] * counts[-1] if len(counts) > 1 else counts[0]
