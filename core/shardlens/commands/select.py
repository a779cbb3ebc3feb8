"""`select`."""

from functools import partial
from typing import Annotated

from shardlens import arguments, formats, tokenizers
from shardlens.arguments import as_list, as_name
from shardlens.commands.running import HowToRun, Run
from shardlens.commands.writing import job
from shardlens.errors import ShardlensError
from shardlens.jobs.requests import Planner
from shardlens.options import Option, require_positive
from shardlens.phrases import phrase
from shardlens.transforms.inputs import Inputs

_Length = Annotated[int | None, Option(placeholder="Any")]


@job("select", "data/ -o out/clean --drop-overlap benchmark.jsonl --dedupe --shuffle", "Selecting")
def select(
    paths: arguments.Shards,
    output: Annotated[arguments.Prefix, Option(label="Output")],
    *,
    format: Annotated[
        str | None,
        Option("The layout to write (default: the source's).", metavar="F", choices=tuple(formats.WRITERS)),
        Option(label="Write as", placeholder="The source's"),
    ] = None,
    drop_overlap: Annotated[
        arguments.Others,
        Option(
            "Drop the documents that overlap with this benchmark, or these shards.", label="Drop what overlaps with"
        ),
    ] = (),
    drop_matching: Annotated[
        str | None,
        Option("Drop the documents whose text has a match; (?i) ignores letter case.", metavar="REGEX"),
        Option(label="Drop what matches", placeholder="A regular expression"),
    ] = None,
    drop_documents: Annotated[
        arguments.PathLike | None,
        Option("Drop the documents in this list, as `search` and `overlap` write it.", metavar="FILE", kind="input"),
        Option(label="Drop those listed in", placeholder="A list from Search or Overlap"),
    ] = None,
    dedupe: Annotated[bool, Option("Keep only the first of equal documents.", label="Drop exact duplicates")] = False,
    min_length: Annotated[_Length, Option("Drop the documents of fewer tokens.", label="Fewest tokens")] = None,
    max_length: Annotated[_Length, Option("Drop the documents of more tokens.", label="Most tokens")] = None,
    tokens: Annotated[
        int | None,
        Option("Of the rest, take a random sample of so many tokens; by weight, where the paths have weights."),
        Option(label="Sample (tokens)", placeholder="All"),
    ] = None,
    shuffle: Annotated[bool, Option("Write the documents in a random order.")] = False,
    seed: Annotated[int, Option("Of the sample and the order (default 0).", minimum=0)] = 0,
    words: Annotated[arguments.Words, Option(advanced=True)] = arguments.USUAL_WORDS,
    keys: Annotated[arguments.Keys, Option(advanced=True)] = (),
    boilerplate: arguments.Boilerplate = None,
    other_tokenizer: arguments.OtherTokenizer = None,
    encoding: Annotated[arguments.Encoding, Option("Of the benchmark's file.")] = "utf-8",
    keep_last_row: Annotated[
        bool, Option("Keep the last packed row, though it is short.", label="Keep a short last row", advanced=True)
    ] = False,
    tokenizer: arguments.Tokenizer = None,
    eos: arguments.Eos = None,
    column: arguments.Column = None,
    source_dtype: arguments.SourceDtype = None,
    force: arguments.Force = False,
    run: HowToRun = Run(),
) -> Planner:
    """Filter, sample, shuffle and mix whole documents, with their ids and labels unchanged."""
    from shardlens.analysis.patterns import Regex
    from shardlens.transforms.selection.planning import Choices, plan_select

    require_positive(max_length=max_length, tokens=tokens, words=words, boilerplate=boilerplate)
    require_positive(min_length=min_length or None, seed=seed or None)
    if min_length and max_length and min_length > max_length:
        raise ShardlensError(phrase("{@min_length} is above {@max_length}."), "No document could stay. Swap them.")
    if drop_matching is not None:
        Regex.checked(drop_matching)
    choices = Choices(
        drop_overlap=as_list(drop_overlap),
        words=words,
        keys=as_list(keys),
        boilerplate=boilerplate,
        other_tokenizer=as_name(other_tokenizer),
        encoding=encoding,
        drop_matching=drop_matching,
        drop_documents=as_name(drop_documents),
        dedupe=dedupe,
        min_length=min_length,
        max_length=max_length,
        tokens=tokens,
        shuffle=shuffle,
        seed=seed,
        keep_last_row=keep_last_row,
    )
    inputs = Inputs(as_list(paths), tokenizers.spec_of(as_name(tokenizer), eos=eos), source_dtype, force, column)
    return partial(plan_select, inputs, as_name(output), format, choices)
