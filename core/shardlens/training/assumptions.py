"""What the reading of a launch file rests on. Where the job may well do otherwise, that is a finding."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from shardlens import storage
from shardlens.findings import Finding, finding
from shardlens.phrases import phrase
from shardlens.training.launch import Launch
from shardlens.training.plan import PAIR
from shardlens.training.settings import key_of, offer
from shardlens.training.shell.words import Script
from shardlens.training.start import Start
from shardlens.wording import some_of, without_secrets

SUBMIT_FOLDERS = ("SLURM_SUBMIT_DIR", "PBS_O_WORKDIR")
UNCERTAIN = "launch-uncertain"
_MOST_NAMED = 8


def _unusual_bytes(start: Start) -> Iterator[str]:
    """They are read here as if they were not there."""
    for path in dict.fromkeys(map(os.path.expanduser, start.files)):
        content, name = Path(path).read_bytes(), os.path.basename(path)
        if path in start.script.files and b"\r\n" in content:
            yield f"{name} has Windows line ends, which bash and sbatch don't take. dos2unix mends that."
        elif content.startswith(codecs.BOM_UTF8) and not path.lower().endswith((".yml", ".yaml")):
            yield f"{name} starts with a byte order mark, which the job may take for text. dos2unix mends that."


def notes(launch: Launch, *own_settings: str) -> Iterator[str]:
    script, given = launch.start.script, launch.given
    known = {*script.used, *given.asked, *own_settings, "@"}
    lists = {
        "Taken from this shell's environment": [name for name in script.inherited if name not in SUBMIT_FOLDERS],
        "Not set, and so taken for empty": [doubt.name for doubt in (*given.unset, *script.unset) if doubt.name],
        "Followed by something unknown, which is taken to be only its value": given.passed_over,
        "Names are sorted by code point, where this locale may give another order, at": script.reordered,
        "Set, but the data does not depend on it": [
            it for it in launch.start.stated if known.isdisjoint({it, key_of(it)})
        ],
    }
    yield from _unusual_bytes(launch.start)
    yield from (without_secrets(f"Not read: {line}.") for line in script.unread)
    yield from (
        f"{title}: {some_of(list(dict.fromkeys(names)), _MOST_NAMED)}." for title, names in lists.items() if names
    )


def _astray(launch: Launch) -> str | None:
    """A relative prefix that was found, but not in the folder that the script changes to."""
    start = launch.start
    there = replace(start, folders=start.folders[: len(start.folders) // 2])
    for path in (path for prefixes in launch.prefixes for path in prefixes.paths if not storage.is_url(path)):
        if os.path.lexists((found := start.locate(path, PAIR)) + ".idx") and found != there.locate(path, PAIR):
            return found
    return None


def cut_command(script: Script) -> Finding | None:
    orphans = (found for found in script.invocations if re.match(r"--[a-z][\w-]*(=|$)", found.words[0].text))
    if (orphan := next((found for found in orphans if not found.words[0].doubt), None)) is None:
        return None
    message = f"At {orphan.place}, flags stand as a command of their own, so the command before them lacks them."
    advice = "End the line before with a backslash, with no space after it and no comment or empty line between."
    return finding(UNCERTAIN, message, advice)


def doubts(launch: Launch) -> Iterator[Finding]:
    start, script, invocation = launch.start, launch.start.script, launch.start.invocation
    if script.relied_on:
        message = (
            f"A part of {start.origin} could not be read, and may set {some_of(script.relied_on)}. "
            "The script's defaults are taken for them."
        )
        yield finding(UNCERTAIN, message, phrase("Give the real values with {@settings}."), variables=script.relied_on)
    if cut := cut_command(script):
        yield cut
    if invocation.after_exit:
        message = f"As things are here, {invocation.after_exit}, before it starts the trainer."
        yield finding(UNCERTAIN, message, "See what it tests there. Its arguments can follow a double dash.")
    if invocation.folder and (path := _astray(launch)):
        doubt = invocation.folder_doubt
        where = f"a folder that is not known ({doubt.reason})" if doubt else f"{invocation.folder}, which lacks it"
        advice = offer(doubt.name) if doubt and doubt.name else "Give the prefixes as whole paths."
        yield finding(UNCERTAIN, f"{path} was checked, but {start.origin} changes to {where}.", advice, path=path)
