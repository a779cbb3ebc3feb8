"""`show`, `identify`, `stats` and `search`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.table import Table

import shardlens
from shardlens import ShardlensError, wording
from shardlens.cli import options, terminal
from shardlens.cli.options import flag, tokenizer_option
from shardlens.cli.terminal import say
from shardlens.commands.identify import LONGEST_PASTE
from shardlens.commands.search import Match, parse_ids
from shardlens.commands.show import MOST_TOKENS, Decoding, ShownSequence
from shardlens.commands.stats import ShardStats

_READS = {True: " (reads as language)", False: " (token soup)", None: ""}
_SCREENFUL = 4096


def _heading(decoding: Decoding) -> str:
    return decoding.tokenizer + _READS[decoding.reads_as_language]


def _print_sequence(sequence: ShownSequence) -> None:
    title = f"Sequence {sequence.index:,}: {wording.count(sequence.length, 'token')}"
    if len(sequence.ids) < sequence.length:
        title += (
            f", showing {sequence.offset:,} to {sequence.offset + len(sequence.ids):,} (see --offset, --max-tokens)"
        )
    say((title + f", {len(sequence.masked):,} masked" * bool(sequence.masked), "bold"))
    if not sequence.decodings or not sequence.is_text:
        say(("Not text (an image, say): " * (not sequence.is_text)) + " ".join(map(str, sequence.ids)))
    elif len(sequence.decodings) > 1 and terminal.console().is_terminal:
        grid = Table(expand=True)
        for decoding in sequence.decodings:
            grid.add_column(terminal.text(_heading(decoding)), ratio=1, overflow="fold")
        grid.add_row(*(terminal.text(decoding.text) for decoding in sequence.decodings))
        terminal.console().print(grid)
    else:
        for decoding in sequence.decodings:
            say((f"{_heading(decoding)}:", "cyan"))
            print(wording.visible(decoding.text))


def show(
    path: options.OnePath,
    tokenizer: Annotated[
        list[str] | None, tokenizer_option("-t", "--tokenizer", help="Repeat it for several side by side.")
    ] = None,
    seq: Annotated[str, flag("--seq", metavar="I[:J]", help="Sequences I to J, without J (default 0).")] = "0",
    offset: Annotated[int, flag("--offset", metavar="N", help="Start so many tokens into each.")] = 0,
    max_tokens: Annotated[int | None, flag("--max-tokens", metavar="N", help="Show at most so many of each.")] = None,
    dtype: options.Dtype = None,
    engine: options.Engine = "auto",
    json: options.Json = False,
) -> None:
    """Decode sequences, under one tokenizer or several.

    Example: shardlens show data/train_0 -t opt -t llama2 --seq 0:2
    """
    most = max_tokens or (_SCREENFUL if sys.stdout.isatty() and not json else MOST_TOKENS)
    shown = shardlens.show(path, tokenizer or (), seq=seq, offset=offset, max_tokens=most, dtype=dtype, engine=engine)
    terminal.notes(shown.notes)
    if json:
        return terminal.print_json(shown)
    for sequence in shown.sequences:
        _print_sequence(sequence)
    return None


def _pasted(file: str) -> str:
    with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
        return stream.read(4 * LONGEST_PASTE + 1).decode("utf-8-sig", "replace")


def identify(
    path: Annotated[str | None, typer.Argument(metavar="[PATH]", help="A shard.", show_default=False)] = None,
    candidate: Annotated[
        list[str] | None, tokenizer_option("--candidate", "-t", "--tokenizer", help="Also try this one.")
    ] = None,
    text: Annotated[
        str | None, flag("--text", metavar="FILE", help="Pasted garbage, in place of a shard; - for stdin.")
    ] = None,
    decoded_with: Annotated[
        str | None, tokenizer_option("--decoded-with", help="The tokenizer that printed it.")
    ] = None,
    dtype: options.Dtype = None,
    json: options.Json = False,
) -> None:
    """Name the tokenizer that wrote some ids.

    Example: shardlens identify data/train.bin

    Example: shardlens identify --text garbage.txt --decoded-with llama2
    """
    if text and decoded_with and not path:
        found = shardlens.identify_text(_pasted(text), decoded_with, candidate or ())
    elif path and not text:
        found = shardlens.identify(path, candidate or (), dtype=dtype)
    else:
        raise ShardlensError(
            "There is nothing to identify.", "Give either a shard, or --text FILE with --decoded-with T."
        )
    if json:
        return terminal.print_json(found)
    say((f"{found.tokenizer}: " * bool(found.tokenizer) + found.description, "bold"))
    for line in (*found.notes, "", *([found.text, ""] if found.text else [])):
        say(line)
    return terminal.table(
        ["candidate", "score", "fits"],
        ([c.tokenizer, c.score, "yes" if c.fits else "no"] for c in found.candidates[:5]),
    )


def _print_stats(shard: ShardStats) -> None:
    say((wording.one_line(shard.path), "bold"), wrap=False)
    names = (
        "sequences",
        "documents",
        "tokens",
        "min_id",
        "max_id",
        "distinct_ids",
        "unused_ids",
        "bytes_per_token",
    )
    say(
        ", ".join(
            f"{name.replace('_', ' ')} {value:,}" for name in names if (value := getattr(shard, name)) is not None
        )
    )
    say()
    columns = ("min", "p5", "median", "mean", "p95", "max")
    rows = (("sequences", shard.lengths), ("documents", shard.document_lengths))
    terminal.table(["length of", *columns], ([name, *map(found.get, columns)] for name, found in rows))
    for title, tokens in (("commonest", shard.most_frequent), ("special", shard.special_tokens)):
        if tokens:
            say()
            terminal.table(
                [title, "id", "count", "share"],
                ([t.text and f'"{t.text}"', str(t.id), t.count, f"{t.share:.2%}"] for t in tokens),
            )
    if plan := shard.training:
        say()
        say(
            f"At {plan.seq_len:,} tokens by {plan.batch_size:,}: {plan.steps_packed:,} steps an "
            "epoch if packed. With a document in each row: "
            f"{plan.steps_padded:,} steps, {plan.padding_share:.1%} padding, and "
            f"{plan.truncated_share:.1%} of the tokens cut off."
        )
    say()


def stats(
    paths: options.ManyPaths,
    tokenizer: options.Tokenizer = None,
    top: Annotated[int, flag("--top", metavar="N", help="Tokens in each list (default 10).")] = 10,
    seq_len: Annotated[
        int | None, flag("--seq-len", metavar="N", help="Work out steps and waste for this length.")
    ] = None,
    batch_size: Annotated[int, flag("--batch-size", metavar="N", help="Sequences in a step (default 1).")] = 1,
    eos: options.Eos = None,
    dtype: options.Dtype = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Count tokens and measure lengths; with two shards, also how they differ.

    Example: shardlens stats data/train_0 --seq-len 2048 --batch-size 32
    """
    with terminal.progress("Counting") as progress:
        found = shardlens.stats(
            paths,
            tokenizer,
            top=top,
            seq_len=seq_len,
            batch_size=batch_size,
            eos=eos,
            dtype=dtype,
            workers=workers,
            progress=progress,
        )
    terminal.notes(found.notes)
    if json:
        return terminal.print_json(found)
    for shard in found.shards:
        _print_stats(shard)
    if found.differences:
        rows = ([d.text and f'"{d.text}"', str(d.id), d.per_million_a, d.per_million_b] for d in found.differences)
        terminal.table(["differs most", "id", "per million, first", "second"], rows)
    return None


