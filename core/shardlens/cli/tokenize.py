"""`tokenize RECIPE`: the upstream scripts' flags that are not options of a recipe."""

import os
from typing import Annotated

from shardlens import JobResult, ShardlensError
from shardlens.cli import jobs, terminal
from shardlens.cli.flags import Call, Json, Printer
from shardlens.commands.tokenize import RECIPES
from shardlens.options import Option

HELP = """Build shards from text, as an upstream script would.

Example: shardlens tokenize megatron --input corpus.jsonl -o out/corpus -t gpt2"""

# These have no effect on the bytes, and are accepted so that a script's command line can be pasted whole.
_IGNORED = {
    "tokenize megatron": """--log-interval --lang --chunk-size --workers-to-check --max-documents --performance-dir
        --padded-vocab-size --vocab-extra-ids --chat-template --sft-tokenizer-prompt-format
        --null-tokenizer-eod-id --null-tokenizer-pad-id""",
    "tokenize minillm": "--model-type --base-path --seed",
    "tokenize minillm-dolly": "--base-path --seed",
    "tokenize yuan": "--output_prefix --log_interval --mean_noise_span_length",
    "tokenize delphi": "--batch-size -b",
}
_IGNORED_SWITCHES = {
    "tokenize megatron": """--keep-newlines --tokenizer-hf-use-fast --tokenizer-hf-include-special-tokens
        --tokenizer-sentencepiece-legacy --no-pad-vocab-size --disable-pad-vocab-size --use-gigatoken"""
}
_EXTRA_SPACES = (bool, "the script then rewrites runs of spaces for SentencePiece, and shardlens encodes text as it is")
_REFUSED: dict[str, dict[str, tuple[type, str]]] = {
    "tokenize megatron": {
        "--trust-remote-code": (bool, "shardlens reads a tokenizer's files and never runs the code beside them"),
        "--tokenizer-hf-no-use-fast": (bool, "only transformers 4 has the slow tokenizers, whose ids can differ"),
        "--tokenizer-metadata": (str, "that file can name a class to run in place of the one for --tokenizer-type"),
        "--no-tokenizer-sentencepiece-ignore-extra-whitespaces": _EXTRA_SPACES,
        "--disable-tokenizer-sentencepiece-ignore-extra-whitespaces": _EXTRA_SPACES,
        "--find-optimal-num-workers": (bool, "it times the script's own workers on a part of the input"),
    }
}
_TAKE_SEVERAL = (
    "--json-keys",
    "--input",
    "--tiktoken-special-tokens",
    "--tokenizer-special-tokens",
    "--workers-to-check",
)

_Workers = Annotated[int | None, Option(flags="--workers --data-process-workers")]
_ScriptFolder = Annotated[str | None, Option("As -o, with the script's subfolder.", metavar="DIR")]


def _foreign(flag: str, takes: type, refusal: str = "") -> Option:
    return Option(refusal, flag, hidden=True, name="foreign" + flag.replace("-", "_"), takes=takes, default=None)


def foreign_flags(command: str) -> list[Option]:
    return [
        *(_foreign(flag, str) for flag in _IGNORED.get(command, "").split()),
        *(_foreign(flag, bool) for flag in _IGNORED_SWITCHES.get(command, "").split()),
        *(_foreign(flag, *refused) for flag, refused in _REFUSED.get(command, {}).items()),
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


def _megatron_tokenizer(kind: str, model: str | None, vocab_file: str | None) -> str | None:
    """Launch scripts often give both flags, and the type says which one counts."""
    if kind.startswith(("gpt2", "bert")):
        return vocab_file or model
    if kind.startswith("huggingface") and model and vocab_file and model != vocab_file:
        raise ShardlensError(
            "--vocab-file is not supported beside a HuggingFaceTokenizer's --tokenizer-model: "
            "the script lays that file over the model's own.",
            "Give one of the two.",
        )
    # The null types need no file, and should be refused as what they are, not for the lack of one.
    return model or vocab_file or (kind if kind.startswith("null") else None)


def _megatron(
    call: Call[JobResult],
    tokenizer: Annotated[str | None, Option(flags="-t --tokenizer --tokenizer-model")] = None,
    vocab_file: Annotated[str | None, Option("As -t, for the GPT-2 and BERT types.", metavar="FILE")] = None,
    tokenizer_type: str = "HuggingFaceTokenizer",
    vocab_size: str | None = None,
    layout: Annotated[str, Option(flags="--dataset-impl", hidden=True)] = "mmap",
    partitions: Annotated[str, Option(hidden=True)] = "1",
    keep_sequential_samples: Annotated[bool, Option(hidden=True)] = False,
    workers: _Workers = None,
    json: Json = False,
) -> None:
    if layout != "mmap":
        raise ShardlensError(
            f"--dataset-impl {layout} is not supported: Megatron reads only mmap since 2023.", "Leave it out."
        )
    if partitions != "1" and not keep_sequential_samples:
        terminal.notes(
            [f"The documents stay in input order. With --partitions {partitions}, the script reorders them."]
        )
    kind = tokenizer_type.lower()
    size = vocab_size if kind == "tiktokenizer" else None  # the others ignore it, so it must not make another job
    jobs.print_result(call(tokenizer=_megatron_tokenizer(kind, tokenizer, vocab_file), vocab_size=size), json)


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


_OWN_PRINTERS: dict[str, Printer] = {"megatron": _megatron, "minillm": _minillm, "minillm-dolly": _dolly, "yuan": _yuan}
PRINTERS = {f"tokenize {recipe}": _OWN_PRINTERS.get(recipe, _any_recipe) for recipe in RECIPES}


def for_typer(words: list[str]) -> list[str]:
    """The scripts take `--json-keys a b`, and a shell expands `--input *.jsonl`; Typer wants the flag before each."""
    result: list[str] = []
    repeating = None
    for word in words:
        if word.startswith("-"):
            repeating = word if word in _TAKE_SEVERAL else None
        elif repeating and result[-1] != repeating:
            result.append(repeating)
        result.append(word)
    return result
