"""`tokenize RECIPE`: the upstream scripts' flags that are not options of a recipe."""

import os
from typing import Annotated

from shardlens import JobResult, ShardlensError
from shardlens.cli import jobs
from shardlens.cli.flags import Call, Json, Printer
from shardlens.commands.tokenize import RECIPES
from shardlens.options import Option

HELP = """Build shards from text, as an upstream script would.

Example: shardlens tokenize megatron --input corpus.jsonl -o out/corpus -t gpt2"""

# These have no effect on the bytes, and are accepted so that a script's command line can be pasted whole.
_IGNORED = {
    "tokenize megatron": "--partitions --log-interval --lang --vocab-size",
    "tokenize minillm": "--model-type --base-path --seed",
    "tokenize minillm-dolly": "--base-path --seed",
    "tokenize yuan": "--output_prefix --log_interval --mean_noise_span_length",
    "tokenize delphi": "--batch-size -b",
}
_IGNORED_SWITCHES = {"tokenize megatron": "--keep-newlines --keep-sequential-samples --tokenizer-hf-use-fast"}

_Workers = Annotated[int | None, Option(flags="--workers --data-process-workers")]
_ScriptFolder = Annotated[str | None, Option("As -o, with the script's subfolder.", metavar="DIR")]


def ignored_flags(command: str) -> list[Option]:
    return [
        Option(flags=flag, hidden=True, name="ignored" + flag.replace("-", "_"), takes=takes, default=None)
        for takes, table in ((str, _IGNORED), (bool, _IGNORED_SWITCHES))
        for flag in table.get(command, "").split()
    ]


def numbered_folder(rows: int | None) -> str:
    """MiniLLM's name for the output's subfolder: 20M for 20,000,000."""
    if not rows or rows < 0:
        return ""
    suffixes = ["", *"KMBT"]
    thousands = min(len(suffixes), len(f"{rows:,}".split(","))) - 1
    return f"{round(rows / 1000**thousands, 2):g}{suffixes[thousands]}"


def _any_recipe(call: Call[JobResult], workers: _Workers = None, json: Json = False) -> None:
    jobs.print_result(call(), json)


def _minillm(
    call: Call[JobResult],
    output: str | None = None,
    train_num: int | None = None,
    processed_data_dir: _ScriptFolder = None,
    workers: _Workers = None,
    json: Json = False,
) -> None:
    if processed_data_dir and not output:
        output = os.path.join(processed_data_dir, numbered_folder(train_num))
    jobs.print_result(call(output=output), json)


def _dolly(
    call: Call[JobResult],
    output: str | None = None,
    processed_data_dir: _ScriptFolder = None,
    model_type: Annotated[str, Option("The subfolder of --processed-data-dir.", metavar="NAME")] = "gpt2",
    workers: _Workers = None,
    json: Json = False,
) -> None:
    if processed_data_dir and not output:
        output = os.path.join(processed_data_dir, model_type)
    jobs.print_result(call(output=output), json)


def _yuan(
    call: Call[JobResult],
    layout: Annotated[str, Option(flags="--dataset_impl", hidden=True)] = "mmap",
    splitter: Annotated[str | None, Option(flags="--sentence_splitter", hidden=True)] = None,
    workers: _Workers = None,
    json: Json = False,
) -> None:
    if layout != "mmap" or splitter:
        raise ShardlensError(
            "Only --dataset_impl mmap is written, and --sentence_splitter fails in the script too.",
            "Leave these flags out.",
        )
    jobs.print_result(call(), json)


_OWN_PRINTERS: dict[str, Printer] = {"minillm": _minillm, "minillm-dolly": _dolly, "yuan": _yuan}
PRINTERS = {f"tokenize {recipe}": _OWN_PRINTERS.get(recipe, _any_recipe) for recipe in RECIPES}


def with_repeated_flags(words: list[str]) -> list[str]:
    """The scripts take `--json-keys a b`, and a shell expands `--input *.jsonl`; Typer wants the flag before each."""
    result: list[str] = []
    repeating = None
    for word in words:
        if word.startswith("-"):
            repeating = word if word in ("--json-keys", "--input") else None
        elif repeating and result[-1] != repeating:
            result.append(repeating)
        result.append(word)
    return result
