"""Marks that were tokenized as the letters that spell them. A page that only speaks of one is healthy."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion
from shardlens.checks.text import mark_spellings as spellings
from shardlens.checks.text.extent import Sighting
from shardlens.checks.text.passages import UNKNOWN, Decoder, Passage, of_rows
from shardlens.findings import finding
from shardlens.frozen import frozen
from shardlens.shards.ragged import Ragged, commonest
from shardlens.shards.sample import windows_at
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.engine import any_of

_EDGE_SHARE, _FEWEST = 0.1, 3  # of the starts or ends of documents; a page about a mark hardly ever ends with it
# Against real marks: in a stream; in documents that have theirs; and of a template, which a tutorial may show whole.
_SHARE_IN_STREAM, _SHARE_IN_DOCUMENTS, _SHARE_OF_TEMPLATE = 0.2, 0.45, 0.9
_SLICES, _FEWEST_SLICES = 32, 6  # of the sample: a few pages don't reach into so many
_SHORTEST_DOCUMENT = 100  # characters; marks that lie closer count once
_EDGE_IDS = 64  # more than the longest mark has bytes
_CONTEXT = 8  # characters on either side that show a mention
_STRUCK_OUT = re.compile(r"<s>(?:(?!</?s>).)*</s>", re.DOTALL)
_QUOTED_BEFORE, _QUOTED_AFTER = (
    re.compile(r"""(?:["'`“‘«(\[=*]|<code>|\\n) ?$"""),
    re.compile(r""" ?(?:["'`”’»)\]*]|</|\\n)"""),
)
_WORD_BEFORE, _SENTENCE_AFTER = re.compile(r"[\w,] $"), re.compile(r" [a-z(]|[.,;:!?)]")
_TURN_MARKS = (*spellings.TURN_STARTS, *spellings.TURN_ENDS, *spellings.IF_SPECIAL)


@frozen
class _Marks:
    own: dict[str, int]  # the ids of those that the tokenizer has
    forms: dict[str, str]  # the spellings, by how they come back from the tokenizer
    pattern: re.Pattern[str]

    @staticmethod
    @lru_cache(4)
    def of(tokenizer: Tokenizer) -> "_Marks":
        roles, special = tokenizer.roles, tokenizer.engine.special_ids
        with_role = {roles.bos, roles.eos, roles.pad} - {roles.unk}
        own = {spelling: token for spelling, token in special.items() if token in with_role}
        own = {spelling: token for spelling, token in own.items() if re.fullmatch(r"[<\[].+[>\]]", spelling)}
        own |= {
            spelling: special[spelling] for spelling in (*spellings.KNOWN, *spellings.IF_SPECIAL) if spelling in special
        }
        foreign = (spelling for spelling in spellings.KNOWN if spelling not in tokenizer.chat_template)
        forms = {_as_decoded(spelling, tokenizer): spelling for spelling in (*foreign, *own)}
        return _Marks(own, forms, re.compile(any_of(forms)))

    @cached_property
    def _by_first_sign(self) -> list[re.Pattern[str]]:
        """A pattern that starts with one character is searched for many times faster."""
        return [re.compile(any_of(alike)) for _, alike in groupby(sorted(self.forms), lambda form: form[:1])]

    def are_in(self, passages: Sequence[Passage]) -> bool:
        text = "\n".join([passage.text for passage in passages])
        return any(pattern.search(text) for pattern in self._by_first_sign)

    def in_text(self, passage: Passage) -> list[re.Match[str]]:
        """None in a passage that mostly speaks of them. Without HTML's <s>…</s>, which has other text around it."""
        text = passage.text
        found = list(self.pattern.finditer(text)) if self.are_in([passage]) else []
        if not found or 2 * sum(map(_is_mentioned, found)) >= len(found):
            return []
        for pair in _STRUCK_OUT.finditer(text):
            before, after = text[: pair.start()].rstrip(), text[pair.end() :].lstrip()
            if before and not before.endswith("</s>"):
                return [match for match in found if match[0] not in ("<s>", "</s>")]
            if after and not after.startswith("<s>"):
                found = [match for match in found if not pair.start() <= match.start() < pair.end()]
        return [match for match in found if not _is_mentioned(match)]

    def sighting(self, passage: Passage, match: re.Match[str]) -> Sighting:
        return Sighting(passage, match.start(), self.forms[match[0]])


def _as_decoded(spelling: str, tokenizer: Tokenizer) -> str:
    """T5 has no <, and BERT may have no capitals."""
    if not tokenizer.engine.lossy:
        return spelling
    lacks_bracket = tokenizer.roles.unk in tokenizer.encode(["<"]).values.tolist()
    is_uncased = tokenizer.encode(["A"]).values.tolist() == tokenizer.encode(["a"]).values.tolist()
    spelling = spelling.lower() if is_uncased else spelling
    return spelling.replace("<", UNKNOWN) if lacks_bracket else spelling


def _is_mentioned(match: re.Match[str]) -> bool:
    before, after = (
        match.string[max(match.start() - _CONTEXT, 0) : match.start()],
        match.string[match.end() :][:_CONTEXT],
    )
    in_sentence = _WORD_BEFORE.search(before) or (before.strip() and before[-1].isspace() and after.startswith(" "))
    return bool(
        (_QUOTED_BEFORE.search(before) and _QUOTED_AFTER.match(after))
        or (in_sentence and _SENTENCE_AFTER.match(after))
        or (_WORD_BEFORE.search(before) and after[:1] in "\"'`\n " and after[:1])
        or (not before.strip() and _SENTENCE_AFTER.match(after) and match[0] not in (*spellings.STARTS, *_TURN_MARKS))
    )


