"""`retokenize`: the same text and the same structure, under another tokenizer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shardlens import formats, tokenizers
from shardlens.dataset import opened, parts
from shardlens.dataset.opened import Opened
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.formats.mmididx import is_labels
from shardlens.shards.batch import Batch
from shardlens.shards.shard import Shard, dtype_for, parse_dtype
from shardlens.storage import manifest
from shardlens.tokenizers import Tokenizer
from shardlens.transforms import inputs, plan
from shardlens.transforms.packers import Packer, RowPacker
from shardlens.transforms.plan import Output, Plan, Task
from shardlens.transforms.reencode import Translation, retokenize_part
from shardlens.transforms.special_ids import parse_mappings

PART_TOKENS = 1 << 20  # the fast engine caches words for one call only, so parts should not be small


@dataclass(frozen=True)
class RetokenizeOptions:
    paths: Sequence[str]
    output: str
    target: str
    source: str | None = None
    map_tokens: Sequence[str] = ()
    keep_last_row: bool = False
    engine: str = "auto"
    bos: str | None = None
    eos: str | None = None
    pad: str | None = None
    unk: str | None = None
    target_bos: str | None = None
    target_eos: str | None = None
    target_pad: str | None = None
    source_dtype: str | None = None
    force: bool = False


def _recorded_source(shards: Sequence[Shard]) -> str:
    records = [manifest.if_readable(shard.data.name) for shard in shards]
    names = {record.tokenizer if record else None for record in records}
    if len(names) == 1 and (name := names.pop()):
        hashes = {record.tokenizer_hash for record in records if record} - {None}
        if hashes - {tokenizers.load(name).engine.digest} and not tokenizers.catalogue.lookup(name):
            raise ShardlensError(
                f"The tokenizer {name} has changed since it wrote the source.",
                "Name the right one with --from.",
            )
        return name
    profile = opened.observe(opened.require_readable(shards[0])).profile
    hint = (
        f"The ids look like {profile.label}'s: add --from {profile.label}"
        if profile
        else "Name its tokenizer with --from."
    )
    raise ShardlensError("The source has no manifest that names its tokenizer, and retokenize never guesses.", hint)


def _refuse_companions(shard: Shard) -> None:
    if shard.companions or is_labels(shard.path):
        raise ShardlensError(
            f"{shard.path} goes with labels or a loss mask, one for each token, which no "
            "longer line up once the tokens change.",
            "Tokenize the conversations again with the new tokenizer.",
        )
    if shard.modes:
        raise ShardlensError(
            f"{shard.path} holds images among its ids.", "Build it again from its captions and images."
        )


def _row_length(source: Opened) -> int | None:
    return source.shard.row_length if source.marks.is_packed(source.shard) else None


def _packer(name: str, group: list[Opened], target: Tokenizer, keep_last: bool) -> Packer:
    lengths = {_row_length(source) for source in group if source.shard.boundaries.count > 1}
    if len(lengths) > 1:
        raise ShardlensError(
            "The sources are not all cut alike (rows of one length, or a sequence for each document).",
            "Give -o DIR/ for one output for each source.",
        )
    length = lengths.pop() if lengths else _row_length(group[0])
    marks = max(group, key=lambda source: source.shard.boundaries.count).marks
    if length is None:
        return Packer(name)
    if marks.row_bos and target.roles.bos is None:
        raise ShardlensError(f"Every row starts with BOS, and {target.name} has none.", "Name one with --to-bos.")
    # A short shard can't show the conventions of the stream that it is part of.
    group[:] = [replace(source, marks=marks) for source in group]
    return RowPacker(name, length, target.roles.bos if marks.row_bos else None, marks.row_overlap, keep_last)


def _work(part: parts.Part, how: Translation) -> Batch:
    padded = part.shard.row_length if isinstance(part, parts.SequencePart) and part.marks.pad is not None else None
    return retokenize_part(part, replace(how, padded_length=padded))


def _tasks(group: Sequence[Opened], how: Translation) -> Iterator[Task]:
    for segment in parts.segments([(source.shard.with_columns(), source.marks) for source in group]):
        yield Task(segment, partial(_work, how=how))


def _output(
    folder: Path,
    name: str,
    group: list[Opened],
    source: Tokenizer,
    target: Tokenizer,
    options: RetokenizeOptions,
) -> Output:
    shards = [member.shard for member in group]
    given = parse_mappings(options.map_tokens, source, target)
    how = Translation(source.spec, target.spec, given, dtype_for(target.size), None)
    packer = _packer(name, group, target, options.keep_last_row)
    table = shards[0].document_starts
    recipe = {
        "source_tokenizer": plan.describe_tokenizer(source),
        "map_tokens": sorted(given.items()),
        "read_as": options.source_dtype,
    }
    return Output(
        folder=folder,
        writer=formats.WRITERS["megatron"],
        dtype=how.dtype,
        packer=packer,
        tasks=partial(_tasks, group, how),
        part_size=PART_TOKENS,
        size=sum(shard.readable_tokens for shard in shards),
        inputs=inputs.files_of(shards),
        settings=recipe,
        tokenizer=plan.describe_tokenizer(target),
        records_documents=not (table and table.declared == 1) or any(shard.documents for shard in shards),
    )


def plan_retokenize(options: RetokenizeOptions, pool: Pool, quick: bool = False) -> Plan:
    shards = opened.shards_at(options.paths, parse_dtype(options.source_dtype) if options.source_dtype else None)
    for shard in shards:
        _refuse_companions(shard)
    name = options.source or _recorded_source(shards)
    spec = tokenizers.spec_of(name, "reference", bos=options.bos, eos=options.eos, pad=options.pad, unk=options.unk)
    checked = [inputs.healthy(shard, spec, pool, options.force, quick) for shard in shards]
    source = tokenizers.load(spec)
    roles = {"bos": options.target_bos, "eos": options.target_eos, "pad": options.target_pad}
    target = tokenizers.load(tokenizers.spec_of(options.target, options.engine, **roles))
    notes = [] if options.source else [f"The source is read with {name}, as its manifest says."]
    if source.engine.lossy:
        notes.append(f"{source.name} is lossy by nature: spacing, case or characters that it dropped can't come back.")
    if any(member.marks.separator_leads and member.marks.bos == member.marks.eos for member in checked):
        notes.append(f"Id {source.roles.bos} comes before each document, so it is taken for BOS.")
    outputs = [_output(*where, source, target, options) for where in inputs.by_output(checked, options.output)]
    return Plan(outputs, "tokens", notes, [source, target])
