"""Check, read, repair and rebuild pre-tokenized training shards.

The names in `__all__` are the public API. Every submodule is private.
"""

from typing import TYPE_CHECKING, Any

from shardlens.loading import imported

if TYPE_CHECKING:
    from shardlens.analysis.diff.results import Diff as Diff
    from shardlens.analysis.overlap.results import Overlap as Overlap
    from shardlens.checks.report import CheckReport as CheckReport, ShardReport as ShardReport
    from shardlens.commands.check import check as check
    from shardlens.commands.compare import Comparison as Comparison, compare as compare
    from shardlens.commands.convert import convert as convert
    from shardlens.commands.diff import diff as diff
    from shardlens.commands.export import export as export
    from shardlens.commands.identify import (
        Identification as Identification,
        identify as identify,
        identify_text as identify_text,
    )
    from shardlens.commands.jobs import (
        cancel_job as cancel_job,
        list_jobs as list_jobs,
        remove_job as remove_job,
        resume_job as resume_job,
    )
    from shardlens.commands.open_dataset import open_dataset as open_dataset
    from shardlens.commands.overlap import overlap as overlap
    from shardlens.commands.parity import parity as parity
    from shardlens.commands.preflight import preflight as preflight
    from shardlens.commands.repair import repair as repair
    from shardlens.commands.retokenize import retokenize as retokenize
    from shardlens.commands.running import Run as Run
    from shardlens.commands.search import Matches as Matches, search as search
    from shardlens.commands.select import select as select
    from shardlens.commands.serialization import to_json as to_json
    from shardlens.commands.show import Shown as Shown, show as show
    from shardlens.commands.stats import Stats as Stats, stats as stats
    from shardlens.commands.step import step as step
    from shardlens.commands.tokenize import tokenize as tokenize
    from shardlens.commands.verify_engine import Verification as Verification, verify_engine as verify_engine
    from shardlens.commands.vocab import (
        VocabReport as VocabReport,
        VocabResult as VocabResult,
        vocab_check as vocab_check,
        vocab_repair as vocab_repair,
        vocab_train as vocab_train,
    )
    from shardlens.dataset.dataset import Dataset as Dataset
    from shardlens.errors import ShardlensError as ShardlensError
    from shardlens.findings import Finding as Finding
    from shardlens.jobs.results import JobResult as JobResult
    from shardlens.jobs.state import Job as Job
    from shardlens.training.results import Preflight as Preflight, Steps as Steps

# Each is imported when it is first used, so that a command loads only its own code.
_NAMES = {
    "analysis.diff.results": "Diff",
    "analysis.overlap.results": "Overlap",
    "checks.report": "CheckReport ShardReport",
    "commands.check": "check",
    "commands.compare": "Comparison compare",
    "commands.convert": "convert",
    "commands.diff": "diff",
    "commands.export": "export",
    "commands.identify": "Identification identify identify_text",
    "commands.jobs": "cancel_job list_jobs remove_job resume_job",
    "commands.open_dataset": "open_dataset",
    "commands.overlap": "overlap",
    "commands.parity": "parity",
    "commands.preflight": "preflight",
    "commands.repair": "repair",
    "commands.retokenize": "retokenize",
    "commands.search": "Matches search",
    "commands.select": "select",
    "commands.serialization": "to_json",
    "commands.show": "Shown show",
    "commands.stats": "Stats stats",
    "commands.step": "step",
    "commands.tokenize": "tokenize",
    "commands.verify_engine": "Verification verify_engine",
    "commands.vocab": "VocabReport VocabResult vocab_check vocab_repair vocab_train",
    "commands.running": "Run",
    "dataset.dataset": "Dataset",
    "errors": "ShardlensError",
    "findings": "Finding",
    "jobs.results": "JobResult",
    "jobs.state": "Job",
    "training.results": "Preflight Steps",
}
__all__ = sorted(name for names in _NAMES.values() for name in names.split())


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or any misspelt name would pass a type check

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES.items():
            if name in names.split():
                return getattr(imported(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
