"""Are the marks there, once each, and is the text between them known to the tokenizer?"""

from collections.abc import Iterator

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion
from shardlens.dataset.passes import Span
from shardlens.dataset.tuning.observation import CLASSES
from shardlens.findings import finding
from shardlens.phrases import phrase
from shardlens.shards.ragged import commonest, occurrences, true_runs
from shardlens.tokenizers.identification.profiles import Profile

_FEWEST, _MAJORITY = 3, 0.5  # fewer marks or documents can agree by chance
_DOUBLED_SHARE, _DOUBLED_STREAM_SHARE = 0.02, 0.3  # in a stream, an empty document also puts two marks side by side
_DOUBLES_SHOWN = 20  # the fault is the script's, so a few places will do
_LONGEST_DOCUMENT = 50_000  # tokens; a shorter stream with no mark may be one document
_MARKED_SHARE, _SPECIAL_SHARE = 0.02, 0.25  # of the documents; with more, some mark is in use
_UNKNOWN_SHARE = 0.05  # any text has the odd character that a vocabulary lacks
_SHORTEST_PADDING = 16  # where the unknown token is 0, a run so long is more likely padding or a hole


def _doubles_are_one_id_in_two_roles(case: Case) -> bool:
    """In a stream, `end mark, BOS` looks like a doubled mark when both have the same id."""
    if case.conventions.bos != case.conventions.eos or not case.conventions.packed:
        return False
    ending = case.shard.ids(case.extent - 2, case.extent)
    return bool(case.shard.ids(0, 1)[0] == case.conventions.bos or np.any(ending != case.conventions.eos))


def diagnose_doubled_marks(case: Case) -> Iterator[Conclusion]:
    facts, conventions = case.facts, case.conventions
    bos = conventions.bos if case.profile else None  # without a tokenizer, it may be an ordinary first word
    for kind, token, what, verb in (("bos", bos, "BOS", "start"), ("eos", conventions.eos, "end mark", "end")):
        doubles = facts.doubles[kind]
        if conventions.packed:
            documents = max(facts.anchors, doubles)
            fewest = max(2, _DOUBLED_STREAM_SHARE * documents)
        else:
            documents = max(facts.documents, doubles)
            fewest = max(min(2, documents), _DOUBLED_SHARE * documents, 1)
        padding = conventions.padding
        borders_padding = padding is not None and token == padding.id and padding.left == (kind == "bos")
        if doubles < fewest or token is None or borders_padding or _doubles_are_one_id_in_two_roles(case):
            continue
        message = (
            f"{doubles:,} of {wording.count(documents, 'document')} ({wording.percent(doubles, documents)}) {verb} "
            f"with the {what} (id {token}) twice: the tokenizer added one, and the script another."
        )
        fix, action = "Tokenize the text again without the second mark.", None
        if not case.tuning.scheme.pinning_column(padding is not None):
            fix, action = "Keep one of each:", case.repair(drop_doubled=True)
        found = finding(f"double-{kind}", message, fix, action, id=token, documents=doubles)
        spans = [Span(place, place + 2) for which, place in facts.first_doubles if which == kind]
        yield Conclusion(found, spans[:_DOUBLES_SHOWN])


def _is_special(profile: Profile, token: int) -> bool:
    return not profile.is_text(token) and token not in (-1, profile.roles.unk)


def _lacks_marks(case: Case) -> bool:
    edges, profile, facts = case.edges, case.profile, case.facts
    if case.shard.is_stream:
        known = case.conventions.separator is not None and not case.settings.quick
        if not (profile and known) or facts.anchors or case.extent < _LONGEST_DOCUMENT or case.conventions.row_bos:
            return False
        tokens, counts = np.unique(case.sample.ids, return_counts=True)
        return not any(_is_special(profile, token) for token in tokens[counts >= _FEWEST].tolist())
    if facts.documents < _FEWEST or facts.marked_documents > _MARKED_SHARE * facts.documents:
        return False
    if profile is None:
        return max(commonest(edges.last)[1], commonest(edges.first)[1]) < _MAJORITY
    ends = np.concatenate([edges.last, edges.before_last, edges.first]).tolist()
    specials = sum(_is_special(profile, token) for token in ends)
    return specials <= _SPECIAL_SHARE * len(edges.last)


def _is_to_be_classified(case: Case) -> bool:
    """Such rows are never packed."""
    table = case.shard.table
    has_one_label = table is not None and any(
        it in table.fields and it not in table.lists for it in ("label", "labels")
    )
    return has_one_label or case.tuning.scheme.other_task == CLASSES


def diagnose_missing_marks(case: Case) -> Iterator[Conclusion]:
    shard, profile, conventions = case.shard, case.profile, case.conventions
    excused = conventions.are_labels or conventions.pad is not None or case.has("ids-wrapped", "tokenizer-mixed")
    if excused or not _lacks_marks(case) or _is_to_be_classified(case):
        return
    # A bare file may be one long text, and BERT's trainers add [CLS] and [SEP] to sentences themselves.
    sentences = not shard.is_stream and 0 < (shard.documents or 0) < shard.boundaries.count
    doubtful = shard.index is None or profile is None or (sentences and profile.label.startswith("bert"))
    inner_marks = max(occurrences(case.sample.ids, mark) for mark in (conventions.eos, conventions.bos))
    if not shard.is_stream and inner_marks >= _FEWEST:
        return  # they divide the turns of conversations, or the documents of a stream in uneven rows
    message = "The documents carry neither BOS nor an end mark, so nothing separates them once a trainer packs them."
    advice = phrase("Unless your trainer adds the marks, tokenize the text again with {@append_eod}.")
    yield Conclusion(finding("no-end-marks", message, advice, severity="note" if doubtful else None))


def diagnose_unknowns(case: Case) -> Iterator[Conclusion]:
    unknown = case.profile.roles.unk if case.profile else None
    ids = case.unclaimed_windows(case.sample).ids
    if unknown in (None, case.conventions.pad) or not len(ids):
        return
    runs = np.diff(true_runs(ids == unknown))
    if (share := runs[(runs < _SHORTEST_PADDING) | (unknown != 0)].sum() / len(ids)) <= _UNKNOWN_SHARE:
        return
    message = f"{share:.1%} of the {len(ids):,} ids sampled are the unknown token (id {unknown}): that text is lost."
    advice = "Use a tokenizer that covers its script or, if the text itself spells that token, the raw text."
    yield Conclusion(finding("many-unknowns", message, advice, share=round(float(share), 4), id=unknown))
