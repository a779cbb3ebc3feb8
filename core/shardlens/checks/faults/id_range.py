"""Ids beyond the vocabulary that no earlier finding explains."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.checks.scanning.facts import Cluster, Rules
from shardlens.checks.scanning.scan import suspects_in
from shardlens.dataset.passes import Span
from shardlens.findings import finding
from shardlens.phrases import Action, phrase
from shardlens.shards.columns import IGNORED_LABEL, LOWEST_PLACEHOLDER
from shardlens.shards.ragged import occurrences
from shardlens.shards.sample import distinct_per_row
from shardlens.shards.shard import LARGEST_VOCABULARY
from shardlens.tokenizers.catalogue import CATALOGUE

_FEW_ADDED, _MANY_ADDED, _FEWEST_USES = 16, 1024, 3  # added ids come right after the vocabulary; damage seldom does
_FEWEST_FAR_USES, _FEWEST_FAR_IDS, _MOST_DISTINCT = 32, 8, 0.8  # further off, only ids that recur are taken as added
_BLOCK_OF_CODES = 64  # ids in a row
_MOST_PLACEHOLDERS, _FEWEST_PLACEHOLDERS = 4, 3  # distinct ones, and uses of each
_FEWEST_IMAGES, _IMAGE_SHARE, _RUNS_PLACED = 8, 0.1, 32  # runs of -1; for each sequence; looked up in the index
_WIDESPREAD = 0.5  # a share of the data; damage seldom reaches so far
_PARTS_COMPARED = 8  # the first that have suspects, whose examples show whether ids recur


def stated_limit(case: Case) -> int | None:
    """The vocabulary size that the user, or the shard's own record, vouches for."""
    if case.has("tokenizer-mismatch"):
        return None
    return case.settings.vocab_size or (case.stated.size if case.stated else None)


def _stand_for_images(case: Case) -> bool:
    """Whether -1 comes by habit in long runs inside sequences, each as long as another. One odd run is damage."""
    shard, runs = case.shard, np.array(merged(Span(*run[:2]) for run in case.facts.runs if run[2] == -1), np.int64)
    if shard.index is None or len(runs) < max(_FEWEST_IMAGES, _IMAGE_SHARE * shard.index.count):
        return False
    suspects = sum(cluster.suspects for cluster in case.facts.clusters if cluster.smallest == cluster.largest == -1)
    lengths, first = np.diff(runs).ravel(), runs[:_RUNS_PLACED]
    if runs.max() > shard.readable_tokens or suspects > lengths.sum() or 1 in np.unique(lengths, return_counts=True)[1]:
        return False
    starts, stops = np.array([shard.index.span(shard.index.ended_by(start)) for start in first[:, 0].tolist()]).T
    return bool(np.all((starts < first[:, 0]) & (first[:, 1] < stops)))


def _placeholders(case: Case) -> list[int]:
    """Negative ids that a model replaces. Damage makes -1, or many different ones."""
    highest = -1 if _stand_for_images(case) else -2
    negative = np.concatenate([np.zeros(0, np.int64), *(ids[ids <= highest] for ids in case.facts.suspect_ids)])
    tokens, counts = np.unique(negative, return_counts=True)
    are_few = len(tokens) <= _MOST_PLACEHOLDERS and tokens.min(initial=0) >= LOWEST_PLACEHOLDER
    return list(tokens[(counts >= _FEWEST_PLACEHOLDERS) & (tokens != IGNORED_LABEL)].tolist()) if are_few else []


def diagnose_placeholders(case: Case) -> Iterator[Conclusion]:
    if tokens := _placeholders(case):
        message = (
            f"A negative id ({', '.join(map(str, tokens))}) recurs, as a placeholder for an image or a sound does."
        )
        advice = "The model must replace it before the embedding, as LLaVA does. A text model will crash on it."
        yield Conclusion(finding("placeholder-ids", message, advice, ids=tokens))


