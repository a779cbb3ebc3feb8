"""Probe: what the user states about the marks and the padding is tested against the data."""

from dataclasses import replace

import numpy as np

from shardlens import wording
from shardlens.checks.case import Case
from shardlens.checks.evidence.frames import Frame
from shardlens.dataset import conventions
from shardlens.dataset.conventions import Conventions
from shardlens.findings import Finding, finding
from shardlens.phrases import Mention, joined, phrase
from shardlens.shards.ragged import Array, Ragged, commonest, occurrences
from shardlens.tokenizers import TokenizerSpec, catalogue
from shardlens.tokenizers.identification.profiles import Profile, profile_of

_SOME_SHARE = 0.1  # of the documents; cut ones lack a mark, but with fewer the claim is not about these
_FEWEST_IDS = 1 << 15  # a shorter sample of a stream may lie within one document
_USUAL_SHARE, _FEWEST_MARKS = 0.5, 2  # with fewer marks in a sample, the one document there may be cut


def _document_edges(case: Case, found: Conventions) -> tuple[Array, Array] | None:
    """The first ids of some documents, and the last two of those that are not cut, since chat ends on a newline."""
    edges, longest = case.edges, case.shard.longest
    if found.packed or not len(edges.last):
        return None
    if found.padding is None:
        is_whole = edges.closes_document & ((edges.lengths != longest) | (edges.last == found.eos))
        return edges.first[edges.opens_document], np.stack([edges.before_last, edges.last])[:, is_whole]
    rows = Ragged.of_arrays(conventions.first_sequences(case.shard))
    closers = () if found.eos is None else (found.eos,)
    starts, stops = Frame(found.bos, closers, found.padding).contents(rows.values, rows.offsets)
    ends = stops[stops - starts < longest]
    return rows.values.take(starts, mode="clip"), rows.values.take([ends - 2, ends - 1], mode="clip")


def _has_another_role(case: Case, role: str, token: int, found: Conventions) -> bool:
    """In data whose documents end with a different mark, or open with none."""
    if role == "bos":
        return found.packed and token == found.eos and not (found.paired or found.separator_leads)
    return token != found.eos and token in (found.bos, found.pad) and occurrences(case.sample.ids, found.eos) > 0


def _is_lacking(case: Case, role: str, token: int, found: Conventions) -> bool:
    ids = case.sample.ids
    if _has_another_role(case, role, token, found):
        return True
    if edges := _document_edges(case, found):
        has_it = edges[0] == token if role == "bos" else np.any(edges[1] == token, axis=0)
        # Turns and packed documents have their marks inside, and padding may be the mark itself.
        is_inside = occurrences(ids, token) >= _FEWEST_MARKS and not _is_text(case, token)
        if role == "bos" and token in (found.eos, found.pad):
            is_inside = found.padding is not None and found.padding.left and found.pad == token
        is_hidden = is_inside and seen_mark(case, role, found) in (None, token)
        return bool(len(has_it) and has_it.mean() < _SOME_SHARE and not is_hidden)
    ends = occurrences(ids, found.separator)
    if _is_text(case, token) and ends:  # it may divide documents all the same, but their real mark is another
        return role == "eos" or occurrences(ids[1:][ids[:-1] == found.separator], token) < _SOME_SHARE * ends
    return occurrences(ids, token) == 0 and (ends >= _FEWEST_MARKS or len(ids) >= _FEWEST_IDS)


def _is_text(case: Case, token: int) -> bool:
    return case.profile is not None and _unstated(case.profile).is_text(token)


def _unstated(profile: Profile) -> Profile:
    """With the roles that the tokenizer has by itself."""
    return profile_of(replace(profile.tokenizer.spec, roles=()) if profile.tokenizer else TokenizerSpec(profile.name))


def seen_mark(case: Case, role: str, found: Conventions) -> int | None:
    """The mark that the documents do have in that role."""
    token = found.bos if role == "bos" else found.eos
    if edges := _document_edges(case, found):
        usual, share = commonest(edges[0] if role == "bos" else edges[1][1])
        return usual if usual == token and share >= _USUAL_SHARE else None
    return token if occurrences(case.sample.ids, token) and (role == "eos" or token != found.eos) else None


def _mismatch(case: Case, role: str, token: int, seen: int | None) -> Finding:
    verb, what = ("start", "BOS") if role == "bos" else ("end", "end mark")
    instead = f"they {verb} with id {seen}" if seen is not None else f"they have no {what}"
    message = joined([Mention(role), f" says that the documents {verb} with id {token}, but {instead}."])
    advice = f"If your trainer expects id {token}, tokenize the text again. If the option is mistaken:"
    action = case.check_again(**{role: None if seen is None else str(seen)})
    return finding("end-mark-mismatch", message, advice, action, role=role, stated=token, found=seen)


def _wrong_pad(case: Case, token: int, seen: int) -> Finding:
    message = phrase("{@pad}") + f" says that the rows are padded with id {token}, but they are padded with id {seen}."
    advice = f"A trainer that masks only id {token} would learn the padding. If the option is mistaken:"
    return finding("pad-mismatch", message, advice, case.check_again(pad=str(seen)), stated=token, found=seen)


def _untested(case: Case, role: str, spelling: str) -> Finding:
    message = phrase(
        "No tokenizer is known that could say which id '{spelling}' is, so {role} was not tested.",
        spelling=wording.one_line(spelling),
        role=Mention(role),
    )
    advice = phrase("Name the tokenizer with {@tokenizer}, or give {role} as an id.", role=Mention(role))
    return finding("tokenizer-unavailable", message, advice)


def with_base_model_noted(case: Case) -> Case:
    """The data is sound, but a trainer that is given the same name would look for another end mark."""
    stated, found = case.stated, case.conventions
    if not stated or stated is not case.profile or found.eos == stated.roles.eos:
        return case
    if not stated.is_base_models_end(found.eos) or seen_mark(case, "eos", found) is None:
        return case
    message = f"The documents end with id {found.eos}. {catalogue.about_base_model(stated.label)}"
    return case.with_finding(finding("base-model-marks", message, "Give your trainer the base model's tokenizer."))


def tested(case: Case) -> Case:
    """Where a claim fails, the check goes on with what the data shows."""
    if not case.settings.roles or case.conventions.are_labels:
        return case
    profile = case.profile and _unstated(case.profile)
    found, upheld = conventions.observe(case.shard, profile, case.sample, case.edges), []
    for role, value in case.settings.roles:
        token = getattr(case.profile.roles, role) if case.profile else int(value) if value.isdecimal() else None
        if token is None:
            case = case.with_finding(_untested(case, role, value))
        elif role == "pad" and found.pad not in (None, token):
            case = case.with_finding(_wrong_pad(case, token, found.pad))
        elif role != "pad" and _is_lacking(case, role, token, found):
            case = case.with_finding(_mismatch(case, role, token, seen_mark(case, role, found)))
        else:
            upheld.append((role, token))
    if len(upheld) == len(case.settings.roles):
        return case
    profile = profile and replace(profile, roles=replace(profile.roles, **dict(upheld)))
    roles = tuple((role, str(token)) for role, token in upheld)
    return replace(
        case, profile=profile, conventions=conventions.observe(case.shard, profile, case.sample, case.edges, roles)
    )
