"""`retokenize`: the same text and the same structure, under another tokenizer."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from shardlens import formats, tokenizers
from shardlens.dataset import parts
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Writer
from shardlens.phrases import Mention, phrase
from shardlens.shards.shard import Shard, dtype_for
from shardlens.storage import manifest
from shardlens.tokenizers import Tokenizer, TokenizerSpec, locating
from shardlens.transforms import carrying, plan, writers
from shardlens.transforms.inputs import Inputs
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Output, Plan
from shardlens.transforms.retokenizing.reencode import Translation
from shardlens.transforms.retokenizing.special_ids import parse_mappings
from shardlens.transforms.retokenizing.structures import Structure
from shardlens.transforms.row_packers import RowPacker

PART_TOKENS = 1 << 20  # the fast engine caches words for one call only, so parts should not be small


def _at_its_commit(name: str, commits: set[str | None]) -> str:
    """A repository can change its marks and keep its vocabulary. The catalogue's names have fixed marks."""
    if len(commits) == 1 and (commit := commits.pop()) and not locating.entry_of(name) and not os.path.isabs(name):
        with suppress(ShardlensError):
            return tokenizers.load(f"{name.partition('@')[0]}@{commit}").name
    return name


def _recorded_source(dataset: Dataset) -> str:
    records = [manifest.if_readable(shard.data.name) for shard in dataset.shards]
    names = {record.tokenizer if record else None for record in records}
    if len(names) == 1 and (name := names.pop()):
        name = _at_its_commit(name, {record.content["tokenizer"].get("commit") for record in records if record})
        hashes = {record.tokenizer_hash for record in records if record} - {None}
        if hashes - {tokenizers.load(name).engine.digest} and not locating.entry_of(name):
            raise ShardlensError(
                f"The tokenizer {name} has changed since it wrote the source.",
                phrase("Name the right one with {@source}."),
            )
        return name
    profile = dataset.readable().members[0].profile
    hint = (
        phrase("The ids look like {name}'s: give {source}", name=profile.label, source=Mention("source", profile.label))
        if profile
        else phrase("Name its tokenizer with {@source}.")
    )
    raise ShardlensError("The source has no manifest that names its tokenizer, and retokenize never guesses.", hint)


def _refuse_others(shard: Shard) -> None:
    if shard.layout.holds_labels:
        raise ShardlensError(
            f"{shard.path} holds labels, which are no text.", "Give its token shard: the labels follow."
        )
    if shard.modes:
        raise ShardlensError(
            f"{shard.path} holds images among its ids.", "Build it again from its captions and images."
        )


def writer_of(format: str | None, shards: Sequence[Shard]) -> Writer:
    """A dataset that owns its folder is read by its own library, so it stays in its layout unless one is named."""
    if format:
        return writers.writer_for(format, None)
    own = {shard.layout.rewritten_as for shard in shards}
    writer = formats.WRITERS[own.pop()]
    return writer if writer.folder and not own else formats.WRITERS["megatron"]


def _packer(plain: Packer, group: Sequence[Member], target: Tokenizer, keep_last: bool) -> Packer:
    lengths = {
        shard.row_length if leader.conventions.packed else None
        for leader, shards in parts.joined(group)
        for shard in shards
        if shard.boundaries.count > 1
    }
    if len(lengths) > 1:
        raise ShardlensError(
            "The sources are not all cut alike (rows of one length, or a sequence for each document).",
            phrase("For one output for each source, give a folder, which ends in a slash, with {@output}."),
        )
    length = next(iter(lengths), group[0].shard.row_length if group[0].conventions.packed else None)
    if length is None:
        return plain
    rows = max(group, key=lambda member: member.shard.boundaries.count).conventions
    if rows.row_bos and target.roles.bos is None:
        raise ShardlensError(
            f"Every row starts with BOS, and {target.name} has none.", phrase("Name one with {@target_bos}.")
        )
    return RowPacker(plain.name, length, target.roles.bos if rows.row_bos else None, rows.row_overlap, keep_last)


def _notes(members: Sequence[Member], source: Tokenizer) -> Iterator[str]:
    if source.engine.lossy:
        yield f"{source.name} is lossy by nature: spacing, case or characters that it dropped can't come back."
    every = [member.conventions for member in members]
    if leading := [it.bos for it in every if it.separator_leads and it.bos == it.eos and not it.padding]:
        yield f"Id {leading[0]} comes before each document, so it is taken for BOS."


def plan_retokenize(
    inputs: Inputs,
    output: str,
    target_spec: TokenizerSpec,
    format: str | None,
    map_tokens: Sequence[str],
    keep_last_row: bool,
    pool: Pool,
    quick: bool,
) -> Plan:
    for shard in inputs.dataset.shards:
        _refuse_others(shard)
    notes = inputs.notes
    tokenizers.prepare_for_bulk(target_spec)
    if not inputs.spec.name:
        inputs = replace(inputs, spec=replace(inputs.spec, name=_recorded_source(inputs.dataset)))
        notes.append(f"The source is read with {inputs.spec.name}, as its manifest says.")
    source = tokenizers.load_to_decode(inputs.spec)  # before the check, so that it goes by the same commit
    inputs.require_healthy(inputs.dataset.members, pool, quick)
    target = tokenizers.load(target_spec)
    notes += [
        *tokenizers.notes_on(target),
        *target.speed_notes(sum(it.readable_tokens for it in inputs.dataset.shards)),
    ]
    writer = writer_of(format, inputs.dataset.shards)
    notes += carrying.other_dialect(writer, inputs.dataset.shards)
    dtype = writers.default_dtype([np.dtype("<i4") if "any column" in writer.holds else dtype_for(target.size)], writer)
    how = Translation(source.spec, target.spec, parse_mappings(map_tokens, source, target), dtype)
    settings = {
        plan.SOURCE_TOKENIZER: plan.describe_tokenizer(source),
        "map_tokens": sorted(how.given.items()),
        "read_as": inputs.dtype,
        **inputs.chosen_column,
    }
    outputs, destinations = [], inputs.destinations(output)
    for found in destinations.for_writer(writer):
        group, plain = found.members, writers.packer_for(writer, found.stem)
        structure = Structure.of(group, writer, source, all_columns=inputs.column is None)
        if not inputs.force:
            structure.require_labels_kept()
        packer = plain if structure.keeps_rows else _packer(plain, group, target, keep_last_row)
        notes += [*destinations.notes_on(group), *structure.notes]
        outputs.append(
            Output(
                folder=found.folder,
                writer=writer,
                dtype=how.dtype,
                packer=packer,
                tasks=partial(structure.tasks, how),
                part_size=PART_TOKENS,
                settings=settings,
                tokenizer=plan.describe_tokenizer(target),
                members=group,
                carried=structure.carried,
                records_documents=not group[0].shard.omits_documents or any(member.shard.documents for member in group),
                place=found.place,
            )
        )
    return Plan(
        outputs, "tokens", list(dict.fromkeys([*notes, *_notes(inputs.dataset.members, source)])), [source, target]
    )
