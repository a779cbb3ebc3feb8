"""What the terminal and the app both say of a run."""

from collections import Counter
from typing import Any

from shardlens.checks.report import CheckReport
from shardlens.commands import reports
from shardlens.training.results import MOST_EPOCHS as MOST_EPOCHS, Preflight, Sample as Sample, Step as Step, Steps
from shardlens.wording import count, some_of


def facts(run: Preflight) -> dict[str, str]:
    numbers = {
        "iterations": run.iterations,
        "global batch": run.global_batch_size,
        "sequence length": run.seq_length,
        "tokens": run.tokens,
        "embedding rows": run.vocab_size,
    }
    known = {name: f"{number:,}" for name, number in numbers.items() if number is not None}
    return {"trainer": run.trainer_title, **known, **({"tokenizer": run.tokenizer} if run.tokenizer else {})}


def mixture(run: Preflight) -> dict[str, list[Any]]:
    return {
        "source": [source.path for source in run.sources],
        "weight": [float(f"{source.weight:.3g}") for source in run.sources],
        "training tokens": [source.train_tokens for source in run.sources],
        "validation tokens": [source.valid_tokens for source in run.sources],
        "samples": [source.samples for source in run.sources],
        "epochs": [
            source.epochs and (round(source.epochs, 2) or float(f"{source.epochs:.1g}")) for source in run.sources
        ],
    }


def summary(run: Preflight) -> str:
    """It leads with what the verdict rests on."""
    levels = Counter(found.severity for found in run.findings if found.severity != "note")
    own = " and ".join(count(number, level) for level, number in levels.items()) or "No fault"
    shards = CheckReport(run.shards)
    whole, tally = f"{own} in the run as a whole.", f"{reports.tally(shards)}."
    return f"{tally} {whole}" if shards.verdict == run.verdict != "ok" else f"{whole} {tally}"


def origin(sample: Sample) -> str:
    documents = list(dict.fromkeys(map(str, sample.documents)))
    return f"{sample.source}, document{'s' * (len(documents) > 1)} {some_of(documents)}"


def batch_summary(step: Step) -> str:
    sources = Counter(sample.source for sample in step.samples)
    unusual = sum(bool(sample.unusual) for sample in step.samples)
    odd = f"{unusual:,} unusual" if unusual else "none unusual"
    return f"{count(len(step.samples), 'sample')} from {count(len(sources), 'source')}, {odd}."


def occurrences(found: Steps) -> dict[str, list[Any]]:
    columns = {
        name: [getattr(it, name) for it in found.occurrences] for name in ("iteration", "sample", "source", "document")
    }
    return {**columns, "has": ["all of it" if it.whole else "a part" for it in found.occurrences]}


def find_summary(found: Steps) -> str:
    number = len(found.iterations)
    return f"{count(number, 'iteration')} train{'s' * (number == 1)} on it." if number else "No iteration trains on it."


def batch_columns(step: Step) -> dict[str, list[Any]]:
    return {
        "sample": list(range(len(step.samples))),
        "source": [sample.source for sample in step.samples],
        "documents": [" ".join(map(str, sample.documents)) for sample in step.samples],
        "unusual": ["; ".join(oddity.message for oddity in sample.unusual) for sample in step.samples],
        "text": [sample.text for sample in step.samples],
    }
