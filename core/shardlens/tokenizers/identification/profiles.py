"""What a check needs to know of a tokenizer. For a catalogue name, none of it takes a download."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from shardlens import tokenizers
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.storage import visits
from shardlens.tokenizers import Roles, Tokenizer, TokenizerSpec, catalogue, locating
from shardlens.tokenizers.catalogue import CATALOGUE, Entry
from shardlens.tokenizers.identification import fingerprint


@frozen
class Profile:
    name: str  # as the user spelled it
    family: str | None  # the catalogue tokenizer with the same vocabulary
    size: int
    roles: Roles
    tokenizer: Tokenizer | None = None

    @staticmethod
    def of_entry(entry: Entry) -> "Profile":
        return Profile(entry.name, entry.name, entry.size, entry.roles)

    @staticmethod
    def of_tokenizer(tokenizer: Tokenizer) -> "Profile":
        return Profile(tokenizer.name, family_of(tokenizer), tokenizer.size, tokenizer.roles, tokenizer)

    @property
    def label(self) -> str:
        return self.family or self.name

    @property
    def largest_size(self) -> int:
        """Of the vocabularies that a sample of these ids may be from: some extensions seldom show their own ids."""
        alike = (entry for entry in CATALOGUE.values() if entry.seldom_differs and entry.extends == self.family)
        return max([self.size, *(entry.size for entry in alike)])

    @property
    def end_marks(self) -> tuple[int, ...]:
        marks = [self.roles.eos]
        if self.family:
            marks += CATALOGUE[self.family].end_marks
        return tuple(mark for mark in dict.fromkeys(marks) if mark is not None)

    def is_base_models_end(self, token: int | None) -> bool:
        base = catalogue.BASE_MODELS.get(self.family or "")
        return base is not None and token == base.roles.eos

    def bos_with(self, end_mark: int | None) -> int | None:
        """A base model's end mark comes with its BOS, even under the name of the tuned model."""
        return (catalogue.BASE_MODELS[self.label] if self.is_base_models_end(end_mark) else self).roles.bos

    def is_text(self, token: int) -> bool:
        if self.tokenizer:
            return 0 <= token < self.size and token not in self.tokenizer.specials
        return self.family is not None and bool(fingerprint.load(self.family).knows(np.array(token)))

    def is_whitespace(self, token: int) -> bool:
        if not self.is_text(token):
            return False
        if self.tokenizer:
            return not self.tokenizer.engine.piece(token).strip()
        bigrams = fingerprint.load(self.label)
        return {bigrams.first_kind[token], bigrams.last_kind[token]} <= {fingerprint.SPACE, fingerprint.NEWLINE}

    @cached_property
    def why_unloaded(self) -> str | None:
        """After one try to fetch it, so that a check of many shards waits for a silent Hub only once."""
        try:
            if self.tokenizer is None:
                locating.fetch_if_prompt(self.name)
                tokenizers.load(self.name, download=False)
        except ShardlensError as error:
            return error.text
        return None

    def loaded(self, download: bool = False) -> Tokenizer | None:
        """The tokenizer itself, if it is on this machine or may be fetched."""
        if download and self.why_unloaded:
            return None
        try:
            return self.tokenizer or visits.remembered(tokenizers.load, self.name, False)
        except ShardlensError:
            return None


def family_of(tokenizer: Tokenizer) -> str | None:
    for entry in CATALOGUE.values():
        near = entry.base_size <= tokenizer.size <= entry.size + catalogue.MOST_ADDED
        if near and tokenizer.vocabulary_digest(entry.base_size) == fingerprint.vocabulary_digest(entry.name):
            return entry.name
    return None


def profile_of(spec: TokenizerSpec, download: bool = True) -> Profile:
    entry = locating.entry_of(spec.name) or catalogue.BY_HUB_ID.get(spec.name.strip().lower())
    if entry and all(value.isascii() and value.isdigit() for _, value in spec.roles):
        roles = replace(entry.roles, **{role: int(value) for role, value in spec.roles})
        return Profile(entry.name if catalogue.lookup(spec.name) else spec.name, entry.name, entry.size, roles)
    pad = dict(spec.roles).get("pad", "")
    if pad.isascii() and pad.isdigit():  # it may be an added token, which the tokenizer's files don't have
        profile = profile_of(replace(spec, roles=tuple(role for role in spec.roles if role[0] != "pad")), download)
        if int(pad) >= profile.size:
            return replace(profile, roles=replace(profile.roles, pad=int(pad)))
    tokenizer = tokenizers.load(spec, download, latest=False)
    tokenizer.engine.require_whole()  # a trainer will load all of it
    return Profile.of_tokenizer(tokenizer)


def installed_profiles() -> list[Profile]:
    """The user's own tokenizers in SHARDLENS_TOKENIZERS. A folder that holds none is passed over."""
    found = []
    for name in locating.installed():
        if not catalogue.lookup(name):
            with suppress(ShardlensError):
                found.append(Profile.of_tokenizer(tokenizers.load(name)))
    return found
