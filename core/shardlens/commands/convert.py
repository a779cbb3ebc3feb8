"""`convert`."""

from functools import partial
from typing import Annotated

from shardlens import arguments, formats, tokenizers
from shardlens.arguments import as_list, as_name
from shardlens.commands.running import HowToRun, Run
from shardlens.commands.writing import job
from shardlens.jobs.requests import Planner
from shardlens.options import Option, require_positive
from shardlens.transforms.convert import plan_convert
from shardlens.transforms.inputs import Inputs
from shardlens.transforms.writers import writer_for


@job("convert", "train.bin -o out/train --format megatron", "Converting")
def convert(
    paths: arguments.Shards,
    output: Annotated[arguments.Prefix, Option(label="Output")],
    format: Annotated[
        str, Option("The layout to write.", metavar="F", choices=tuple(formats.WRITERS), label="Write as")
    ] = "megatron",
    *,
    dtype: Annotated[
        arguments.AnyDtype,
        Option("The type to write (default: the source's).", label="Dtype", url="to_dtype", placeholder="The source's"),
    ] = None,
    max_tokens: Annotated[
        int | None, Option("Split at document boundaries, into shards of at most so many.", label="Split at (tokens)")
    ] = None,
    tokenizer: arguments.Tokenizer = None,
    eos: arguments.Eos = None,
    column: arguments.Column = None,
    source_dtype: arguments.SourceDtype = None,
    force: Annotated[
        arguments.Force, Option(label="Go on although a source is broken, or from another tokenizer")
    ] = False,
    run: HowToRun = Run(),
) -> Planner:
    """Write the same ids in another layout; merge and split."""
    require_positive(max_tokens=max_tokens)
    inputs = Inputs(as_list(paths), tokenizers.spec_of(as_name(tokenizer), eos=eos), source_dtype, force, column)
    return partial(plan_convert, inputs, as_name(output), writer_for(format, dtype), dtype, max_tokens)