def allowed_ids(case: Case) -> tuple[int, ...]:
    conventions = case.conventions
    allowed = [conventions.sentinel, IGNORED_LABEL if conventions.are_labels else None, *_placeholders(case)]
    if stated_limit(case) is None:  # the marks may be added tokens
        allowed += [token for token in (conventions.eos, conventions.pad) if token and token > 0]
    return tuple(token for token in allowed if token is not None)


def _beyond(case: Case, limit: int) -> list[Cluster]:
    """The scan's suspects that are past the limit and unclaimed. Only doubtful clusters are read again."""
    rules, beyond = Rules(limit, allowed_ids(case)), []
    clusters = [cluster for cluster in case.facts.clusters if cluster.smallest < 0 or cluster.largest >= limit]
    unclaimed = set(case.unclaimed([Span(cluster.start, cluster.stop) for cluster in clusters]))
    for cluster in clusters:
        start, stop = cluster.start, cluster.stop
        if (start, stop) in unclaimed and not 0 <= cluster.smallest < limit and cluster.smallest not in rules.allowed:
            beyond.append(cluster)
        elif not any(claim.start <= start and stop <= claim.stop for claim in case.claimed_spans):
            ids = case.shard.ids(start, stop)
            places = np.flatnonzero(suspects_in(ids, rules)) + start
            if len(places := places[~case.claimed(places)]):
                first, last, values = int(places[0]), int(places[-1]), ids[places - start]
                beyond.append(Cluster(first, last + 1, len(places), int(values.min()), int(values.max())))
    return beyond


