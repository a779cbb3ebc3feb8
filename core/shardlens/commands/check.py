"""`check`."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from shardlens import arguments, tokenizers
from shardlens.arguments import as_dtype, as_list, as_name
from shardlens.checks.case import Settings
from shardlens.checks.report import CheckReport
from shardlens.checks.together.one_shard import Request
from shardlens.checks.together.run import check_all
from shardlens.commands.registry import command
from shardlens.dataset import passes
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.passes import no_progress
from shardlens.errors import ShardlensError
from shardlens.findings import SEVERITIES, finding
from shardlens.options import Option, require_positive
from shardlens.storage import hash_lists
from shardlens.tokenizers import models
from shardlens.tokenizers.identification.profiles import profile_of

Quick = Annotated[bool, Option("Read the sizes, the index and a sample only.", label="Quick check only", advanced=True)]
Ignore = Annotated[
    Iterable[str],
    Option("Leave out the findings with this code.", metavar="CODE"),
    Option(label="Findings to ignore", placeholder="Their codes", claim="ignore", advanced=True),
]
Model = Annotated[
    arguments.PathLike | None,
    Option("Take the vocabulary size and the marks from this config.json, model folder or Hub id.", metavar="M"),
    Option(kind="input", label="Meant for model", placeholder="A folder or a Hub id", claim="model", advanced=True),
]


def ignored_codes(ignore: Iterable[str]) -> set[str]:
    listed = ignore if isinstance(ignore, str) else ",".join(ignore)
    ignored = {code.strip().lower() for code in listed.split(",") if code}
    if unknown := sorted(ignored - set(SEVERITIES)):
        raise ShardlensError(
            f"There is no finding '{unknown[0]}' to ignore.", f"The codes are: {', '.join(SEVERITIES)}."
        )
    return ignored


@command("check", "data/train_0.bin -t llama2", "Checking")
def check(
    paths: arguments.Shards,
    tokenizer: Annotated[arguments.Tokenizer, Option(label="Meant for tokenizer")] = None,
    *,
    quick: Quick = False,
    vocab_size: Annotated[arguments.VocabSize, Option(advanced=True)] = None,
    ignore: Ignore = (),
    checksums: Annotated[
        arguments.PathLike | None,
        Option("Also verify the published hashes in this list.", metavar="FILE", kind="input"),
        Option(label="List of published hashes", placeholder="Such as SHA256SUMS", claim="checksums", advanced=True),
    ] = None,
    model: Model = None,
    column: Annotated[arguments.Column, Option("Check only this column of ids.", placeholder="All of them")] = None,
    dtype: arguments.Dtype = None,
    bos: arguments.Bos = None,
    eos: arguments.Eos = None,
    pad: arguments.Pad = None,
    engine: arguments.Engine = "auto",
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    progress: arguments.Progress = no_progress,
) -> CheckReport:
    """Say whether shards are broken, why, and what to do.

    A damaged shard is a result, not an error.
    """
    ignored = ignored_codes(ignore)
    require_positive(vocab_size=vocab_size)
    hash_list = None if checksums is None else hash_lists.stated(os.fspath(checksums))
    spec, stated, unavailable = tokenizers.spec_of(as_name(tokenizer), engine, bos=bos, eos=eos, pad=pad), None, None
    try:
        stated = profile_of(spec) if spec.name else None
    except ShardlensError as error:
        message = error.message + " The ids were not checked against it."
        unavailable = finding("tokenizer-unavailable", message, error.fix, severity="warning", tokenizer=spec.name)
    meant = models.load(as_name(model)) if model else None
    if meant and not spec.name:
        with suppress(ShardlensError):  # a configuration often comes without its tokenizer
            stated = profile_of(replace(spec, name=meant.place))
    vocab_size = vocab_size or (meant.vocab_size if meant else None)
    settings = Settings(
        stated,
        vocab_size,
        quick,
        dtype is not None,
        spec.roles,
        allows_half=True,
        judges_text=True,
        model=meant,
        column=column,
    )
    dataset = Dataset(as_list(paths), spec, as_dtype(dtype), column)
    with passes.pool(workers, scheduler) as pool, dataset.opener.visit():
        return check_all(dataset, Request(settings, ignored, hash_list, unavailable), pool, progress)
