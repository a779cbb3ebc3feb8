"""`export`."""

from functools import partial
from typing import Annotated

from shardlens import arguments, tokenizers
from shardlens.arguments import as_list, as_name
from shardlens.commands.running import HowToRun, Run
from shardlens.commands.writing import job
from shardlens.jobs.requests import Planner
from shardlens.options import Option
from shardlens.transforms.export import plan_export
from shardlens.transforms.inputs import Inputs


@job("export", "data/train_0 -o train.jsonl", "Exporting")
def export(
    paths: arguments.Shards,
    output: Annotated[
        arguments.Prefix,
        Option(
            "A .jsonl, .parquet or .txt file.",
            metavar="FILE",
            label="Output",
            placeholder="train.jsonl or train.parquet",
        ),
    ],
    tokenizer: arguments.Tokenizer = None,
    *,
    eos: arguments.Eos = None,
    column: arguments.Column = None,
    source_dtype: Annotated[arguments.SourceDtype, Option(flags="--source-dtype --dtype")] = None,
    force: arguments.Force = False,
    run: HowToRun = Run(),
) -> Planner:
    """Write the documents as text, without their boundary tokens.

    Each is under the key `text`; in plain text, a blank line follows each.
    """
    inputs = Inputs(as_list(paths), tokenizers.spec_of(as_name(tokenizer), eos=eos), source_dtype, force, column)
    return partial(plan_export, inputs, as_name(output))