@frozen
class _Spelled:
    sightings: list[Sighting]
    places: int  # where a mark belongs
    where: str


def _at_edges(passages: Sequence[Passage], marks: _Marks) -> _Spelled | None:
    starts, ends = [], []
    for passage in passages:
        if not (found := marks.in_text(passage)):
            continue
        # A foreign template can serve as a prompt's text, if its last turn is left for a real mark to close.
        is_prompt = (last := marks.forms[found[-1][0]]) in spellings.TURN_STARTS and last not in marks.own
        if passage.opens and not is_prompt and not passage.text[: found[0].start()].strip():
            starts.append(marks.sighting(passage, found[0]))
        if passage.closes and not passage.text[found[-1].end() :].strip():
            ends.append(marks.sighting(passage, found[-1]))
    with_text = [passage for passage in passages if passage.text.strip()]
    closing = sum(passage.closes for passage in with_text)
    after_a_word = sum(bool(_WORD_BEFORE.search(seen.passage.text[: seen.place][-_CONTEXT:])) for seen in ends)
    if len(ends) < closing / 2 and len(ends) - after_a_word < _FEWEST:  # a sentence about a mark may end with it
        ends = []
    for spelled in (
        _Spelled(ends, closing, "ends of documents or turns"),
        _Spelled(starts, sum(passage.opens for passage in with_text), "starts of documents or turns"),
    ):
        if len(spelled.sightings) >= max(_FEWEST, _EDGE_SHARE * spelled.places):
            return spelled
    return None


def _between_texts(passage: Passage, marks: _Marks) -> Iterator[Sighting]:
    last = -_SHORTEST_DOCUMENT
    for match in marks.in_text(passage):
        if match.start() - last >= _SHORTEST_DOCUMENT:
            last = match.start()
            yield marks.sighting(passage, match)


def _inside(passages: Sequence[Passage], marks: _Marks, is_packed: bool) -> _Spelled | None:
    """In a stream, or between the turns of a conversation, nothing else shows where a mark belongs."""
    sightings, slices, before = list[Sighting](), set[int](), 0
    size, real = sum(len(passage.text) for passage in passages), sum(passage.closes for passage in passages)
    for passage in passages:
        found = list(_between_texts(passage, marks))
        sightings += found
        slices |= {(before + seen.place) * _SLICES // size for seen in found}
        before += len(passage.text)
    templates = sum(any(map(seen.passage.text.__contains__, spellings.TURN_STARTS)) for seen in sightings)
    share = _SHARE_IN_STREAM if is_packed else _SHARE_IN_DOCUMENTS
    least = (_SHARE_OF_TEMPLATE if templates > len(sightings) / 2 else share) * (len(sightings) + real)
    if len(slices) < _FEWEST_SLICES or len(sightings) < least:
        return None
    return _Spelled(sightings, len(sightings) + real, "places between texts")


def _edges_spell(case: Case, decoder: Decoder, marks: _Marks) -> bool:
    """Long documents seldom start or end within a window. Their edges are read if many have a bracket there."""
    edges = case.edges
    heads, tails = edges.starts, edges.starts + np.maximum(edges.lengths - _EDGE_IDS, 0)
    for ids, signs, starts in (
        (edges.last, b">]", tails),
        (edges.before_last, b">]", tails),
        (edges.first, b"<[", heads),
        (edges.second, b"<[", heads),
    ):
        token, share = commonest(ids)
        is_text = 0 <= token < decoder.tokenizer.size and token not in decoder.tokenizer.specials
        if is_text and share >= _EDGE_SHARE and set(signs) & set(decoder.tokenizer.table[token]):
            if case.shard.data.seeks:  # whole documents take fewer requests
                return True
            places = np.sort(starts[ids == token])
            rows = Ragged(windows_at(case.shard, places, _EDGE_IDS).ravel(), np.arange(len(places) + 1) * _EDGE_IDS)
            if marks.are_in(of_rows(rows, places, decoder)):
                return True
    return False


def diagnose_spelled_marks(
    case: Case, decoder: Decoder, passages: Sequence[Passage], document_ends: Callable[[], Sequence[Passage]]
) -> Iterator[Conclusion]:
    marks = _Marks.of(tokenizer := decoder.tokenizer)
    if not marks.are_in(passages) and not _edges_spell(case, decoder, marks):
        return
    spelled = _at_edges(passages, marks) or _at_edges(document_ends(), marks)
    if not (spelled := spelled or _inside(passages, marks, case.conventions.packed)):
        return
    spelling = Counter(seen.kind for seen in spelled.sightings).most_common(1)[0][0]
    example, token = next(seen.example for seen in spelled.sightings if seen.kind == spelling), marks.own.get(spelling)
    count, shown = len(spelled.sightings), wording.one_line(spelling)
    message = (
        f"{shown} is spelled out in ordinary tokens at {count:,} of the {spelled.places:,} {spelled.where} sampled "
        f"({wording.percent(count, spelled.places)}), as in “{example}”. "
    )
    if token is None:
        message += f"{tokenizer.name} has no such special token: the text was prepared for another model."
        advice = "Use this tokenizer's own marks and chat template, or add the token to it, and tokenize again."
    else:
        message += f"It was added to the text, and the tokenizer did not read it as id {token}."
        advice = "Add the mark's id after tokenizing, or let the tokenizer read special tokens in the text."
    evidence: dict[str, Any] = {"spelling": shown, "id": token, "count": count, "example": example}
    warning = finding("special-as-text", message, advice, share=round(count / spelled.places, 4), **evidence)
    yield Conclusion(warning, replaces="no-end-marks")
    if spelling not in spellings.PADS:
        yield Conclusion(warning, replaces="end-mark-mismatch", is_new=False)
