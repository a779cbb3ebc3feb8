"""The distributions of lengths: a part of `stats` that takes a sample where `stats` reads everything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardlens.analysis import documents, lengths
from shardlens.analysis.documents import Documents
from shardlens.analysis.lengths import Distribution, Training, bin_edges
from shardlens.arguments import PathLike, Paths
from shardlens.checks.evidence import likely_marks
from shardlens.checks.misreadings import glanced_at
from shardlens.commands.doubts import not_entered, warnings_on
from shardlens.commands.registry import one_command
from shardlens.commands.sources import open_all
from shardlens.dataset import passes
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.phrases import Mention, phrase
from shardlens.wording import percent

__all__ = ["Distribution", "Lengths", "bin_edges", "length_distributions", "measured_documents"]

_USUAL_AT_MOST = 1 << 12  # tokens, as a mean; above it, the marks may be chance ones
_MORE_FREQUENT = 4  # times, which a true mark is than one that occurs by chance
_CHANCE_MARKS = 3  # so few say nothing, unless one ends the file
_LONGEST_MEAN = 1 << 21  # tokens: twice a long novel


def _doubted(member: Member, found: Documents, dtype: str | None) -> Documents:
    """Under an unusual end mark, the usual one may still occur now and then."""
    mean = found.lengths.tokens / found.lengths.count if found.lengths and found.lengths.count else None
    is_stated = "eos" in dict(member.spec.roles)
    if not member.contents.by_marks or (mean and (mean < _USUAL_AT_MOST or is_stated)):
        return found
    case = glanced_at(member, dtype)[0]
    is_open = found.mark not in member.shard.ids(member.shard.readable_tokens - 1, member.shard.readable_tokens)
    is_open &= not member.conventions.separator_leads and not member.shard.layout.series
    other = likely_marks.best(case) if case.extent else None
    if (
        other
        and other.id != found.mark
        and (case.sample.ids == other.id).mean() * (mean or _LONGEST_MEAN) > _MORE_FREQUENT
    ):
        why = phrase(
            "There are no document lengths: id {id} seems to divide the documents, and is not the end mark. "
            "If it does, give {mark}.",
            id=str(other.id),
            mark=Mention("eos", str(other.id)),
        )
    elif mean and (mean > _LONGEST_MEAN or (is_open and found.lengths and found.lengths.count <= _CHANCE_MARKS)):
        why = f"There are no document lengths: id {found.mark} is too rare to be the end mark. " + phrase(
            "Name the real one with {@eos}."
        )
    else:
        return found
    return replace(found, lengths=None, basis=why)


def measured_documents(
    members: Sequence[Member], dtype: str | None, sampled: bool, pool: Pool, progress: Progress
) -> list[Documents]:
    every = documents.measure(members, sampled, pool, progress)
    return [_doubted(member, found, dtype) for member, found in zip(members, every, strict=True)]


@dataclass(frozen=True)
class Lengths:
    paths: list[str]
    shards: list[Distribution | None]  # None where the `reasons` say why
    total: Distribution | None
    rows_are_alike: bool  # so that their lengths say nothing
    reasons: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    has_answers: bool  # every shard says which tokens are trained
    measured: Documents

    def cut_at(self, length: int) -> Training:
        return documents.training(self.measured, length, 1)


@one_command()
def length_distributions(
    paths: Paths,
    of: str,
    sampled: bool = True,
    *,
    tokenizer: PathLike | None = None,
    eos: int | str | None = None,
    column: str | None = None,
    dtype: str | None = None,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> Lengths:
    """Of "sequences", "documents" or "trained tokens"."""
    dataset = open_all(paths, tokenizer, dtype, eos, column)
    if of == "sequences":
        every = [Documents(found, "", found.tokens) for found in map(lengths.of_sequences, dataset.shards)]
    else:
        with passes.pool(workers) as pool:
            every = measured_documents(dataset.readers, dtype, sampled, pool, progress)
    total = documents.together(every)
    shown = [
        found.answers.lengths if of == "trained tokens" and found.answers else found.lengths
        for found in (total, *every)
    ]
    share = percent(total.padding, total.padding + total.tokens)
    padded = [f"Padding makes up {share} of the tokens."] if total.padding else []
    return Lengths(
        paths=[shard.path for shard in dataset.shards],
        shards=shown[1:],
        total=shown[0],
        rows_are_alike=all(shard.is_stream for shard in dataset.shards),
        reasons=tuple(dict.fromkeys(found.basis for found, own in zip(every, shown[1:], strict=True) if not own)),
        notes=(
            *dict.fromkeys(found.basis for found in every if found.lengths and found.basis),
            *padded,
            *not_entered(dataset),
        ),
        warnings=warnings_on(dataset, dtype),
        has_answers=all(member.tuning.scheme.has_loss for member in dataset.members),
        measured=total,
    )
