"""`compare`, `parity` and `vocab`."""

from typing import Annotated

import typer

import shardlens
from shardlens import Comparison, VocabResult, wording
from shardlens.cli import options, terminal
from shardlens.cli.checking import print_findings
from shardlens.cli.options import flag
from shardlens.cli.terminal import STYLES, say

vocab = typer.Typer(
    help="Check, repair and train WordPiece vocabularies.\n\nExample: shardlens vocab check vocab.txt",
    no_args_is_help=True,
)
_File = Annotated[str, typer.Argument(metavar="FILE", help="A vocab.txt.", show_default=False)]


def _print_encodings(found: Comparison) -> None:
    say(
        (f"{wording.count(found.lines, 'line')}: ", "bold"),
        f"{found.identical:,} identical, {found.ambiguous:,} ambiguous, {found.different:,} different",
    )
    for side in "ab":
        name, losses = getattr(found, side).name, found.round_trip_losses[side]
        say(
            f"{side.upper()} ({name}): {found.tokens_per_byte[side]} tokens per byte, {losses:,} don't round-trip",
            indent=2,
        )
    for cause, count in found.causes.items():
        say()
        say((f"{cause}: {wording.count(count, 'line')}", "yellow"))
        for example in [example for example in found.examples if example.cause == cause][:3]:
            say(f"line {example.line:,}: {wording.one_line(example.text[:60])}", indent=2)
            for side, pieces, ids in (("A", example.pieces_a, example.a), ("B", example.pieces_b, example.b)):
                say(f"{side}  {wording.one_line('|'.join(pieces[:12]))}  {list(ids[:12])}", indent=4)


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="The tokenizer that wrote a shard.", show_default=False)],
    b: Annotated[str, typer.Argument(metavar="B", help="The one to read it with.", show_default=False)],
    input: Annotated[
        str | None, flag("--input", metavar="FILE", help="Encode each line, or each document of a shard.")
    ] = None,
    text: Annotated[str | None, flag("--text", metavar="TEXT", help="Encode this text.")] = None,
    engine_a: Annotated[
        str, flag("--engine-a", metavar="E", help="reference (default) or transformers.")
    ] = "reference",
    engine_b: Annotated[str, flag("--engine-b", "--engine", metavar="E", help="The same, for B.")] = "reference",
    encoding: options.Encoding = "utf-8",
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Can a shard written with A be read with B? Compare vocabularies and encodings.

    Example: shardlens compare opt llama2 --input sample.txt
    """
    with terminal.progress("Comparing") as progress:
        found = shardlens.compare(
            a,
            b,
            input,
            text=text,
            engine_a=engine_a,
            engine_b=engine_b,
            encoding=encoding,
            workers=workers,
            progress=progress,
        )
    if json:
        return terminal.print_json(found)
    say((found.answer, "bold"))
    say(
        "Pieces: {shared:,} shared ({moved:,} of them moved), {only_a:,} only in A, {only_b:,} only in B.".format(
            **found.vocabulary
        )
    )
    say()
    terminal.table(
        ["", f"A: {a}", f"B: {b}"],
        ([name, value, found.b.facts()[name]] for name, value in found.a.facts().items()),
    )
    if input or text:
        say()
        _print_encodings(found)
    return None


def parity(
    input_file: Annotated[str, flag("--input-file", "-i", metavar="FILE", help="Text, one sample on each line.")],
    model: Annotated[
        str | None, flag("--model", metavar="FILE", help="Use this SentencePiece model; train none.")
    ] = None,
    vocab_size: Annotated[
        int, flag("--vocab-size", "-v", metavar="N", help="Of the model to train (default 8000).")
    ] = 8000,
    model_prefix: Annotated[
        str, flag("--model-prefix", metavar="P", help="Writes P.model and P.json (default spm_parity).")
    ] = "spm_parity",
    encoding: options.Encoding = "utf-8",
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Check SentencePiece against the Hugging Face tokenizer built from it.

    Exits with 1 if any line is encoded differently.

    Example: shardlens parity -i corpus.txt -v 8000
    """
    with terminal.progress("Comparing") as progress:
        found = shardlens.parity(
            input_file,
            model=model,
            vocab_size=vocab_size,
            model_prefix=model_prefix,
            encoding=encoding,
            overwrite=overwrite,
            workers=workers,
            progress=progress,
        )
    terminal.notes(f"Wrote {file}" for file in found.files)
    (terminal.print_json if json else _print_encodings)(found)
    raise typer.Exit(int(found.different > 0))


