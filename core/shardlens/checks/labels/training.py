"""Labels that go with their ids, and teach too little, too much, or never to stop."""

from collections.abc import Iterator

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion
from shardlens.checks.labels.quoting import quote, sequence_at, share, shown_at, spelled
from shardlens.checks.labels.scan import Tally
from shardlens.dataset.passes import Span
from shardlens.dataset.tuning.chat import Turn
from shardlens.dataset.tuning.observation import Conversation
from shardlens.dataset.tuning.templates import ASSISTANT, SYSTEM, USER
from shardlens.findings import finding
from shardlens.phrases import phrase
from shardlens.shards import roles

_UNTRAINED_SHARE = 0.01
_PADDED_SHARE, _FEWEST_PADDED = 0.01, 2  # of the rows; fewer may be the last of each batch of packed ones
_NOTED_SHARE = 0.1  # of the examples or conversations
_CUT_SHARE, _FEWEST_CUT = 0.1, 3  # so many examples don't have one length by chance
_QUOTED_OF_A_PROMPT = 12  # tokens


def _is_judged(case: Case) -> bool:
    """Labels that don't line up say nothing of what they teach."""
    is_mismatched = any(found.code in ("labels-mismatch", "mask-mismatch") for found in case.errors)
    return case.tuning.scheme.has_loss and case.facts.labels.examples > 0 and not is_mismatched


def _record(case: Case) -> str:
    """What says which tokens are trained."""
    scheme = case.tuning.scheme
    return " and ".join(scheme.loss_columns) or "the sentinel"


def _cut_lengths(case: Case, tally: Tally) -> dict[int, int]:
    """The lengths at which some examples seem to have been cut, with their numbers."""
    longest, usual = case.facts.labels.longest, max(_FEWEST_CUT, _CUT_SHARE * tally.count)
    return {length: count for length, count in tally.lengths.items() if length == longest or count >= usual}


def _why_no_answer(case: Case) -> str:
    if any(roles.plays(name, "assistant_masks", "assistant_mask") for name in case.tuning.scheme.loss_columns):
        return "the chat template has no {% generation %} block to mark the answer"
    return "the marker of the answer was not found, since it is tokenized otherwise amid text than by itself"


def diagnose_untrained(case: Case) -> Iterator[Conclusion]:
    facts, tally = case.facts.labels, case.facts.labels.tallies["untrained"]
    is_all = tally.count == facts.examples
    if not _is_judged(case) or not (spans := case.unclaimed(tally.spans)):
        return
    if not is_all and (case.tuning.scheme.rows_run_on or tally.count < _UNTRAINED_SHARE * facts.examples):
        return
    cut = _cut_lengths(case, tally)
    is_cut = 2 * sum(cut.values()) > tally.count
    length = max(cut, key=cut.__getitem__, default=0)
    cause = f"they were cut at {length:,} tokens, before the answer began" if is_cut else _why_no_answer(case)
    example = shown_at(case, spans[0].stop, "ends")
    if is_all:
        read = " that were read" * (case.facts.tokens < case.extent)
        message = (
            f"By {_record(case)}, no token is trained in any of the {wording.count(facts.examples, 'example')}{read}, "
            f"so the loss is 0 or nan. {example} The usual cause: {cause}."
        )
        advice = "Make the labels again, and look at one example before you train."
        yield Conclusion(finding("labels-all-masked", message, advice, examples=tally.count), [Span(0, case.extent)])
        return
    message = f"{share(tally.count, facts.examples)} train nothing. {example} The usual cause: {cause}."
    advice = f"{'Raise the maximum length' if is_cut else 'Make their labels again'}, or drop them:"
    action = case.repair(drop_untrained=True, **{"force": True} if 2 * tally.count > facts.examples else {})
    yield Conclusion(finding("untrained-examples", message, advice, action, examples=tally.count), spans)


def diagnose_bare_marks(case: Case) -> Iterator[Conclusion]:
    """Some tasks have the odd empty answer."""
    facts, tally = case.facts.labels, case.facts.labels.tallies["only marks"]
    if _is_judged(case) and 2 * tally.count > facts.examples and not case.has("untrained-examples"):
        message = (
            f"{share(tally.count, facts.examples)} train only the end mark, so the model learns to stop and nothing "
            f"else. {shown_at(case, tally.spans[0].stop, 'ends')} The usual cause: the mask of the prompt reaches over "
            "a short answer, or the answers are empty."
        )
        advice = "Make the labels again, and look at one example before you train."
        yield Conclusion(finding("untrained-examples", message, advice, examples=tally.count), tally.spans)


def _masked_mark(case: Case, tally: Tally, judged: int) -> Conclusion:
    place = tally.spans[0].start
    token = int(case.shard.ids(place, place + 1)[0])
    pads = (case.conventions.pad, case.profile.roles.pad if case.profile else None)
    cause = "the trained span stops one token short"
    if token in pads or (token == case.conventions.eos and pads == (None, None)):
        cause = "the pad token is also the end mark, and the collator masks both"
    message = (
        f"The end mark, {spelled(case, token)}, is masked in {share(tally.count, judged)}, so the model never learns "
        f"to stop. {shown_at(case, place, 'masks the last token of', 1)} The usual cause: {cause}."
    )
    advice, action = "Mask the padding by position and not by id, or train the mark:", case.repair(train_end_mark=True)
    found = finding("end-mark-untrained", message, advice, action, examples=tally.count, id=token, cause="masked")
    return Conclusion(found, tally.spans)


