"""`check`."""

from collections.abc import Iterable

from shardlens import tokenizers
from shardlens.checks.case import Settings
from shardlens.checks.report import CheckReport
from shardlens.checks.run import check_all
from shardlens.commands.arguments import PathLike, Paths, as_dtype, as_list, as_name
from shardlens.dataset import passes
from shardlens.dataset.passes import Progress, no_progress
from shardlens.errors import ShardlensError, system_errors
from shardlens.findings import SEVERITIES, finding
from shardlens.tokenizers.identification.profiles import profile_of
from shardlens.transforms.plan import require_positive


@system_errors()
def check(
    paths: Paths,
    tokenizer: PathLike | None = None,
    *,
    quick: bool = False,
    vocab_size: int | None = None,
    ignore: Iterable[str] = (),
    dtype: str | None = None,
    bos: int | str | None = None,
    eos: int | str | None = None,
    pad: int | str | None = None,
    engine: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> CheckReport:
    """Say whether shards are broken, why, and what to run next. A damaged shard is a result, not an error."""
    ignored = {
        code.strip().lower()
        for codes in as_list(ignore if isinstance(ignore, str) else list(ignore))
        for code in codes.split(",")
    }
    if unknown := sorted(ignored - set(SEVERITIES)):
        raise ShardlensError(
            f"There is no finding '{unknown[0]}' to ignore.", f"The codes are: {', '.join(SEVERITIES)}."
        )
    require_positive(vocab_size=vocab_size)
    spec, stated, notes = tokenizers.spec_of(as_name(tokenizer), engine, bos=bos, eos=eos, pad=pad), None, []
    try:
        stated = profile_of(spec) if spec.name else None
    except ShardlensError as error:
        notes.append(
            finding("tokenizer-unavailable", f"{error.message} The ids were not checked against it.", error.fix)
        )
    settings = Settings(stated, vocab_size, quick, dtype is not None, spec.roles)
    with passes.pool(workers, scheduler) as pool:
        return check_all(as_list(paths), settings, as_dtype(dtype), ignored, notes, pool, progress)
