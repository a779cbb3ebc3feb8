"""A dataset as the input of a conversion: checked first, and grouped by output."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from shardlens import storage
from shardlens.checks import columns
from shardlens.checks.case import Case, Settings
from shardlens.checks.examination import examine
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.findings import Finding
from shardlens.frozen import frozen
from shardlens.phrases import Action, Mention, phrase
from shardlens.shards.shard import Shard, parse_dtype
from shardlens.storage import manifest
from shardlens.tokenizers import TokenizerSpec, locating
from shardlens.tokenizers.identification import fingerprint
from shardlens.tokenizers.identification.profiles import Profile, installed_profiles
from shardlens.transforms.destinations import Destinations


@frozen
class Inputs:
    paths: Sequence[str]
    spec: TokenizerSpec
    dtype: str | None  # to read the ids as
    force: bool = False  # use them although they are broken
    column: str | None = None  # of ids, in a table that has several

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.paths, self.spec, parse_dtype(self.dtype) if self.dtype else None, self.column)

    def require_healthy(self, members: Sequence[Member], pool: Pool, quick: bool) -> None:
        """A remote shard gets the quick check, since a full one would download it twice."""
        fingerprint.load_all_soon()
        self.dataset.readable()
        for member in () if self.force else members:
            shard, stated = member.shard, member.stated if member.spec.name else None
            settings = Settings(stated, quick=quick or storage.is_url(shard.path))
            cases = [case := examined(shard, pool, settings), *([] if self.column else cases_beside(case, pool))]
            if errors := [found for found in columns.findings_of(cases) if found.severity == "error"]:
                raise self._refusal(shard, errors[0])

    def for_all(self, action: Action, shard: Shard) -> Action:
        """What a check offers for one shard, for all that the path holds, so that none is left behind."""
        if len(self.paths) > 1 or len(self.dataset.members) == 1 or not action.output:
            return action
        if shard.layout.split and action.path != shard.path:  # it is for all the splits already
            return action
        folder = action.output.removesuffix(shard.stem)
        return replace(action, path=self.paths[0], options={**action.options, "output": folder})

    def _refusal(self, shard: Shard, fault: Finding) -> ShardlensError:
        or_force = phrase("\nTo use it as it is, {+force}.")
        if fault.code == "tokenizer-mismatch" and self.spec.name and (real := fault.evidence["tokenizer"]):
            advice = phrase("Give {real}.", real=Mention("tokenizer", real))
            return ShardlensError(f"{shard.path} is misread ({fault.code}): " + fault.message, advice + or_force)
        if fault.action and fault.action.command == "repair":
            stated = {role: token for role, token in self.spec.roles if role == "eos"}
            offer = replace(fault.action, options={**fault.action.options, **stated})
            fault = fault.with_fix(fault.advice, self.for_all(offer, shard))
        return ShardlensError(f"{shard.path} is broken ({fault.code}): " + fault.message, fault.fix + or_force)

    def destinations(self, output: str) -> Destinations:
        return Destinations(self.paths, self.dataset.members, output)

    def settings(self, members: Sequence[Member]) -> dict[str, Any]:
        separators = [member.conventions.separator for member in members]
        return {"separators": separators, "read_as": self.dtype, **self.chosen_column}

    @property
    def chosen_column(self) -> dict[str, str]:
        """For an output's settings."""
        return {"column": self.column} if self.column else {}

    @property
    def notes(self) -> list[str]:
        notes = self.dataset.opener.left_out
        if any(member.weight is not None for member in self.dataset.members):
            notes.append("The weights are not applied: every input is written once, in the order given.")
        return notes


def examined(shard: Shard, pool: Pool, settings: Settings) -> Case:
    pool.require_visible(shard.local_paths)
    return examine(shard, settings, installed_profiles(), pool, pool.planning)


def cases_beside(case: Case, pool: Pool) -> list[Case]:
    """Those of a table's other columns of ids."""
    others = columns.opened_others(case.declared, case.declared.path)
    return [examined(shard, pool, replace(case.settings, column=name)) for name, shard in others.items()]


def recorded_tokenizer(shard: Shard, stated: Profile | None) -> dict[str, str] | None:
    """What the user or the source's own records say. A tokenizer that was only identified is a guess."""
    record = manifest.if_readable(shard.data.name)
    name = locating.portable(stated.name) if stated else None
    if record and record.tokenizer and name in (None, record.tokenizer):
        return dict(record.content["tokenizer"])
    name = name or shard.stated_tokenizer
    return {"name": name} if name else None
