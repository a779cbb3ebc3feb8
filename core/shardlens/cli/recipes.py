"""`tokenize RECIPE`. Each takes its script's flags under their own spelling."""

import os
from collections.abc import Callable
from functools import partial
from inspect import Parameter, signature
from typing import Annotated, Any

import typer

import shardlens
from shardlens import Run, ShardlensError
from shardlens.cli import options
from shardlens.cli.options import flag, tokenizer_option
from shardlens.cli.writing import run_job

app = typer.Typer(
    help=(
        "Build shards from text, as an upstream script would.\n\nExample: shardlens tokenize "
        "megatron --input corpus.jsonl -o out/corpus -t gpt2"
    ),
    no_args_is_help=True,
)
Chosen = dict[str, Any]
DevNum = Annotated[int, flag("--dev-num", metavar="N", help="So many go to valid_0 (default 0).")]
MaxLength = Annotated[int, flag("--max-length", metavar="N", help="Tokens in a row (default 512).")]
ScriptFolder = Annotated[
    str | None, flag("--processed-data-dir", metavar="DIR", help="As -o, with the script's subfolder.")
]


def numbered_folder(rows: int | None) -> str:
    """MiniLLM's name for the output's subfolder: 20M for 20,000,000."""
    if not rows or rows < 0:
        return ""
    step = min(4, (len(str(rows)) - 1) // 3)
    return f"{round(rows / 1000**step, 2):g}{['', *'KMBT'][step]}"


def _shared(
    engine: options.Engine = "auto",
    bos: options.Bos = None,
    eos: options.Eos = None,
    encoding: options.Encoding = "utf-8",
    skip_bad_lines: Annotated[bool, flag("--skip-bad-lines", help="Count malformed lines and go on.")] = False,
    overwrite: options.Overwrite = False,
    dry_run: options.DryRun = False,
    workers: Annotated[int | None, flag("--workers", "--data-process-workers", metavar="N", help="Threads.")] = None,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Only its signature is used: the options that every recipe has."""


def recipe(name: str, ignored: str = "", switches: str = "") -> Callable[[Callable[..., Chosen]], None]:
    """Register a function that turns a recipe's own flags into its options. `ignored` and `switches`
    are the script's flags, with and without a value, that have no effect on the bytes."""

    def register(choose: Callable[..., Chosen]) -> None:
        own = signature(choose).parameters

        def command(**given: Any) -> None:
            chosen = choose(**{key: given[key] for key in own})
            common = {key: given[key] for key in ("engine", "bos", "eos", "encoding", "skip_bad_lines")}
            if not chosen["output"]:
                raise ShardlensError("No output was given.", "Name one with -o.")
            run = Run(given["overwrite"], given["workers"], given["scheduler"], given["dry_run"])
            run_job("Tokenizing", partial(shardlens.tokenize, name, **common, **chosen), run, given["json"])

        kinds = [(word, str | None, None) for word in ignored.split()] + [
            (word, bool, False) for word in switches.split()
        ]
        unused = [
            Parameter(
                f"unused_{n}",
                Parameter.POSITIONAL_OR_KEYWORD,
                default=default,
                annotation=Annotated[kind, typer.Option(*word.split(","), hidden=True)],
            )
            for n, (word, kind, default) in enumerate(kinds)
        ]
        every = [*own.values(), *signature(_shared).parameters.values(), *unused]
        vars(command)["__signature__"] = signature(_shared).replace(parameters=every)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        app.command(name, help=choose.__doc__)(command)

    return register


@recipe(
    "megatron",
    "--partitions --log-interval --lang --vocab-size",
    "--keep-newlines --keep-sequential-samples --tokenizer-hf-use-fast",
)
def megatron(
    inputs: Annotated[
        list[str],
        flag("--input", metavar="IN", help="JSON lines (also .gz, .zst) or Parquet; a folder or glob."),
    ],
    output: Annotated[
        str,
        flag("-o", "--output", "--output-prefix", metavar="PREFIX", help="Writes PREFIX_KEY_document.bin."),
    ],
    tokenizer: Annotated[
        str | None,
        tokenizer_option("-t", "--tokenizer", "--tokenizer-model", "--vocab-file", help="The tokenizer."),
    ] = None,
    json_keys: Annotated[
        list[str] | None, flag("--json-keys", metavar="KEY...", help="A pair for each (default text).")
    ] = None,
    append_eod: Annotated[bool, flag("--append-eod", help="End each document with the end mark.")] = False,
    no_specials: Annotated[
        bool,
        flag("--tokenizer-hf-no-include-special-tokens", help="Don't let the tokenizer add its own marks."),
    ] = False,
    tokenizer_type: Annotated[
        str | None, flag("--tokenizer-type", metavar="TYPE", help="Default HuggingFaceTokenizer.")
    ] = None,
    merge_file: Annotated[str | None, flag("--merge-file", metavar="FILE", help="Goes with --vocab-file.")] = None,
    split_sentences: Annotated[bool, typer.Option("--split-sentences", hidden=True)] = False,
) -> Chosen:
    """Megatron-LM's preprocess_data.py: a document for each JSON line.

    Example: shardlens tokenize megatron --input corpus.jsonl -o out/corpus -t gpt2 --append-eod
    """
    return {
        "inputs": inputs,
        "output": output,
        "tokenizer": tokenizer,
        "json_keys": json_keys,
        "append_eod": append_eod,
        "special_tokens": not no_specials,
        "tokenizer_type": tokenizer_type,
        "merge_file": merge_file,
        "split_sentences": split_sentences,
    }


_ScriptInput = Annotated[list[str], flag("--input", "--data-dir", metavar="IN", help="A file, or the script's folder.")]
_ScriptOutput = Annotated[str | None, flag("-o", "--output", metavar="DIR", help="The folder for train_0 and valid_0.")]
_ScriptTokenizer = Annotated[str, tokenizer_option("-t", "--tokenizer", "--model-path", help="The tokenizer.")]


@recipe("minillm", "--model-type --base-path --seed")
def minillm(
    inputs: _ScriptInput,
    tokenizer: _ScriptTokenizer,
    output: _ScriptOutput = None,
    folder: ScriptFolder = None,
    max_length: MaxLength = 512,
    dev_num: DevNum = 0,
    train_num: Annotated[int | None, flag("--train-num", metavar="N", help="Rows in train_0 (default: all).")] = None,
) -> Chosen:
    """MiniLLM's process_data_pretrain.py: a document on each line, packed into rows.

    Example: shardlens tokenize minillm --input data.txt -o out -t llama2 --dev-num 1000
    """
    output = output or (folder and os.path.join(folder, numbered_folder(train_num)))
    return {
        "inputs": inputs,
        "output": output,
        "tokenizer": tokenizer,
        "max_length": max_length,
        "dev_num": dev_num,
        "train_num": train_num,
    }


@recipe("minillm-dolly", "--base-path --seed")
def dolly(
    inputs: _ScriptInput,
    tokenizer: _ScriptTokenizer,
    output: _ScriptOutput = None,
    folder: ScriptFolder = None,
    model_type: Annotated[
        str, flag("--model-type", metavar="NAME", help="The subfolder of --processed-data-dir.")
    ] = "gpt2",
    dev_num: DevNum = 0,
    max_prompt_length: Annotated[
        int, flag("--max-prompt-length", metavar="N", help="Skip longer prompts (default 256).")
    ] = 256,
    max_length: Annotated[int, flag("--max-length", metavar="N", help="With --only-prompt, skip from N up.")] = 512,
    only_prompt: Annotated[bool, flag("--only-prompt", help="Write neither sentinel nor response.")] = False,
    template: Annotated[str | None, flag("--template", metavar="TEXT", help="The prompt, with {instruction}.")] = None,
    with_input: Annotated[
        str | None, flag("--template-with-input", metavar="TEXT", help="With {input} as well.")
    ] = None,
    template_file: Annotated[
        str | None,
        flag("--template-file", metavar="FILE", help="JSON with 'template' and 'template_with_input'."),
    ] = None,
) -> Chosen:
    """MiniLLM's process_data_dolly.py: prompt, sentinel, response.

    Example: shardlens tokenize minillm-dolly --input raw.jsonl -o out -t gpt2 --dev-num 1000
    """
    return {
        "inputs": inputs,
        "output": output or (folder and os.path.join(folder, model_type)),
        "tokenizer": tokenizer,
        "dev_num": dev_num,
        "max_prompt_length": max_prompt_length,
        "max_length": max_length,
        "only_prompt": only_prompt,
        "template": template,
        "template_with_input": with_input,
        "template_file": template_file,
    }


@recipe("yuan", "--output_prefix --log_interval --mean_noise_span_length")
def yuan(
    inputs: Annotated[list[str], flag("--input", metavar="IN", help="A folder of .txt files, or a file.")],
    output: Annotated[str, flag("-o", "--output", "--output_path", metavar="DIR", help="The folder for the pairs.")],
    tokenizer: Annotated[
        str, tokenizer_option("-t", "--tokenizer", "--tokenizer_path", help="Default yuan2.")
    ] = "yuan2",
    data_idx: Annotated[
        str | None,
        flag("--data-idx", "--data_idx", metavar="I[-J]", help="Files I to J, without J (default: all)."),
    ] = None,
    layout: Annotated[str, typer.Option("--dataset_impl", hidden=True)] = "mmap",
    splitter: Annotated[str | None, typer.Option("--sentence_splitter", hidden=True)] = None,
) -> Chosen:
    """Yuan 2.0's preprocess_data_yuan.py: a sample on each line, a pair for each file.

    Example: shardlens tokenize yuan --input texts/ -o out -t yuan2
    """
    if layout != "mmap" or splitter:
        raise ShardlensError(
            "Only --dataset_impl mmap is written, and --sentence_splitter fails in the script too.",
            "Leave these flags out.",
        )
    return {"inputs": inputs, "output": output, "tokenizer": tokenizer, "data_idx": data_idx}


@recipe("delphi", "--batch-size,-b")
def delphi(
    inputs: Annotated[
        list[str],
        flag(
            "--input",
            "-i",
            "--in-dataset",
            "--in-repo-id",
            metavar="IN",
            help="A Hub dataset, or local files.",
        ),
    ],
    tokenizer: Annotated[str, tokenizer_option("-t", "--tokenizer", help="The tokenizer.")],
    seq_len: Annotated[int, flag("--seq-len", "-l", metavar="N", help="Ids in a row.")],
    output: Annotated[
        str | None,
        flag("-o", "--output", "--out-dir", metavar="DIR", help="The folder for the Parquet files."),
    ] = None,
    column: Annotated[
        str | None, flag("--column", "--feature", "-f", metavar="NAME", help="Default: the only column.")
    ] = None,
    splits: Annotated[list[str] | None, flag("--split", "-s", metavar="NAME", help="Default: all.")] = None,
    chunk_size: Annotated[
        int, flag("--chunk-size", "-c", metavar="N", help="Rows in a file (default 200,000).")
    ] = 200_000,
    push_to_hub: Annotated[
        str | None, flag("--push-to-hub", "--out-repo-id", metavar="NAME", help="Upload the result.")
    ] = None,
    private: Annotated[bool, flag("--private", help="Make a new Hub dataset private.")] = False,
) -> Chosen:
    """delphi's tokenize_dataset.py: Parquet rows that start with BOS and overlap by one id.

    Example: shardlens tokenize delphi --input stories.jsonl -o out -t opt --seq-len 512
    """
    return {
        "inputs": inputs,
        "output": output,
        "tokenizer": tokenizer,
        "seq_len": seq_len,
        "column": column,
        "splits": splits,
        "chunk_size": chunk_size,
        "push_to_hub": push_to_hub,
        "private": private,
    }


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
