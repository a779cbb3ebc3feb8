"""Tell a result that is not worth having: one that is empty, or lacks most of its input."""

from collections import Counter
from collections.abc import Mapping, Sequence

from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.jobs.results import Written
from shardlens.phrases import phrase
from shardlens.transforms.plan import Output
from shardlens.wording import count

_SKIPS = {
    "bad_lines_skipped": (
        "could not be read",
        phrase("Leave out {@skip_bad_lines} to see what is wrong with the first: often a key, or the encoding."),
    ),
    "long_prompts_skipped": ("had too long a prompt", phrase("Raise {@max_prompt_length}, or shorten the template.")),
}


@frozen
class Yield:
    """What came of one output."""

    output: Output
    written: Sequence[Written]
    counts: Mapping[str, int]

    @property
    def empty(self) -> Written | None:
        """Its main file, if that holds nothing; of a numbered series, the first, if none holds anything."""
        main = str(self.output.path_of(self.output.packer.name))
        judged = [item for item in self.written if item.path == main] or self.written
        has_content = any(item.tokens if item.dtype else item.sequences for item in judged)
        return None if has_content and not self.is_blank else judged[0]

    @property
    def is_blank(self) -> bool:
        """Its records hold no text, so that it has marks at most."""
        return 0 < self.counts.get("blank_documents", 0) == self.counts.get("source_documents")


def _mostly_lost(yields: Sequence[Yield]) -> tuple[str, str] | None:
    counts = sum((Counter(found.counts) for found in yields), Counter[str]())
    records, skipped = counts["source_documents"] + counts["bad_lines_skipped"], sum(counts[key] for key in _SKIPS)
    if 2 * skipped > records:
        causes = [f"{counts[key]:,} {why}" for key, (why, _) in _SKIPS.items() if counts[key]]
        fix = _SKIPS[max(_SKIPS, key=counts.__getitem__)][1]
        keep = phrase(" To keep the rest all the same, {+force}.") if skipped < records else ""
        return f"of {count(records, 'record')}, {' and '.join(causes)}", fix + keep
    outside, ids = counts["ids_outside_the_vocabulary_dropped"], sum(found.output.size for found in yields)
    if 2 * outside > ids:
        why = f"of {count(ids, 'id')}, {outside:,} are outside the source tokenizer's vocabulary"
        return why, phrase("Look at the source with {$identify}, and name that tokenizer.")
    return None


def _why_empty(found: Yield) -> tuple[str, str]:
    if found.is_blank:
        return "its records hold no text", "Check the input, and the key or column that is read."
    if found.output.preparation and found.counts.get("source_documents") and not found.counts.get("kept"):
        return "the filters drop every document", phrase("To see what each one drops, {+dry_run}.")
    if any(item.tokens for item in found.written):
        return "validation takes every row", phrase("Lower {@dev_num}.")
    if tail := found.counts.get("tail_tokens_dropped"):
        return f"the input's {count(tail, 'token')} don't fill one row", "Give more input, or shorter rows."
    return "the input holds nothing for it", "Check the input, and any option that chooses a part of it."


def of_whole(yields: Sequence[Yield]) -> ShardlensError | None:
    """Of outputs that are used together, so that none may be empty."""
    judged = [found for found in yields if found.output.inspect is None]  # a repair has its own rule
    is_forced = all(found.output.may_skip_most for found in judged)
    empty = [(found, file) for found in judged if (file := found.empty)]
    if empty and not (is_forced and len(empty) < len(judged)):
        found, file = empty[0]
        why, fix = _mostly_lost([found]) or _why_empty(found)
        return ShardlensError(f"Nothing was written, since {file.path} would be empty: {why}.", fix)
    if not is_forced and (lost := _mostly_lost(judged)):
        return ShardlensError(f"Nothing was written, since most of the input was skipped: {lost[0]}.", lost[1])
    return None


def of_run(yields: Sequence[Yield]) -> ShardlensError | None:
    """Of outputs that each stand alone, so that an empty one among others is let through."""
    filled = [found for found in yields if not found.empty]
    if not filled:
        return of_whole(yields)
    lost = None if all(found.output.may_skip_most for found in yields) else _mostly_lost(yields)
    return ShardlensError(f"Most of the input was skipped: {lost[0]}.", lost[1]) if lost else None
