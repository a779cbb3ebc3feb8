"""GPT-NeoX, as of commit ea7aefd: the rules by which it draws its samples."""

import math
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from pathlib import Path

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.findings import Severity
from shardlens.shards.shard import Shard
from shardlens.training.blend import Blend, normalized
from shardlens.training.launch import (
    SPLIT_KEYS,
    TRAIN,
    Cache,
    Consequence,
    Draw,
    Launch,
    Prefixes,
    Rival,
    Source,
    is_arm,
    seed_of,
    version_in,
)
from shardlens.training.schedule import Schedule
from shardlens.training.settings import (
    offer,
)
from shardlens.training.shell.words import Word
from shardlens.training.start import Start
from shardlens.training.trainers.neox.files import (
    ACCUMULATION,
    ENDINGS,
    batch_of,
    data_of,
    doubts_on_reader,
    settings_of,
    unmodelled_in,
    vocabulary_of,
)

_SURPLUS = 1.005
_EXACT_SUM_SINCE = (3, 12)  # of Python
_CACHE_NAMES = {"packedpi_ac_": "", "": "versions before August 2024"}


def _in_turn(weights: Sequence[float]) -> float:
    """Python's `sum` before 3.12."""
    return reduce(operator.add, weights)


@dataclass(frozen=True, kw_only=True)
class NeoX(Launch):
    name, title = "neox", "GPT-NeoX"
    stale_effect = "leave out new text or read the wrong stretches, without an error"

    python: tuple[int, ...] | None  # the version that runs it, where the user has said
    fused: bool
    chops: bool

    @staticmethod
    def is_started_by(words: Sequence[Word]) -> bool:
        names = [word.text.lower() for word in words]
        return any(name.endswith("deepy.py") for name in names) or all(name.endswith(ENDINGS) for name in names)

    @classmethod
    def read(cls, start: Start) -> Launch:
        given, twice = settings_of(start)
        unmodelled = tuple(unmodelled_in(given))
        if unmodelled and not given.has("data_path") and not given.has("train_data_paths"):
            raise ShardlensError(f"{unmodelled[0].option} is not modelled.", "Check its shards by their paths.")
        (prefixes, shares, misnamed), (batch, mismatched) = data_of(given), batch_of(start, given)
        if not given.has("train_iters") and not given.has("train_epochs"):
            raise given.lacks("train_iters", "train_epochs")
        iterations, each = given.number("train_iters", 1), given.number("eval_iters", 100, 0) * batch
        return cls(
            start=start,
            given=given,
            seq_length=given.number("seq_length"),
            seed=seed_of(given),
            schedule=Schedule.constant(batch, iterations),
            prefixes=prefixes,
            shares=shares,
            sizes=(iterations * batch, (iterations // given.number("eval_interval", 1000) + 1) * each, each),
            vocabulary=vocabulary_of(start, given),
            findings=(*twice, *misnamed, *mismatched, *doubts_on_reader(given)),
            unmodelled=unmodelled,
            python=version_in(given, "python"),
            chops=not given.has("allow_chopped") or given.is_on("allow_chopped"),
            fused=is_arm(given),
        )

    def sized(self, sources: Mapping[str, Source]) -> Launch:
        launch, (paths, _), given = self, self.prefixes[TRAIN], self.given
        if any(found.option == "weight_by_num_documents" for found in self.unmodelled) and len(paths) > 1:
            shares = normalized(np.array([float(sources[path].sequences) for path in paths]))
            weights = shares ** (given.reals("weighted_sampler_alpha") or [1])[0] * (1 - shares)
            if weights.any():
                launch = replace(launch, prefixes=(Prefixes(paths, tuple(weights.tolist())), *self.prefixes[1:]))
        if given.has("train_epochs"):
            batch = self.schedule.last_batch
            samples = sum(replace(draw, asked=None).samples for draw in self.draws(sources, TRAIN))
            iterations = max(1, samples * given.number("train_epochs") // batch)
            launch = replace(
                launch, schedule=Schedule.constant(batch, iterations), sizes=(iterations * batch, None, None)
            )
        return launch

    def bounds(self, shares: Sequence[float], sequences: int) -> list[int]:
        ends = list(accumulate(round(share * sequences) for share in shares))
        return [0, *(max(0, end - (ends[-1] - sequences)) for end in ends)]

    def _weights(self, split: int, is_sum_exact: bool | None = None) -> list[float]:
        weights = self.prefixes[split].weights or (1.0,)
        is_sum_exact = (self.python or ()) >= _EXACT_SUM_SINCE if is_sum_exact is None else is_sum_exact
        total = math.fsum(weights) if is_sum_exact else _in_turn(weights)
        return [weight / total for weight in weights]

    def asked(self, split: int) -> Sequence[int | None]:
        size = self.sizes[split]
        if self.shares or size is None:
            return [size] * len(self.prefixes[split].paths)
        return [math.ceil(size * weight * _SURPLUS) for weight in self._weights(split)]

    def blend(self, draws: Sequence[Draw]) -> Blend:
        return Blend(normalized(np.array(self._weights(TRAIN))), self.fused)

    def rival(self, draws: Sequence[Draw]) -> Rival | None:
        other = Blend(normalized(np.array(self._weights(TRAIN, is_sum_exact=True))), self.fused)
        if self.python or np.array_equal(other.weights, self.blend(draws).weights):
            return None
        why = "the version of Python that runs GPT-NeoX, since 3.12 adds up train_data_weights more exactly"
        return Rival(other, why, offer("python", "3.10"))

    def available(self, draws: Sequence[Draw]) -> int:
        return sum(max(0, draw.samples - 1) for draw in draws)

    def restart(self, available: int) -> int:
        """It drops the last group of micro batches that is not whole."""
        group = self.schedule.last_batch // self.given.number(ACCUMULATION, 1)
        return available - available % max(group, 1)

    def cache(self, draw: Draw) -> Cache | None:
        name = SPLIT_KEYS[draw.split] + ("" if self.shares else f"_{draw.number}")
        key = f"{draw.source.prefix}_{name}_indexmap_{draw.asked}ns_{self.seq_length}sl_{self.seed}s_"
        for packing, reader in _CACHE_NAMES.items():
            stem = key + (packing if self.chops else packing.removesuffix("ac_"))
            files = tuple(Path(f"{stem}{part}_idx.npy") for part in ("doc", "sample", "shuffle"))
            if all(map(os.path.isfile, files)):
                return Cache(files, stem, reader)
        return None

    def refusal(self, shard: Shard) -> str | None:
        implementation = self.given.text("data_impl", "mmap")
        if (shard.layout.name == "tntidx") != (implementation in ("cached", "lazy")) and implementation != "infer":
            return f"it has the {shard.layout.name.upper()} index, which data_impl: {implementation} does not read"
        if shard.layout.dialect == "fairseq":
            return "it has fairseq's index"
        return f"it has no dtype code for {shard.dtype.name}" if shard.dtype.name in ("uint32", "uint64") else None

    def with_too_little(self, draw: Draw) -> Consequence | None:
        if not draw.sequences.size and self.shares:
            severities: tuple[Severity, ...] = ("error", "warning" if self.sizes[draw.split] else "note", "note")
            return Consequence(severities[draw.split], "drops that split without a word")
        if draw.tokens <= 1:
            return Consequence("error", "aborts at an assertion" if draw.tokens else "hangs while it counts epochs")
        return None
