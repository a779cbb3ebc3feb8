"""The marks of the data against those of the model that is to be trained on it."""

from collections import Counter
from collections.abc import Iterator

from shardlens.checks.case import Case, Conclusion
from shardlens.checks.labels.quoting import share, shown_at, spelled
from shardlens.checks.probing import stated_marks
from shardlens.findings import finding
from shardlens.shards.ragged import occurrences
from shardlens.tokenizers.models import Model


def _endings(case: Case) -> tuple[str, list[tuple[int, tuple[int, ...]]]]:
    """What ends with marks, and for each of a sample of those, where it stops and its marks."""
    tuning, scheme = case.tuning, case.tuning.scheme
    answers = [
        (conversation.start + turn.text_stop, marks)
        for conversation in tuning.conversations
        for turn in conversation.answers
        if (marks := tuple(token for token in turn.closers if token in scheme.end_marks))
    ]
    if answers:
        return "answer", answers
    found = []
    for (base, batch), examples in zip(tuning.batches, tuning.sample, strict=True):
        for stop in examples.pieces[1].tolist() if not scheme.rows_run_on else ():
            last = batch.ids[max(stop - 2, 0) : stop + 1].tolist()
            if marks := tuple(token for token in last[:2] if token in scheme.end_marks):
                found.append((base + stop - 1, marks))
    return "example" if scheme.has_loss else "document", found


def _wrong_end(case: Case, model: Model) -> Conclusion | None:
    (noun, endings), eos = _endings(case), case.conventions.eos
    wrong = [(place, marks) for place, marks in endings if set(marks).isdisjoint(model.stops)]
    if 2 * len(wrong) > len(endings):
        token = Counter(marks[0] for _, marks in wrong).most_common(1)[0][0]
        what = f"{share(len(wrong), len(endings), f'sampled {noun}')} end with {spelled(case, token)}"
        example = " " + shown_at(case, wrong[0][0], "has", 1)
    elif not endings and eos is not None and eos not in model.stops and occurrences(case.sample.ids, eos):
        token, what, example = eos, f"The documents end with {spelled(case, eos)}", ""
    else:
        return None
    stops = " or ".join(spelled(case, stop) for stop in model.stops)
    message = f"{what}, but {model.name} stops generating only at {stops}, so it would run on past its end.{example}"
    advice = (
        f"Add {token} to eos_token_id in the model's generation_config.json, or end the text with the model's mark."
    )
    found = finding(
        "end-mark-mismatch", message, advice, role="eos", stated=model.stops[0], found=token, model=model.name
    )
    return Conclusion(found, replaces="base-model-marks")


def _wrong_start(case: Case, model: Model) -> Conclusion | None:
    """A conversation opens with its first turn, and a model without a BOS often states its end mark as one."""
    seen = stated_marks.seen_mark(case, "bos", case.conventions)
    if case.tuning.chat or case.profile is None or seen in (None, model.bos) or model.bos in (None, *model.stops):
        return None
    message = f"The documents start with {spelled(case, seen or 0)}, but the BOS of {model.name} is id {model.bos}."
    advice = "Tokenize the text with the model's own tokenizer."
    return Conclusion(
        finding("end-mark-mismatch", message, advice, role="bos", stated=model.bos, found=seen, model=model.name)
    )


def diagnose_model_marks(case: Case) -> Iterator[Conclusion]:
    model = case.settings.model
    if (
        model is None
        or case.has("end-mark-mismatch", "tokenizer-mismatch", "ids-wrapped")
        or case.conventions.are_labels
    ):
        return
    if found := (_wrong_end(case, model) if model.stops and not model.doubt else None) or _wrong_start(case, model):
        yield found


def not_checked(case: Case) -> Iterator[str]:
    if (model := case.settings.model) is None:
        return
    if model.doubt or not model.stops:
        yield f"the end marks against {model.name}: {model.doubt or 'it states no eos_token_id'}"
    elif case.conventions.eos is None and not case.tuning.scheme.end_marks:
        yield f"the end marks against {model.name}: the data shows none"
    if model.vocab_size is None:
        yield f"the ids against the vocabulary of {model.name}: it states no vocab_size"
