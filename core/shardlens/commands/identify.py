"""`identify`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from shardlens import arguments, tokenizers, wording
from shardlens.arguments import PathLike, Paths, as_dtype, as_list, as_name
from shardlens.checks.case import Settings
from shardlens.checks.misreadings import probed, written_with
from shardlens.commands.registry import command, one_command, public
from shardlens.commands.sources import OneShard, first_shard, open_single
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.decoding import marked_text
from shardlens.dataset.members import Member
from shardlens.errors import ShardlensError
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.shards import sample
from shardlens.shards.ragged import Array
from shardlens.shards.shard import LARGEST_VOCABULARY, sentinel_of
from shardlens.tokenizers import TokenizerSpec
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.identification import pasted, ranking
from shardlens.tokenizers.identification.profiles import Profile, installed_profiles, profile_of
from shardlens.tokenizers.identification.ranking import Ranking

LONGEST_PASTE = 1_000_000  # characters; a few thousand are enough to tell
FEWEST_PAIRS = 60  # of neighbouring ids; with fewer, a low score says nothing
_COMMON = ("opt", "llama2")
_MOST_STRAYS = 2  # so few ids beyond the vocabulary are damage, not added tokens

Candidates = Annotated[
    Paths,
    arguments.TOKENIZER,
    Option("Also try this tokenizer.", "--candidate -t --tokenizer"),
    Option(label="Your own candidates", url="candidate", placeholder="A folder, a file or a Hub id"),
]
Samples = Annotated[int, Option("So many of the best candidates get a decoding too.", flags=None)]
DECODED_WITH = replace(arguments.TOKENIZER, help="The tokenizer that printed the text.", flags="--decoded-with")


@dataclass(frozen=True)
class Candidate:
    tokenizer: str
    score: float  # roughly the log-odds that it wrote the ids
    fits: bool
    text: str | None = None


@dataclass(frozen=True)
class Identification:
    tokenizer: str | None  # None where no candidate fits
    text: str | None  # decoded with it, if it loads
    candidates: tuple[Candidate, ...]
    description: str
    same_ids: tuple[str, ...] = ()
    extra_ids: int = 0
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # the notes on faults that had to be seen through

    @property
    def headline(self) -> str:
        return f"{self.tokenizer}: {self.description}" if self.tokenizer else self.description


def _candidates(names: Paths) -> list[Profile]:
    return [*(profile_of(TokenizerSpec(name)) for name in as_list(names)), *installed_profiles()]


def _decoded(profile: Profile, ids: Array) -> str | None:
    tokenizer = profile.loaded()
    return marked_text(ids, tokenizer).replace("⟦-1⟧", "\ufffd") if tokenizer else None


def _result(ranked: Ranking, seen: Array, shown: Array, given: list[Profile], samples: int) -> Identification:
    best, notes = ranked.best, []
    by_family = {profile.family: profile for profile in reversed(given) if profile.family}  # already loaded
    candidates = [Candidate(score.profile.label, round(score.value, 1), score.fits) for score in ranked.scores()]
    for place, score in zip(range(samples), ranked.scores(), strict=False):
        text = _decoded(by_family.get(score.profile.label, score.profile), shown)
        candidates[place] = replace(candidates[place], text=text)
    if best is None:
        is_short = ranked.scores()[0].pairs < FEWEST_PAIRS
        why = "There are too few ids to tell." if is_short else "No known tokenizer fits these ids."
        return Identification(
            None, None, tuple(candidates), why, notes=(phrase("If it is your own, give it with {@candidates}."),)
        )
    name, profile = best.profile.label, by_family.get(best.profile.label, best.profile)
    description = CATALOGUE[name].title if name in CATALOGUE else name
    beyond = seen[(seen >= profile.size) & (seen < LARGEST_VOCABULARY) & (seen != sentinel_of(np.dtype("<u2")))]
    extra = int(beyond.max()) + 1 - profile.size if len(beyond) > _MOST_STRAYS else 0
    if extra:
        description += f" and {wording.count(extra, 'more id')}"
        notes.append("That many at least: the count is from the largest id sampled.")
    if best.wrapped:
        notes.append("The ids above 65,535 have wrapped round, because they are stored in 16 bits.")
    if ranked.same_ids:
        notes.append(f"{', '.join(ranked.same_ids)} gives the same ids for this text; the smaller vocabulary is named.")
    if ranked.ruled_out:
        notes.append(f"{', '.join(ranked.ruled_out)} extends {name}, but would have written other ids.")
    try:
        text = _decoded(Profile.of_tokenizer(profile.tokenizer or tokenizers.load(profile.name)), shown)
    except ShardlensError as error:
        text, notes = None, [*notes, "There is no sample of the text: " + error.text]
    return Identification(name, text, tuple(candidates), description, ranked.same_ids, extra, tuple(notes))


@command("identify", "data/train.bin")
def identify(
    path: OneShard,
    candidates: Candidates = (),
    *,
    column: arguments.Column = None,
    dtype: arguments.Dtype = None,
    samples: Samples = 0,
) -> Identification:
    """Name the tokenizer that wrote some ids."""
    shard, given = open_single(path, dtype, column).shards[0], _candidates(candidates)
    case, faults = probed(shard, Settings(dtype_given=dtype is not None, allows_half=True), given)
    windows = case.sample.usable()
    ranked = case.ranking or ranking.identify(windows, given, False)
    if ranked.best and case.identified not in (None, ranked.best.profile.label) and case.has("ids-wrapped"):
        wrapped = replace(ranked.best, profile=profile_of(TokenizerSpec(case.identified or "")), wrapped=True)
        ranked = Ranking(wrapped, ranked.scores, (), ())
    shown = windows.ids[: sample.WINDOW] if len(windows.starts) else np.zeros(0, np.int64)
    found = _result(ranked, windows.ids, shown, given, samples)
    warnings = tuple(fault.message + " " + shard.see_why for fault in faults if fault.code != "ids-wrapped")
    return replace(found, notes=(*warnings, *found.notes), warnings=warnings)


@one_command()
def likely_tokenizer(paths: Sequence[str], stated: str = "", dtype: str | None = None) -> str | None:
    """For a form's default: that of the first shard, as the user or its manifest says, unless the ids refute it."""
    if (shard := first_shard(Dataset(paths, _dtype=as_dtype(dtype), _whole_index=False))) is None:
        return None
    for name in dict.fromkeys([stated, ""]):
        with suppress(ShardlensError):
            profile = written_with(Member(shard, TokenizerSpec(name)), dtype)
            return profile.name if profile else None
    return None


