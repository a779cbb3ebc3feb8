"""Where packed conversations begin. Their end mark closes every turn, and so doesn't divide them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

import numpy as np

from shardlens.dataset.conventions import Conventions, Opening
from shardlens.dataset.members import Member
from shardlens.dataset.tuning import chat as chats
from shardlens.dataset.tuning.chat import Turn
from shardlens.dataset.tuning.templates import SYSTEM, USER
from shardlens.shards.ragged import Array

_SAMPLED_TOKENS, _EXAMPLE_TOKENS = 1 << 15, 1 << 12
_MOST = 0.5  # of the user's turns; the last may be cut


def _header(ids: Array, turns: Sequence[Turn]) -> tuple[int, ...]:
    """What they all start with, less the line end, which may merge with the text."""
    headers = [ids[turn.start : turn.text_start].tolist() for turn in turns]
    shared = tuple(alike[0] for alike in takewhile(lambda it: len(set(it)) == 1, zip(*headers, strict=False)))
    return shared[:-1] if len(shared) > 2 else shared


def dividing_conversations(member: Member) -> Conventions:
    """Its own conventions, unless it holds such conversations. An end mark that the user names has the last word."""
    conventions, profile, ids = member.conventions, member.profile, member.shard.ids(0, _SAMPLED_TOKENS)
    if profile is None or conventions.separator is None or "eos" in dict(member.spec.roles):
        return conventions
    examples = np.array_split(ids, len(ids) // _EXAMPLE_TOKENS + 1)
    chat = chats.find(examples, profile, profile.loaded()) if len(ids) else None
    turns = chat.turns(ids) if chat else []
    asked = [turn for turn in turns if turn.role == USER]
    if sum(conventions.separator in turn.closers for turn in asked) <= _MOST * len(asked):
        return conventions
    last_marks = {turn.closers[-1] for turn in turns[:-1] if turn.closers} & set(profile.end_marks)
    if own_marks := last_marks - {conventions.separator, conventions.pad}:
        return replace(conventions, eos=min(own_marks), separator=min(own_marks), separator_leads=False, paired=False)
    with_bos = [turn for turn in turns if ids[turn.start] == conventions.bos]
    if 0 < len(with_bos) < len(turns):
        return replace(conventions, opening=Opening((int(ids[with_bos[0].start]),), is_sure=True))
    prompts = [turn for turn in turns if turn.role == SYSTEM and turn.text_start < len(ids)]
    header = _header(ids, prompts or [turn for turn in asked if turn.text_start < len(ids)])
    return replace(conventions, opening=Opening(header, is_sure=bool(prompts))) if header else conventions
