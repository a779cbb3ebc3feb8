"""`preflight`."""

from typing import Annotated

from shardlens import arguments as shared
from shardlens.commands import runs
from shardlens.commands.check import Ignore, Model, Quick, ignored_codes
from shardlens.commands.registry import command
from shardlens.dataset import passes
from shardlens.dataset.passes import no_progress
from shardlens.options import Option
from shardlens.tokenizers import models
from shardlens.training.results import Preflight


@command("preflight", "train.sh --set DATA_DIR=/data", "Checking")
def preflight(
    configs: runs.Configs = (),
    *,
    settings: runs.Settings = (),
    arguments: runs.Arguments = (),
    tokenizer: runs.Tokenizer = None,
    model: Model = None,
    quick: Annotated[Quick, Option("Read the sizes, the indexes and a sample of each source only.")] = False,
    ignore: Ignore = (),
    workers: shared.Workers = None,
    scheduler: shared.Scheduler = None,
    progress: shared.Progress = no_progress,
) -> Preflight:
    """Check a training run from its launch script or YAML files, which are never run.

    A run that will fail is a result, not an error.
    """
    from shardlens.training.preflight import check_run

    ignored, plan = ignored_codes(ignore), runs.plan_of(configs, arguments, settings, tokenizer)
    meant = models.load(shared.as_name(model)) if model else None
    with passes.pool(workers, scheduler) as pool:
        return check_run(plan, meant, quick, ignored, pool, progress)
