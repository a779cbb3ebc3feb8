"""The variables that Slurm gives a job."""

import re
import shlex
from collections.abc import Sequence

from shardlens.training.shell import files
from shardlens.training.shell.state import Shell
from shardlens.training.shell.syntax import NAME

_SHORT = {"N": "nodes", "n": "ntasks", "c": "cpus-per-task", "J": "job-name", "G": "gpus", "D": "chdir"}
_VARIABLES = {
    "nodes": ("NNODES", "JOB_NUM_NODES"),
    "ntasks": ("NTASKS", "NPROCS"),
    "ntasks-per-node": ("NTASKS_PER_NODE",),
    "gpus-per-node": ("GPUS_PER_NODE",),
    "gpus-on-node": ("GPUS_ON_NODE",),
    "gpus": ("GPUS",),
    "cpus-per-task": ("CPUS_PER_TASK",),
    "job-name": ("JOB_NAME",),
}


def directives(text: str) -> list[str]:
    words: list[str] = []
    for line in re.finditer(r"(?m)^[ \t]*\S.*", text):
        if not line[0].lstrip().startswith("#"):
            break
        if re.match(r"#SBATCH\s", line[0]):
            try:
                words += shlex.split(line[0].removeprefix("#SBATCH"), comments=True)
            except ValueError:  # a lone quote
                words += line[0].split()[1:]
    return words


def options_in(words: Sequence[str]) -> dict[str, str]:
    options = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            options[re.sub("^tasks-", "ntasks-", name)] = value if equals else following
        elif word.startswith("-") and word[1:2] in _SHORT:
            options[_SHORT[word[1]]] = word[2:].removeprefix("=") or following
    return options


def enter(shell: Shell, words: Sequence[str], is_step: bool = False) -> None:
    """Start a job with these options of `sbatch`, or a step of one with those of `srun`."""
    options = options_in(words)
    shell.is_job = True
    if found := re.search(r"(?:^|,)gpu(?::[\w.-]+)?:([0-9]+)(?:,|$)", options.get("gres", "")):
        options.setdefault("gpus-per-node", found[1])
    if "gpus-per-node" in options:
        options["gpus-on-node"] = options["gpus-per-node"].rpartition(":")[2]
    if found := re.fullmatch(r"([0-9]+)[-,](.+)", options.get("nodes", "")):
        doubt = shell.doubt("a range of nodes", "from which Slurm chooses")
        options["nodes"] = found[1] if found[1] == found[2] else shell.unknown("$SLURM_NNODES", doubt)
    if "ntasks" not in options and ("ntasks-per-node" in options or (is_step and "nodes" in options)):
        nodes = options.get("nodes") or shell.text("SLURM_NNODES") or ""
        each = options.get("ntasks-per-node") or shell.text("SLURM_NTASKS_PER_NODE") or ""
        is_known = all(re.fullmatch("[0-9]{1,9}", count) for count in (nodes, each))
        doubt = shell.doubt("the size of the job", "which is not given")
        options["ntasks"] = str(int(nodes) * int(each)) if is_known else shell.unknown("$SLURM_NTASKS", doubt)
    values = {f"SLURM_{name}": options[key] for key, names in _VARIABLES.items() if key in options for name in names}
    values |= dict(re.findall(rf"(?:^|,)({NAME})=([^,]*)", options.get("export", "")))
    if not is_step:
        values["SLURM_SUBMIT_DIR"] = shell.folder
    if "chdir" in options:
        values["PWD"] = files.whole(shell, options["chdir"])
    for name, value in values.items():
        if name not in shell.pinned:
            shell.state.variables[name] = shell.unknowns.named(value, name)
            shell.give(name, "x")
