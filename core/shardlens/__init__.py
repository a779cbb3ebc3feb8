"""Check, read, repair and rebuild pre-tokenized training shards.

The names in `__all__` are the public API. Every submodule is private.
"""

from typing import TYPE_CHECKING, Any

from shardlens.loading import imported

if TYPE_CHECKING:
    from shardlens.analysis.diff.results import Diff
    from shardlens.analysis.overlap.results import Overlap
    from shardlens.checks.report import CheckReport, ShardReport
    from shardlens.commands.check import check
    from shardlens.commands.compare import Comparison, compare
    from shardlens.commands.convert import convert
    from shardlens.commands.diff import diff
    from shardlens.commands.export import export
    from shardlens.commands.identify import Identification, identify, identify_text
    from shardlens.commands.jobs import cancel_job, list_jobs, remove_job, resume_job
    from shardlens.commands.open_dataset import open_dataset
    from shardlens.commands.overlap import overlap
    from shardlens.commands.parity import parity
    from shardlens.commands.preflight import preflight
    from shardlens.commands.repair import repair
    from shardlens.commands.retokenize import retokenize
    from shardlens.commands.running import Run
    from shardlens.commands.search import Matches, search
    from shardlens.commands.select import select
    from shardlens.commands.serialization import to_json
    from shardlens.commands.show import Shown, show
    from shardlens.commands.stats import Stats, stats
    from shardlens.commands.step import step
    from shardlens.commands.tokenize import tokenize
    from shardlens.commands.verify_engine import Verification, verify_engine
    from shardlens.commands.vocab import VocabReport, VocabResult, vocab_check, vocab_repair, vocab_train
    from shardlens.dataset.dataset import Dataset
    from shardlens.errors import ShardlensError
    from shardlens.findings import Finding
    from shardlens.jobs.results import JobResult
    from shardlens.jobs.state import Job
    from shardlens.training.results import Preflight, Steps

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
__all__ = [
    "CheckReport",
    "Comparison",
    "Dataset",
    "Diff",
    "Finding",
    "Identification",
    "Job",
    "JobResult",
    "Matches",
    "Overlap",
    "Preflight",
    "Run",
    "ShardReport",
    "ShardlensError",
    "Shown",
    "Stats",
    "Steps",
    "Verification",
    "VocabReport",
    "VocabResult",
    "cancel_job",
    "check",
    "compare",
    "convert",
    "diff",
    "export",
    "identify",
    "identify_text",
    "list_jobs",
    "open_dataset",
    "overlap",
    "parity",
    "preflight",
    "remove_job",
    "repair",
    "resume_job",
    "retokenize",
    "search",
    "select",
    "show",
    "stats",
    "step",
    "to_json",
    "tokenize",
    "verify_engine",
    "vocab_check",
    "vocab_repair",
    "vocab_train",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or any misspelt name would pass a type check

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES.items():
            if name in names.split():
                return getattr(imported(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
