"""Megatron-LM's pretrain_gpt.py, as of commit d98e8a6: the rules by which it draws its samples."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.shards.shard import Shard
from shardlens.training import flags
from shardlens.training.blend import Blend, normalized
from shardlens.training.launch import (
    TRAIN,
    Cache,
    Consequence,
    Draw,
    Launch,
    is_arm,
    seed_of,
    version_in,
)
from shardlens.training.settings import if_known
from shardlens.training.shell.words import Word
from shardlens.training.start import Start
from shardlens.training.trainers.megatron import lengths, objections, sources, tokenizer
from shardlens.training.trainers.megatron.caches import Caches
from shardlens.training.vocabulary import Vocabulary

_LISTS = ("data_path", *sources.PER_SPLIT[:-1], lengths.RAMP, "tokenizer_special_tokens", "tiktoken_special_tokens")
_LAST_EPOCH_APART = 0.8  # the share of it that is used, below which it is shuffled by itself
_GPT_PROGRAMS = re.compile(r"pretrain_(gpt|mamba|hybrid)\.py")


@dataclass(frozen=True, kw_only=True)
class Megatron(Launch):
    name, title = "megatron", "Megatron-LM"
    stale_effect = "leave out new text, read the wrong stretches, or end in an IndexError in mid-run"
    without_validation = "still plans to validate, and recent versions then crash at the first evaluation"

    surplus: float
    fused: bool
    cache_folder: str

    @staticmethod
    def is_started_by(words: Sequence[Word]) -> bool:
        named = flags.names_in(words)
        has_length = "seq_length" in named and not named.isdisjoint(("train_iters", "train_samples"))
        return has_length or (
            flags.program_of(words).startswith("pretrain_") and 0 < flags.program_at(words) < len(words) - 1
        )

    @classmethod
    def read(cls, start: Start) -> Launch:
        given, program = flags.settings_of(start, _LISTS), flags.program_of(start.words)
        objections.require_shards(given)
        version = version_in(given, objections.VERSION)
        unmodelled = tuple(objections.unmodelled(given, program, version))
        prefixes, shares = sources.read(start, given)
        seq_length = given.number("seq_length")
        ramps = given.has(lengths.RAMP) and (version or (1,)) <= objections.LAST_WITH_RAMP
        schedule, samples, evaluated = lengths.read(start, given, seq_length, ramps)
        try:
            vocabulary = tokenizer.read(start, given)
        except ShardlensError as error:  # the order does not depend on it
            vocabulary = Vocabulary(doubt=error)
        is_known = not program or _GPT_PROGRAMS.fullmatch(program) or unmodelled
        launch = cls(
            start=start,
            given=given,
            seq_length=seq_length,
            seed=seed_of(given),
            schedule=schedule,
            prefixes=prefixes,
            shares=shares,
            sizes=(samples, *lengths.evaluations(given, schedule.iterations, evaluated)),
            vocabulary=vocabulary,
            unmodelled=unmodelled,
            notes=() if is_known else (f"{program} is taken to build its datasets as pretrain_gpt.py does.",),
            surplus=(given.reals("mid_level_dataset_surplus") or [0.005])[0],
            unknown_caches=next((it.doubt.reason for it in given.values.get("data_cache_path", ()) if it.doubt), ""),
            cache_folder=if_known(lambda: given.text("data_cache_path")) or "",
            fused=is_arm(given),
        )
        return replace(launch, findings=tuple(objections.refusals(start, given, launch)))

    def bounds(self, shares: Sequence[float], sequences: int) -> list[int]:
        return [round(end * sequences) for end in accumulate(shares, initial=0.0)]

    def _is_blended(self, split: int) -> bool:
        paths, weights = self.prefixes[split]
        return len(paths) > 1 or bool(weights and self.shares)

    def _planned(self, split: int) -> list[int] | None:
        """The samples of each source, where weights say."""
        weights, size = self.prefixes[split].weights, self.sizes[split]
        return (
            [math.ceil(size * share) for share in normalized(np.array(weights))]
            if weights and size is not None
            else None
        )

    def asked(self, split: int) -> Sequence[int | None]:
        if not self._is_blended(split):
            return [self.sizes[split]]
        if (planned := self._planned(split)) is None:
            return [None] * len(self.prefixes[split].paths)
        return [math.ceil(samples * (1 + self.surplus)) for samples in planned]

    def has_last_epoch_apart(self, draw: Draw) -> bool:
        from_last = (draw.asked or 0) - draw.samples_in(draw.epochs - 1)
        return draw.epochs > 1 and from_last < int(_LAST_EPOCH_APART * draw.samples_in(1))

    def blend(self, draws: Sequence[Draw]) -> Blend:
        if weights := self.prefixes[TRAIN].weights:
            return Blend(normalized(normalized(np.array(weights))), self.fused)
        return Blend(normalized(np.array([float(draw.samples or len(draws) == 1) for draw in draws])), self.fused)

    def available(self, draws: Sequence[Draw]) -> int:
        if not self._is_blended(TRAIN):
            return draws[0].samples
        return sum(self._planned(TRAIN) or ()) or min(self.sizes[TRAIN] or 0, sum(draw.samples for draw in draws))

    @cached_property
    def _caches(self) -> Caches:
        return Caches(self, self.cache_folder and self.start.locate(self.cache_folder))

    def cache(self, draw: Draw) -> Cache | None:
        return self._caches.of_draw(draw)

    def blend_cache(self, draws: Sequence[Draw]) -> Cache | None:
        return self._caches.of_blend(draws)

    def refusal(self, shard: Shard) -> str | None:
        return shard.layout.refusal

    def with_too_little(self, draw: Draw) -> Consequence | None:
        is_by_size = self._is_blended(draw.split) and not self.prefixes[draw.split].weights
        if draw.tokens == 0 and not is_by_size:
            return Consequence("error", "hangs while it counts epochs, with no message")
        return Consequence("error", "aborts at an assertion") if draw.tokens <= 1 or is_by_size else None
