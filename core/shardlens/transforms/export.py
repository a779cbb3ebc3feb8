"""`export`: the documents as text, without their boundary tokens."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from shardlens import formats, tokenizers
from shardlens.checks.columns import left_unread
from shardlens.dataset import parts
from shardlens.dataset.decoding import document_texts
from shardlens.dataset.indexed import Indexed
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool
from shardlens.dataset.tuning.examples import Examples
from shardlens.dataset.tuning.scheme import Scheme
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Staged, Writer
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Ragged
from shardlens.tokenizers import TokenizerSpec
from shardlens.transforms import plan
from shardlens.transforms.inputs import Inputs
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Output, Plan, Task

PART_TOKENS = 1 << 20  # some 4 MB of text, held in several forms
_ROW_GROUP_BYTES = 1 << 25
_PLAIN_TEXT = (".txt", ".text")
_OTHER_KINDS = {  # whose readers would choke on JSON lines, or take them for ids
    *formats.EXTENSIONS,
    *formats.SIDECARS.values(),
    *(".gz", ".zst", ".zstd", ".bz2", ".xz", ".zip", ".tar", ".csv", ".tsv", ".arrow", ".npz"),
} - {".parquet"}


def _export_part(part: parts.Part, spec: TokenizerSpec, plain: bool, scheme: Scheme | None = None) -> Batch:
    """With a `scheme`, each example is a document."""
    counts, batch, conventions = Counter[str](), parts.whole_documents(part), part.conventions
    if scheme:
        batch, conventions = Batch.of(Examples(batch, scheme).ids), conventions.unpadded()
    texts = document_texts(batch, tokenizers.load(spec), conventions, counts)
    lines = "".join(f"{text}\n\n" if plain else json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    counts["documents"] += len(texts)
    return replace(Batch.of(Ragged.of_lists([])), text=lines.encode(), counts=counts)


def _tasks(members: Sequence[Member], spec: TokenizerSpec, plain: bool) -> Iterator[Task]:
    work = partial(_export_part, spec=spec, plain=plain)
    for has_examples, group in groupby(members, lambda member: member.has_examples):
        if not has_examples:
            yield from (Task(segment.parts, work) for segment in parts.text_segments(list(group)))
        for member in group if has_examples else ():
            scheme = member.tuning.scheme
            segment = Indexed(member.shard.with_columns(scheme.columns, scheme.fields), member.conventions)
            yield Task(segment.parts, partial(work, scheme=scheme))


def _as_lines(extension: str, staged: Staged) -> dict[str, Path]:
    staged.file("text").touch()
    return {extension: staged.file("text")}


def _as_parquet(extension: str, staged: Staged) -> dict[str, Path]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([("text", pa.string())])
    staged.file("text").touch()
    with pq.ParquetWriter(staged.file("parquet"), schema) as out, staged.file("text").open("rb") as lines:
        while chunk := lines.readlines(_ROW_GROUP_BYTES):
            out.write_table(pa.table([[json.loads(line)["text"] for line in chunk]], schema=schema))
    return {extension: staged.file("parquet")}


def plan_export(inputs: Inputs, output: str, pool: Pool, quick: bool) -> Plan:
    path = plan.local_path(output)
    if plan.is_folder(output) or path.suffix.lower() in _OTHER_KINDS:
        raise ShardlensError(
            f"export writes text, and {output} is not a name for that.",
            "Name a .jsonl, .parquet or .txt file. To write ids in another layout, use convert.",
        )
    destinations = inputs.destinations(output)
    destinations.require_one_split()
    destinations.require_outside_inputs(path.parent)
    first, *others = inputs.dataset.members
    inputs.require_healthy([first], pool, quick)
    tokenizer = first.tokenizer
    members = [first, *(replace(member, spec=replace(inputs.spec, name=tokenizer.name)) for member in others)]
    inputs.require_healthy(members[1:], pool, quick)
    is_parquet, is_plain = path.suffix.lower() == ".parquet", path.suffix.lower() in _PLAIN_TEXT
    writer = Writer("text", (path.suffix,), partial(_as_parquet if is_parquet else _as_lines, path.suffix))
    notes = [*inputs.notes, *([] if inputs.column else left_unread(inputs.dataset.shards))]
    if first.stated is None:
        notes.append(f"Decoded with {tokenizer.name}, identified from the ids.")
    if tokenizer.engine.lossy:
        notes.append(f"{tokenizer.name} is lossy by nature: the text lacks the spacing or case that it dropped.")
    if is_plain:
        notes.append("A blank line follows each document, and may also occur in one. A .jsonl file keeps them apart.")
    written = Output(
        folder=path.parent,
        writer=writer,
        dtype=np.dtype("u1"),
        packer=Packer(path.stem),
        tasks=partial(_tasks, members, tokenizer.spec, is_plain),
        part_size=PART_TOKENS,
        settings=inputs.settings(members) | ({"plain_text": True} if is_plain else {}),
        members=members,
        tokenizer=plan.describe_tokenizer(tokenizer),
    )
    return Plan([written], "tokens", notes, [tokenizer])
