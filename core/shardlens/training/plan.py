"""A launch with its data: how each source is cut, and how much of it the run reads."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from shardlens import formats, storage
from shardlens.errors import NoVerdict, ShardlensError
from shardlens.formats import pairs
from shardlens.phrases import phrase
from shardlens.training.blend import Blend
from shardlens.training.launch import SPLITS, TRAIN, VALID, Draw, Launch, Source
from shardlens.training.results import HeldOut, Share
from shardlens.wording import without_secrets

PAIR = pairs.FORMAT.extensions


def _has_pair(prefix: str) -> bool:
    return any(storage.find(prefix + ending) for ending in PAIR)


def _source(launch: Launch, path: str) -> Source:
    """A prefix that is given with its ending is opened all the same, so that one pass finds every fault."""
    prefix = launch.start.locate(path, PAIR)
    if path.endswith(PAIR) and not _has_pair(prefix):
        prefix = launch.start.locate(os.path.splitext(path)[0], PAIR)
    if not _has_pair(prefix) and (maker := launch.start.maker_of(path)):
        raise ShardlensError(
            f"{without_secrets(path)} is not there yet: {maker.reason}.",
            phrase("Point its variable at the original with {@settings}, or check once it has been made."),
        )
    path = without_secrets(path)
    if storage.find(prefix + ".idx"):
        with suppress(NoVerdict):  # for the check of the shard to report
            return Source(path, prefix, formats.open_shard(prefix + ".idx", read_index=False))
    return Source(path, prefix)


@dataclass(frozen=True, eq=False)
class Plan:
    launch: Launch
    sources: Mapping[str, Source]  # by path, those for training first

    @staticmethod
    def of(launch: Launch) -> "Plan":
        paths = dict.fromkeys(path for prefixes in launch.prefixes for path in prefixes.paths)
        sources = {path: _source(launch, path) for path in paths}
        return Plan(launch.sized(sources), sources)

    @cached_property
    def draws(self) -> list[list[Draw]]:
        """For each split."""
        return [self.launch.draws(self.sources, split) for split in SPLITS]

    @cached_property
    def blend(self) -> Blend:
        return self.launch.blend(self.draws[TRAIN])

    @cached_property
    def available(self) -> int:
        return self.launch.available(self.draws[TRAIN])

    @cached_property
    def stops_at(self) -> int | None:
        """The iteration for which the samples don't suffice, if the trainer then stops."""
        if self.available >= self.launch.schedule.samples or self.launch.restart(self.available) is not None:
            return None
        return None if self.launch.unmodelled else self.launch.schedule.iteration_at(self.available)

    @cached_property
    def samples(self) -> int:
        """That it trains on."""
        schedule = self.launch.schedule
        return schedule.positions(self.stops_at).start if self.stops_at else schedule.samples

    @cached_property
    def _valid_tokens(self) -> dict[str, int]:
        return {draw.source.path: draw.tokens for draw in self.draws[VALID]}

    @cached_property
    def shares(self) -> tuple[Share, ...]:
        counts, length = self.blend.counts(self.samples).tolist(), self.launch.seq_length
        return tuple(
            Share(
                draw.source.path,
                weight,
                draw.tokens,
                self._valid_tokens.get(draw.source.path, 0),
                samples,
                samples * length / draw.tokens if draw.tokens else None,
            )
            for draw, weight, samples in zip(self.draws[TRAIN], self.blend.weights.tolist(), counts, strict=True)
        )

    @property
    def held_out(self) -> tuple[HeldOut, ...]:
        trained = {draw.source.path for draw in self.draws[TRAIN]}
        return tuple(HeldOut(p, tokens) for p, tokens in self._valid_tokens.items() if p not in trained)

    @property
    def passes(self) -> dict[str, float]:
        """The epochs of each source, however often and in whatever spelling the blend names it."""
        found, names = defaultdict[str, float](float), dict[str, str]()
        for draw, share in zip(self.draws[TRAIN], self.shares, strict=True):
            found[names.setdefault(storage.real_place(draw.source.prefix), share.path)] += share.epochs or 0
        return found
