"""`export`."""

from functools import partial
from typing import Annotated

from shardlens import arguments
from shardlens.arguments import as_list, as_name, as_text
from shardlens.commands.writing import HowToRun, Run, job
from shardlens.jobs.requests import Planner
from shardlens.options import Option
from shardlens.transforms.export import ExportOptions, plan_export


@job("export", "data/train_0 -o train.jsonl", "Exporting")
def export(
    paths: arguments.Shards,
    output: Annotated[
        arguments.Prefix,
        Option(
            "A .jsonl or .parquet file.", metavar="FILE", label="Output", placeholder="train.jsonl or train.parquet"
        ),
    ],
    tokenizer: arguments.Tokenizer = None,
    *,
    eos: arguments.Eos = None,
    source_dtype: Annotated[arguments.SourceDtype, Option(flags="--source-dtype --dtype")] = None,
    force: arguments.Force = False,
    run: HowToRun = Run(),
) -> Planner:
    """Write the documents as text, without their boundary tokens.

    Each is under the key `text`.
    """
    options = ExportOptions(
        paths=as_list(paths),
        output=as_name(output),
        tokenizer=as_text(tokenizer),
        eos=as_text(eos),
        source_dtype=source_dtype,
        force=force,
    )
    return partial(plan_export, options)
