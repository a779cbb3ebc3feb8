"""What a selection refuses, and what it warns of."""

from collections.abc import Iterator, Sequence

from shardlens import wording
from shardlens.dataset.corpus import Corpus
from shardlens.dataset.document_lists import DocumentList
from shardlens.dataset.members import Member
from shardlens.dataset.sections import Packing
from shardlens.errors import ShardlensError
from shardlens.phrases import phrase
from shardlens.transforms.destinations import Destination


def shortages(members: Sequence[Member], quotas: dict[int | None, int]) -> Iterator[str]:
    for origin, quota in quotas.items():
        own = [member.shard for member in members if member.origin == origin]
        if origin is not None and (tokens := sum(shard.readable_tokens for shard in own)) < quota:
            names = wording.some_of([shard.path for shard in own])
            yield f"By its weight {names} would give {quota:,} tokens, and it has {tokens:,}. None is repeated."


def require_alike_marks(corpus: Corpus) -> None:
    if len({(it.conventions.separator, it.conventions.separator_leads) for it in corpus.sections}) > 1:
        raise ShardlensError(
            "The sources mark their documents in different ways, and only marks would divide the output.",
            phrase("Write a layout with an index, such as {@format:datatrove}, or {+force} to mix them anyway."),
        )


def require_movable(corpus: Corpus) -> None:
    for section in corpus.sections:
        path, opening = section.segment.shards[0].path, section.conventions.opening
        if section.scheme.loss and not section.has_loss:
            raise ShardlensError(
                f"The rows of {path} start with a BOS or a repeated id, so its labels can't be packed again.",
                phrase("Select before the packing. For the ids without the labels, {+force}."),
            )
        if opening and not opening.is_sure:
            raise ShardlensError(
                f"{path} holds packed conversations, and no mark or system prompt shows where each one begins.",
                phrase("Select before the packing. To take each question with its answer for a document, {+force}."),
            )


def undivided(corpus: Corpus) -> Iterator[str]:
    for section in (it for it in corpus.sections if it.is_undivided):
        taken = "each row is taken for" if section.packing is Packing.NONE else "all of it may be"
        unseen = f"No end mark was seen in {section.segment.shards[0].path}, so {taken} one document. "
        yield unseen + phrase("If it has one, name it with {@eos}.")


def require_one_output(tokens: int | None, listed: DocumentList | None, outputs: int) -> None:
    what = phrase("{@tokens}") if tokens else "a list without paths" if listed and "" in listed.numbers else ""
    if what and outputs > 1:
        raise ShardlensError(
            f"There would be {outputs:,} outputs, one for each shard or split, and " + what + " is for one.",
            phrase("Give a prefix with {@output}, or name one split."),
        )


def require_whole_documents(members: Sequence[Member], found: Sequence[Destination]) -> None:
    """Half a document would pass a filter that the whole one fails."""
    output_of = {member.shard.path: number for number, it in enumerate(found) for member in it.members}
    for section in Corpus.of(members, with_text=False).sections if len(found) > 1 else ():
        first, *others = (shard.path for shard in section.segment.shards)
        if any(output_of[path] != output_of[first] for path in others):
            raise ShardlensError(
                f"Documents run on from {first} into the next shard, so each can't have an output of its own.",
                phrase("Give a prefix with {@output}, for one output."),
            )
