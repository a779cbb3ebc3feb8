"""datatrove: bare ids in `.ds`, with optional `.index`, `.metadata` and `.loss` beside it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardlens import storage
from shardlens.findings import finding
from shardlens.formats import pairs
from shardlens.formats.format import File, Format
from shardlens.formats.recognition import width
from shardlens.formats.staged import Staged, Writer, column_kind
from shardlens.shards.boundaries import Ends
from shardlens.shards.columns import LOSS_MASK, Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Shard
from shardlens.storage import Source, StoredArray

_NO_NAME = "Unknown Tokenizer"
_LONGEST_METADATA = 4096  # a path and two numbers
_SIDECARS = (".index", ".metadata", ".loss")
_LAYOUT = Layout("datatrove", "datatrove", rewritten_as="datatrove")


def _with_metadata(shard: Shard, metadata: Source, keep_dtype: bool) -> Shard:
    text = metadata.head(_LONGEST_METADATA).decode("utf-8-sig", "replace").strip()
    match = re.match(r"(.*?)(?:\|\d)??(?:\|([24]))?\s*\n\s*(\d{1,18})(?:\s|$)", text)
    if match is None:
        return shard.with_defect(pairs.inconsistent(metadata, "does not hold a tokenizer's name and a token count"))
    name, id_width, tokens = match[1], match[2] or (2 if match[1] == _NO_NAME else None), int(match[3])
    if id_width and not keep_dtype:
        shard = replace(shard, width_evidence=None).with_ids(dtype=np.dtype(f"<u{id_width}"))
    shard = replace(shard, stated_tokenizer=None if name == _NO_NAME else name)
    if shard.index is None or shard.has_defect("idx-truncated"):
        return replace(shard, tokens=tokens)
    if shard.tokens is not None and shard.tokens < tokens == shard.stored_tokens:
        message = f"The index ends after {shard.tokens:,} of the {tokens:,} tokens in the data and its metadata."
        return replace(shard, tokens=tokens).with_defect(finding("idx-truncated", message, "Copy it again."))
    if tokens != shard.tokens:
        what = f"counts {tokens:,} tokens, but the index has {shard.tokens:,}"
        return shard.with_defect(pairs.inconsistent(metadata, what, metadata_tokens=tokens, index_tokens=shard.tokens))
    return shard


def _read(file: File) -> Shard:
    data = file.source
    index, metadata, loss = (file.beside(storage.file_name(file.path) + suffix) for suffix in _SIDECARS)
    columns = [Column(data, np.dtype("<u2"))]
    if loss:
        columns.append(Column(loss, np.dtype("u1"), name=LOSS_MASK))
    files = (data, *filter(None, (index, metadata, loss)))
    shard = width.inferred(Shard(data.name, _LAYOUT, tuple(columns), files), file.dtype)
    shard = replace(shard, tokens=shard.stored_tokens, declared_sequences=1)
    if index:
        ends = StoredArray(index, 0, np.dtype("<i8"), index.size // 8)
        tokens = ends.at(len(ends) - 1) if len(ends) else 0
        layout = replace(_LAYOUT, sequences_are_documents=True)
        shard = replace(shard, layout=layout, index=Ends(len(ends), ends), tokens=tokens, declared_sequences=len(ends))
        if index.size % 8:
            message = f"{storage.file_name(index.name)} ends in the middle of an entry, after {len(ends):,} documents."
            shard = replace(shard, tokens=None).with_defect(finding("idx-truncated", message, "Copy it again."))
    elif unavailable := pairs.unavailable_index(file.path, storage.sibling(file.path, f"{shard.data_name}.index")):
        shard = shard.with_defect(unavailable)
    return _with_metadata(shard, metadata, file.dtype is not None) if metadata else shard


def _for_people(tokens: int) -> str:
    """Three digits and a metric prefix, as datatrove writes it: 11.4 kT."""
    step = (len(str(tokens)) - 1) // 3
    value = tokens / 1000**step
    if round(value) >= 1000:
        step, value = step + 1, value / 1000
    return f"{value:#.3g}".removesuffix(".") + f" {['', *'kMGTP'][step]}T"


def _finish(staged: Staged) -> dict[str, Path]:
    with staged.file("index").open("wb") as out:
        for _, ends in staged.sequences():
            out.write(ends.astype("<u8").data)
    id_width, tokens = staged.dtype.itemsize, staged.count("ids")
    # Readers take a line with no bar for two bytes, and nanotron then gets the tokenizer from its own configuration.
    first_line = f"{staged.tokenizer or _NO_NAME}|{id_width}" if staged.tokenizer or id_width != 2 else _NO_NAME
    staged.file("metadata").write_text(f"{first_line}\n{tokens}\n{_for_people(tokens)}", encoding="utf-8")
    kinds = {".ds.loss": column_kind(LOSS_MASK), ".ds.metadata": "metadata", ".ds.index": "index", ".ds": "ids"}
    return {extension: staged.file(kind) for extension, kind in kinds.items() if staged.file(kind).exists()}


_WRITER = Writer(
    "datatrove",
    (".ds.loss", ".ds.metadata", ".ds.index", ".ds"),
    _finish,
    ("uint16", "uint32"),
    ("documents", "tokenizer", LOSS_MASK),
    column_files=((LOSS_MASK, ".ds.loss"),),
)
FORMAT = Format(_read, (".ds",), claims=lambda file: file.has_extension(".ds"), sidecars=_SIDECARS, writers=(_WRITER,))
