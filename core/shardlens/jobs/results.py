"""What a command that writes hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shardlens.phrases import phrase
from shardlens.wording import count, percent

_LOSSES = {
    "unknown_tokens_in_source": ("unknown token", "in the source: that text was already lost"),
    "unknown_tokens_in_output": (
        "unknown token",
        "in the output: the tokenizer lacks those characters, or the text spells that token",
    ),
    "characters_cut_at_edges": ("character", "cut at an edge of the shard or of a sequence, and dropped"),
    "invalid_characters_replaced": ("invalid character", "replaced by U+FFFD"),
    "documents_not_round_tripping": ("document", "will not decode back to the same text"),
    "ids_outside_the_vocabulary_dropped": ("id", "outside the vocabulary dropped"),
    "tail_tokens_dropped": ("token", "dropped with the last, partial row"),
    "sequences_dropped": ("sequence", "dropped"),
    "untrained_examples_dropped": ("untrained example", "dropped"),
    "doubled_marks_dropped": ("doubled mark", "dropped"),
    "bad_lines_skipped": ("bad line", "skipped"),
    "long_prompts_skipped": ("sample", "skipped for a long prompt"),
    "tokens_short_of_the_sample": ("token", "of the sample, since a source has too few"),
}
_DROPPED = {
    "dropped_incomplete": ("piece", "of a document at an end of the stream, which would have joined another"),
    "dropped_overlap": ("document", "for overlap"),
    "dropped_matching": ("document", "for matching the pattern"),
    "dropped_listed": ("document", "for being listed"),
    "dropped_duplicate": ("document", "for repeating an earlier one"),
    "dropped_too_short": ("document", "for being too short"),
    "dropped_too_long": ("document", "for being too long"),
    "dropped_not_sampled": ("document", "for not being in the sample"),
}
_MENDED = {
    "examples_unshifted": ("example", "had shifted labels moved back"),
    "padding_tokens_masked": ("token", "of padding masked"),
    "end_marks_trained": ("end mark", "now trained"),
}
_OVERLONG = {
    "rows_longer_than_before": ("padded row", "grew past the row length, and stayed whole"),
    "documents_over_max_tokens": (
        "document",
        phrase("longer than {@max_tokens}, each kept whole in a shard of its own"),
    ),
}


@dataclass(frozen=True)
class Written:
    path: str
    status: str  # "written", "finished" (by an earlier run) or "planned" (in a dry run)
    format: str
    dtype: str | None
    sequences: int | None
    tokens: int | None
    files: tuple[str, ...] = ()
    verdict: str | None = None  # of a check, where one was made: a full one after a repair, else a quick one
    share_kept: float | None = None  # by a repair, of the readable tokens

    @property
    def sizes(self) -> str:
        return _sizes([self])

    @property
    def kept(self) -> str:
        verb = "Would keep" if self.status == "planned" else "Kept"
        return "" if self.share_kept is None else f"{verb} {percent(self.share_kept, 1)} of the readable tokens."


def _sizes(outputs: Sequence[Written]) -> str:
    """As far as they are known."""
    if not outputs or any(output.sequences is None for output in outputs):
        return ""
    rows, tokens = (sum(getattr(output, name) or 0 for output in outputs) for name in ("sequences", "tokens"))
    if outputs[0].dtype is None:
        return count(rows, "document")
    dtypes = dict.fromkeys(output.dtype or "" for output in outputs)
    return ", ".join([count(rows, "sequence"), count(tokens, "token"), *dtypes])


@dataclass(frozen=True)
class JobResult:
    outputs: tuple[Written, ...]
    counts: Mapping[str, int]
    notes: tuple[str, ...]
    replaced: tuple[str, ...] = ()  # files that were there before; in a dry run, those that would be
    deleted: tuple[str, ...] = ()

    @property
    def planned_sizes(self) -> str:
        return _sizes([output for output in self.outputs if output.status == "planned"])

    @property
    def losses(self) -> list[str]:
        """What did not make it into the output, in words."""
        return self._in_words(_LOSSES)

    @property
    def dropped(self) -> list[str]:
        """What each filter of a selection dropped, in words."""
        tokens = (self.counts.get(f"{key}_tokens", 0) for key in _DROPPED if self.counts.get(key))
        return [f"{line} ({count(n, 'token')})" for line, n in zip(self._in_words(_DROPPED), tokens, strict=True)]

    @property
    def selected(self) -> list[str]:
        """What a selection kept, in words."""
        kept, tokens, runs = (self.counts.get(key, 0) for key in ("kept", "kept_tokens", "boilerplate_runs"))
        if not (kept or self.dropped):
            return []
        lines = [f"{kept:,} of {count(self.counts['source_documents'], 'document')} ({count(tokens, 'token')})"]
        return lines + [f"the documents that share only boilerplate ({count(runs, 'run')} of words)"] * bool(runs)

    @property
    def overlong(self) -> list[str]:
        """What passed a limit of length and was kept whole, in words."""
        return self._in_words(_OVERLONG)

    @property
    def mended(self) -> list[str]:
        """What was changed in the labels, in words."""
        return self._in_words(_MENDED)

    def _in_words(self, phrases: Mapping[str, tuple[str, str]]) -> list[str]:
        counted = ((self.counts.get(key), *words) for key, words in phrases.items())
        return [f"{count(number, noun)} " + what for number, noun, what in counted if number]