def usual_readers(paths: Sequence[str], stated: str, dtype: str | None) -> list[str]:
    """Two tokenizers to decode with, of which the shard's own and the stated one come first."""
    usual = list(filter(None, [likely_tokenizer(paths, stated, dtype), stated]))
    return list(_COMMON) if set(usual) <= set(_COMMON) else list(dict.fromkeys([*usual, *_COMMON]))[:2]


@public
def identify_text(
    text: Annotated[str, Option("What a decoding with the wrong tokenizer printed.")],
    decoded_with: Annotated[PathLike, DECODED_WITH],
    candidates: Candidates = (),
    *,
    samples: Samples = 0,
) -> Identification:
    """From garbage, and the tokenizer that printed it: name the real tokenizer and recover the text."""
    if not text.strip() or len(text) > LONGEST_PASTE:
        raise ShardlensError(
            f"The text is empty, or over the limit of {LONGEST_PASTE:,} characters.",
            "Paste a few hundred tokens' worth.",
        )
    printer, given = tokenizers.load(as_name(decoded_with)), _candidates(candidates)
    text = text.encode(errors="replace").decode()
    ranked = pasted.rank(text, printer, given)
    ids = pasted.recovered(text, printer, ranked.best.profile) if ranked.best else pasted.encoded_again(text, printer)
    return _result(ranked, ids[:0], ids, given, samples)