def _has_blocks_of_codes(case: Case, size: int) -> bool:
    """Of images or sound, too many to recur soon. Garbled bytes would have ids of the vocabulary among them."""
    blocks = case.sample.windows.reshape(-1, _BLOCK_OF_CODES)
    added = blocks[np.all((blocks >= size) & (blocks < LARGEST_VOCABULARY), axis=1)]
    return bool(np.sum(distinct_per_row(added) > _BLOCK_OF_CODES // 2) >= _FEWEST_FAR_USES)


def _extends_vocabulary(case: Case, size: int, clusters: list[Cluster]) -> bool:
    """Added pieces are used like any others: again and again. Damage doesn't repeat itself."""
    clusters = [cluster for cluster in clusters if cluster.smallest >= 0 and cluster.largest < LARGEST_VOCABULARY]
    if not clusters:
        return False
    uses, past = sum(cluster.suspects for cluster in clusters), max(cluster.largest for cluster in clusters) - size
    if past < _FEW_ADDED or (past < _MANY_ADDED and uses >= _FEWEST_USES):
        return True
    if _has_blocks_of_codes(case, size):
        return True
    seen = np.concatenate(case.facts.suspect_ids[:_PARTS_COMPARED])
    return uses >= _FEWEST_FAR_USES and _FEWEST_FAR_IDS <= len(np.unique(seen)) < _MOST_DISTINCT * len(seen)


def _describe_vocabulary(case: Case, limit: int, largest: int) -> tuple[str, dict[str, Any]]:
    profile = case.profile
    if case.settings.vocab_size or profile is None:
        if (model := case.settings.model) and model.vocab_size == limit:
            return f"the vocabulary of {model.name} ({limit:,} ids)", {"vocab_size": limit}
        return f"a vocabulary of {limit:,}" if limit < LARGEST_VOCABULARY else "any vocabulary", {"vocab_size": limit}
    if profile.family is None:
        return f"the {limit:,} ids of {profile.name}", {"vocab_size": limit}
    entry, text = CATALOGUE[profile.family], f"the {profile.size:,} ids of {profile.name}"
    if profile.size > entry.base_size:
        text += f" ({entry.base_size:,} trained and {profile.size - entry.base_size:,} added)"
    if entry.padded_size > profile.size:
        text += f"; its models pad the embedding to {entry.padded_size:,}"
    if profile.size <= largest < entry.padded_size:
        text += ", so these hit untrained rows"
    return text, {"vocab_size": limit, "base_size": entry.base_size, "padded_size": entry.padded_size}


def effective_limit(case: Case) -> int:
    """The first id that is a fault in this shard."""
    if case.has("tokenizer-extended"):
        return LARGEST_VOCABULARY
    if case.profile is None:
        return stated_limit(case) or LARGEST_VOCABULARY
    has_own_marks = occurrences(case.sample.ids, case.profile.roles.eos) > 0  # which an extension would not write
    return stated_limit(case) or (case.profile.size if has_own_marks else case.profile.largest_size)


def diagnose_added_ids(case: Case) -> Iterator[Conclusion]:
    profile = case.profile
    if profile is None or stated_limit(case) is not None or case.has("ids-wrapped"):
        return
    clusters = _beyond(case, profile.size)
    if _extends_vocabulary(case, profile.size, clusters):
        more = max(cluster.largest for cluster in clusters if cluster.largest < LARGEST_VOCABULARY) + 1 - profile.size
        title = CATALOGUE[profile.family].title if profile.family else profile.name
        message = f"The vocabulary is {title} and at least {wording.count(more, 'more id')}."
        advice = phrase(
            "Give its real size with {@vocab_size}, or the tokenizer with {@tokenizer}, to have those ids checked."
        )
        yield Conclusion(finding("tokenizer-extended", message, advice, base=profile.label, extra_ids=more))


def _advice(case: Case, clusters: list[Cluster]) -> tuple[str, Action]:
    """A vocabulary that was stated too small comes before a repair, which would drop sound sequences."""
    limit, profile, largest = stated_limit(case), case.profile, max(cluster.largest for cluster in clusters)
    if limit and min(cluster.smallest for cluster in clusters) >= 0:
        is_the_models = case.settings.model is not None and case.settings.model.vocab_size == limit
        if is_the_models and ((profile and largest < profile.size) or _extends_vocabulary(case, limit, clusters)):
            advice = "They look like tokens that were added to the tokenizer. Resize the model's embeddings; then:"
            return advice, case.check_again(vocab_size=str(max(largest + 1, profile.size if profile else 0)))
        if largest == limit == case.conventions.pad:
            advice = "It pads the rows, so it was added to the tokenizer. If the model's embeddings were resized too:"
            return advice, case.check_again(vocab_size=str(largest + 1))
        if profile and largest < profile.size:
            advice = f"They are ordinary ids of {profile.label}, so the size that was stated is too small:"
            return advice, case.check_again(vocab_size=str(profile.size))
        is_everywhere = sum(cluster.stop - cluster.start for cluster in clusters) > _WIDESPREAD * case.facts.tokens
        if largest < LARGEST_VOCABULARY and (_extends_vocabulary(case, limit, clusters) or is_everywhere):
            advice = (
                "They look like tokens of a larger vocabulary. If they are not, `repair` drops their sequences; if so:"
            )
            return advice, case.check_again(vocab_size=str(largest + 1))
    return (
        phrase("If tokens were added, check with that tokenizer or {@vocab_size}. If not, drop the sequences touched:"),
        case.repair(),
    )


def diagnose_id_range(case: Case) -> Iterator[Conclusion]:
    if case.has("ids-wrapped") or not (clusters := _beyond(case, effective_limit(case))):
        return
    count = sum(cluster.suspects for cluster in clusters)
    smallest, largest = min(cluster.smallest for cluster in clusters), max(cluster.largest for cluster in clusters)
    vocabulary, sizes = _describe_vocabulary(case, effective_limit(case), largest)
    spans = merged(Span(cluster.start, cluster.stop) for cluster in clusters)
    values = f"{largest}" if smallest == largest else f"{smallest} to {largest}"
    if case.shard.table and -1 in (smallest, largest):
        values += ", where -1 also stands for a null"
    message = (
        f"{wording.count(count, 'id')} ({values}; {wording.percent(count, case.facts.tokens)} of those read) "
        f"{'is' if count == 1 else 'are'} outside {vocabulary}. The first is in {case.shard.range(*spans[0])}."
    )
    advice, action = _advice(case, clusters)
    found = finding("id-out-of-range", message, advice, action, count=count, min_id=smallest, max_id=largest, **sizes)
    yield Conclusion(found, spans, claims=spans)
