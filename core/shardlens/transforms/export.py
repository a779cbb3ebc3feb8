"""`export`: the documents as text, without their boundary tokens."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from shardlens import tokenizers
from shardlens.dataset import opened, parts
from shardlens.dataset.decoding import document_texts
from shardlens.dataset.opened import Opened
from shardlens.dataset.passes import Pool
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Staged, Writer
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Ragged
from shardlens.shards.shard import parse_dtype
from shardlens.tokenizers import TokenizerSpec
from shardlens.transforms import inputs, plan
from shardlens.transforms.packers import Packer
from shardlens.transforms.plan import Output, Plan, Task

PART_TOKENS = 1 << 20


@dataclass(frozen=True)
class ExportOptions:
    paths: Sequence[str]
    output: str
    tokenizer: str | None = None
    eos: str | None = None
    source_dtype: str | None = None
    force: bool = False


def _export_part(part: parts.Part, spec: TokenizerSpec) -> Batch:
    counts: Counter[str] = Counter()
    texts = document_texts(parts.whole_documents(part), tokenizers.load(spec), part.marks, counts)
    lines = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)
    counts["documents"] += len(texts)
    return replace(Batch.of(Ragged.of_lists([])), text=lines.encode(), counts=counts)


def _tasks(group: Sequence[Opened], spec: TokenizerSpec) -> Iterator[Task]:
    for segment in parts.segments([(source.shard.with_columns(), source.marks) for source in group]):
        yield Task(segment, partial(_export_part, spec=spec))


def _as_lines(extension: str, staged: Staged) -> dict[str, Path]:
    staged.file("text").touch()
    return {extension: staged.file("text")}


def _as_parquet(extension: str, staged: Staged) -> dict[str, Path]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([("text", pa.string())])
    with (
        pq.ParquetWriter(staged.file("parquet"), schema) as out,
        _as_lines("", staged)[""].open("rb") as lines,
    ):
        while chunk := lines.readlines(1 << 25):
            out.write_table(pa.table([[json.loads(line)["text"] for line in chunk]], schema=schema))
    return {extension: staged.file("parquet")}


def plan_export(options: ExportOptions, pool: Pool, quick: bool = False) -> Plan:
    path = plan.local_path(options.output)
    if plan.is_folder(options.output) or path.suffix.lower() in (".gz", ".zst", ".csv"):
        raise ShardlensError(f"export can't write {options.output}.", "Name a .jsonl or .parquet file.")
    spec = tokenizers.spec_of(options.tokenizer or "", eos=options.eos)
    shards = opened.shards_at(options.paths, parse_dtype(options.source_dtype) if options.source_dtype else None)
    first = inputs.healthy(shards[0], spec, pool, options.force, quick)
    tokenizer = first.tokenizer()
    group = [
        first,
        *(inputs.healthy(s, replace(spec, name=tokenizer.name), pool, options.force, quick) for s in shards[1:]),
    ]
    is_parquet = path.suffix.lower() == ".parquet"
    writer = Writer("text", (path.suffix,), partial(_as_parquet if is_parquet else _as_lines, path.suffix))
    notes = [f"Decoded with {tokenizer.name}, identified from the ids."] if first.identified else []
    if tokenizer.engine.lossy:
        notes.append(f"{tokenizer.name} is lossy by nature: the text lacks the spacing or case that it dropped.")
    output = Output(
        folder=path.parent,
        writer=writer,
        dtype=np.dtype("u1"),
        packer=Packer(path.stem),
        tasks=partial(_tasks, group, tokenizer.spec),
        part_size=PART_TOKENS,
        size=sum(shard.readable_tokens for shard in shards),
        inputs=inputs.files_of(shards),
        settings={"separators": [source.marks.separator for source in group], "read_as": options.source_dtype},
        tokenizer=plan.describe_tokenizer(tokenizer),
    )
    return Plan([output], "tokens", notes, [tokenizer])