@vocab.command("check")
def check_vocab(
    file: _File,
    strict: Annotated[bool, flag("--strict", help="Count warnings as faults.")] = False,
    json: options.Json = False,
) -> None:
    """Is this a vocab.txt that BERT's loader reads as meant?

    Example: shardlens vocab check vocab.txt
    """
    report = shardlens.vocab_check(file)
    if json:
        terminal.print_json(report)
    else:
        say(
            (wording.one_line(file), "bold"),
            ": ",
            (report.verdict, f"bold {STYLES[report.verdict]}"),
            wrap=False,
        )
        print_findings(report.findings)
    raise typer.Exit(int(report.verdict == "broken" or (strict and report.verdict == "warning")))


def _print_written(result: VocabResult, json: bool) -> None:
    if json:
        return terminal.print_json(result)
    for line in (*result.notes, *(f"Wrote {file}" for file in result.files)):
        say(line)
    unknown = "" if result.unknown_share is None else f"; {result.unknown_share:.3%} of the text's tokens are unknown"
    return say(f"{wording.count(result.pieces, 'piece')}{unknown}.")


@vocab.command("repair")
def repair_vocab(
    file: _File,
    output: Annotated[str, flag("-o", "--output", metavar="FILE", help="The vocab.txt to write.")],
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write a real vocab.txt, with every id where it was.

    Example: shardlens vocab repair vocab.txt -o fixed/vocab.txt
    """
    _print_written(shardlens.vocab_repair(file, output, overwrite=overwrite), json)


@vocab.command("train")
def train_vocab(
    inputs: Annotated[list[str], typer.Argument(metavar="FILE...", help="Text files.", show_default=False)],
    output: Annotated[str, flag("-o", "--output", metavar="DIR", help="The folder to write into.")],
    vocab_size: Annotated[int, flag("--vocab-size", metavar="N", help="Default 30,000.")] = 30_000,
    min_frequency: Annotated[int, flag("--min-frequency", metavar="N", help="Of a pair, to merge it (default 2).")] = 2,
    limit_alphabet: Annotated[
        int, flag("--limit-alphabet", metavar="N", help="Characters kept (default 10,000).")
    ] = 10_000,
    lowercase: Annotated[bool, flag("--lowercase/--no-lowercase", help="Off by default.")] = False,
    strip_accents: Annotated[bool, flag("--strip-accents/--no-strip-accents", help="Off by default.")] = False,
    clean_text: Annotated[
        bool, flag("--clean-text/--no-clean-text", help="Drop control characters; on by default.")
    ] = True,
    chinese_chars: Annotated[
        bool, flag("--chinese-chars/--no-chinese-chars", help="Split at each; on by default.")
    ] = True,
    encoding: options.Encoding = "utf-8",
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Train WordPiece, and write vocab.txt and tokenizer.json.

    Example: shardlens vocab train corpus.txt -o tokenizer/ --vocab-size 32000
    """
    with terminal.progress("Training") as progress:
        result = shardlens.vocab_train(
            inputs,
            output,
            vocab_size=vocab_size,
            min_frequency=min_frequency,
            limit_alphabet=limit_alphabet,
            lowercase=lowercase,
            strip_accents=strip_accents,
            clean_text=clean_text,
            chinese_chars=chinese_chars,
            encoding=encoding,
            overwrite=overwrite,
            progress=progress,
        )
    _print_written(result, json)