def _absent_mark(case: Case, tally: Tally, count: int, judged: int, cut: dict[int, int]) -> Conclusion:
    is_cut = 2 * sum(cut.values()) > tally.count
    cause = "the tokenizer adds none by itself, and the script did not append one"
    advice = "Append the end mark to each answer, and tokenize again."
    if is_cut:
        cause = f"they were cut at {max(cut, key=cut.__getitem__):,} tokens, and the mark went with the rest"
        advice = "Raise the maximum length, or leave out the examples that don't fit."
    message = (
        f"No end mark follows the trained text in {share(count, judged)}, so the model never learns to stop. "
        f"{shown_at(case, tally.spans[0].stop, 'ends')} The usual cause: {cause}."
    )
    found = finding("end-mark-untrained", message, advice, examples=count, cause="cut" if is_cut else "absent")
    return Conclusion(found, tally.spans, replaces="no-end-marks")


def diagnose_end_marks(case: Case) -> Iterator[Conclusion]:
    facts, scheme = case.facts.labels, case.tuning.scheme
    if not _is_judged(case) or not scheme.end_marks or case.has("ids-wrapped", "tokenizer-mixed", "pair-mismatch"):
        return
    masked, unclosed = facts.tallies["masked marks"], facts.tallies["open"]
    have_prompts, cut = 2 * facts.prompted > facts.examples, _cut_lengths(case, unclosed)
    # Pretraining text is cut into rows wherever that falls, and a trainer of pairs packs its documents itself.
    absent = unclosed.count - (0 if have_prompts else sum(cut.values()))
    if (
        scheme.rows_run_on
        or case.has("special-as-text", "truncated-documents")
        or not (have_prompts or case.shard.table)
    ):
        absent = 0
    judged = facts.closed + masked.count + absent
    if masked.count + absent <= facts.closed:
        return
    if masked.count >= absent:
        yield _masked_mark(case, masked, judged)
    else:
        yield _absent_mark(case, unclosed, absent, judged, cut if have_prompts else {})


def note_some_masked_marks(case: Case) -> Iterator[Conclusion]:
    facts, tally = case.facts.labels, case.facts.labels.tallies["any masked marks"]
    if not _is_judged(case) or case.tuning.scheme.rows_run_on or 2 * facts.prompted <= facts.examples or case.claims:
        return
    if tally.count >= _NOTED_SHARE * facts.examples and not case.has("end-mark-untrained"):
        message = (
            f"In {share(tally.count, facts.examples)}, an answer is trained and the end mark after it is not. "
            f"{shown_at(case, tally.spans[0].start, 'masks the last token of', 1)}"
        )
        advice = phrase(
            "Some recipes train only the last mark. To train them all, use {$repair} with {@train_end_mark}."
        )
        yield Conclusion(finding("end-mark-untrained", message, advice, severity="note", examples=tally.count))


def diagnose_padding(case: Case) -> Iterator[Conclusion]:
    facts, tally = case.facts.labels, case.facts.labels.tallies["trained padding"]
    if not _is_judged(case) or tally.count < max(_FEWEST_PADDED, _PADDED_SHARE * facts.rows):
        return
    if not (spans := case.unclaimed(tally.spans)):
        return
    place = spans[0].start
    token = int(case.shard.ids(place, place + 1)[0])
    made = "the labels are a copy of the padded ids" if case.tuning.scheme.labels else "the mask was padded with ones"
    message = (
        f"The padding, {spelled(case, token)}, counts in the loss in {share(tally.count, facts.rows, 'row')}, which "
        f"makes the loss look better than it is. {shown_at(case, place, 'trains all of', 3)} The usual cause: {made}."
    )
    found = finding(
        "padding-trained", message, "Mask it:", case.repair(mask_padding=True), examples=tally.count, id=token
    )
    yield Conclusion(found, spans)


def _trained_share(conversation: Conversation, *roles: str) -> float:
    texts = [
        conversation.trained[turn.text_start : turn.text_stop] for turn in conversation.turns if turn.role in roles
    ]
    return float(np.sum([*map(np.sum, texts)]) / max(sum(map(len, texts)), 1))


def _trained_prompts(conversation: Conversation) -> list[Turn]:
    texts = [(turn, conversation.trained[turn.text_start : turn.text_stop]) for turn in conversation.turns]
    return [turn for turn, trained in texts if turn.role in (USER, SYSTEM) and 2 * trained.sum() > len(trained)]


def diagnose_prompts(case: Case) -> Iterator[Conclusion]:
    conversations = case.tuning.conversations if _is_judged(case) else []
    whole = [it for it in conversations if _trained_prompts(it)]
    if not whole or len(whole) < _NOTED_SHARE * len(conversations):
        return
    turn = _trained_prompts(whole[0])[0]
    place, is_first_masked = whole[0].start + turn.start, turn.start > min(it.start for it in whole[0].turns)
    counted = share(len(whole), len(conversations), "sampled conversation")
    example = f"Sequence {sequence_at(case, place):,} trains {quote(case, place, _QUOTED_OF_A_PROMPT)}."
    answered = [it for it in whole if any(turn.text_stop > turn.text_start for turn in it.answers)]
    are_inverted = [_trained_share(it, ASSISTANT) < 1 / 2 < _trained_share(it, USER, SYSTEM) for it in answered]
    if 2 * sum(are_inverted) > len(answered):
        message = (
            f"In {counted}, the user's turns are trained and the answers are not. {example} "
            "The usual cause: the mask is inverted."
        )
        yield Conclusion(
            finding("prompt-trained", message, "Make the labels again.", severity="warning", examples=len(whole))
        )
        return
    cause = "only the first prompt was masked" if is_first_masked else "the labels are a copy of the ids"
    message = f"In {counted}, turns of the user or the system are trained too. {example} The usual cause: {cause}."
    advice = "Some recipes do that on purpose. To train the answers alone, mask the other turns."
    yield Conclusion(finding("prompt-trained", message, advice, examples=len(whole)))