def search(
    words: Annotated[
        list[str],
        typer.Argument(metavar="PATH... TEXT", help="Shards, then what to find.", show_default=False),
    ],
    tokenizer: options.Tokenizer = None,
    limit: Annotated[int, flag("--limit", metavar="N", help="Matches to list (default 20); all are counted.")] = 20,
    ids: Annotated[bool, flag("--ids", help="TEXT is a run of ids, such as '464 3290'.")] = False,
    dtype: options.Dtype = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Find a text, however it was tokenized, or a run of ids.

    Example: shardlens search data/ "the quick brown fox"
    """
    if len(words) < 2:
        raise ShardlensError("search needs a path and a text.", 'For example: shardlens search data/ "a phrase"')
    last_path = None

    def print_match(match: Match) -> None:
        nonlocal last_path
        if not json:
            if match.path != last_path:
                say((wording.one_line(last_path := match.path), "bold"), wrap=False)
            before, found, after = map(wording.one_line, match.parts)
            say(
                (f"sequence {match.sequence}, offset {match.offset}: ", "cyan"),
                before,
                (found, "bold underline"),
                after,
                indent=2,
            )

    with terminal.progress("Searching") as progress:
        query = parse_ids(words[-1]) if ids else words[-1]
        found = shardlens.search(
            words[:-1],
            query,
            tokenizer,
            limit=limit,
            dtype=dtype,
            workers=workers,
            progress=progress,
            on_match=print_match,
        )
    terminal.notes(found.notes)
    if json:
        return terminal.print_json(found)
    return say(
        f"{found.count:,} found"
        + (f"; the first {len(found.matches):,} are listed." if found.count > len(found.matches) else ".")
    )
