"""Text that was damaged before it was tokenized, or by the tokenizing."""

from collections.abc import Callable, Iterator, Sequence

from shardlens.checks.case import Case, Conclusion
from shardlens.checks.text import documents, escapes, extent, mojibake, passages, spaces, spelled_marks, truncation
from shardlens.checks.text.passages import Decoder, Passage
from shardlens.tokenizers import Tokenizer

_UNREAD = "the text, for damage such as a wrong encoding"


def _tokenizer(case: Case) -> Tokenizer | None:
    """Commands that write use what they have loaded anyway."""
    if case.profile is None or case.conventions.are_labels or case.has("tokenizer-mixed") or not case.extent:
        return None
    return case.tokenizer if case.settings.judges_text else case.profile.tokenizer


def _diagnose_decoded(case: Case, decoder: Decoder) -> Iterator[Conclusion]:
    tokenizer, every = decoder.tokenizer, passages.of_sample(case, decoder)
    telling = extent.telling(every)

    def document_ends() -> Sequence[Passage]:
        found = documents.sampled(case)
        return passages.of_rows(found.ends, found.starts, decoder)

    def openings() -> Sequence[Passage]:
        found = documents.sampled(case)
        heads = passages.of_rows(found.heads, found.starts, decoder) or every
        return extent.telling([passage for passage in heads if passage.opens])

    yield from spelled_marks.diagnose_spelled_marks(case, decoder, every, document_ends)
    yield from escapes.diagnose_escapes(telling, openings)
    garbled = list(mojibake.diagnose_mojibake(telling, tokenizer.engine.lossy))
    yield from garbled
    # Garbled Chinese is long runs of Latin letters, and a vocabulary of whole words needs no spaces.
    if not garbled and tokenizer.engine.model != "WordLevel":
        yield from spaces.diagnose_lost_spaces(telling, tokenizer.engine.lossy)


def _diagnose_text(case: Case) -> Iterator[Conclusion]:
    decoder = Decoder.of(case, tokenizer) if (tokenizer := _tokenizer(case)) else None
    if decoder:
        yield from _diagnose_decoded(case, decoder)
    yield from truncation.diagnose_truncation(case, decoder)


DIAGNOSES: tuple[Callable[[Case], Iterator[Conclusion]], ...] = (_diagnose_text,)


def _why_unread(case: Case) -> str:
    profile = case.profile
    if case.has("ids-wrapped", "tokenizer-mixed", "tokenizer-mismatch") and (
        not profile or case.has("tokenizer-mixed")
    ):
        return "no one tokenizer decodes these ids"
    if profile is None:
        return "no tokenizer is known to decode it; name the one that wrote the ids"
    if profile is case.settings.stated:
        return f"{profile.name} did not load. {profile.why_unloaded}".removesuffix(".")
    return f"the files of {profile.name} are not on this machine; name it as the tokenizer to have them fetched"


def not_checked(case: Case) -> Iterator[str]:
    if case.conventions.are_labels:
        return
    if (tokenizer := _tokenizer(case)) is None:
        yield f"{_UNREAD}: {_why_unread(case)}"
    elif tokenizer.engine.lossy and not case.has("mojibake", "escaped-text"):
        yield "some kinds of wrong encoding and of escapes: this tokenizer drops the characters that would show them"
    yield from truncation.not_checked(case)
