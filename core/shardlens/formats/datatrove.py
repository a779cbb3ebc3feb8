"""datatrove: bare ids in `.ds`, with optional `.index`, `.metadata` and `.loss` beside it."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardlens import storage
from shardlens.findings import finding
from shardlens.formats import flat, pairs
from shardlens.formats.staged import Staged, Writer
from shardlens.shards.boundaries import Ends
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source, StoredArray

_NO_NAME = "Unknown Tokenizer"


def _with_metadata(shard: Shard, metadata: Source, keep_dtype: bool) -> Shard:
    text = metadata.head(4096).decode("utf-8-sig", "replace").strip()
    match = re.match(r"(.*?)(?:\|\d)??(?:\|([24]))?\s*\n\s*(\d{1,18})(?:\s|$)", text)
    if match is None:
        return shard.with_defect(pairs.inconsistent(metadata, "does not hold a tokenizer's name and a token count"))
    name, width, tokens = match[1], match[2], int(match[3])
    if width and not keep_dtype:
        shard = replace(shard, dtype=np.dtype(f"<u{width}"), width_evidence=None)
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


def read(path: str, data: Source, dtype: Dtype | None) -> Shard:
    index, metadata, loss = (
        storage.find_optional(storage.sibling(path, f"{storage.file_name(path)}.{kind}"))
        for kind in ("index", "metadata", "loss")
    )
    files = (data, *filter(None, (index, metadata, loss)))
    shard = Shard(data.name, "datatrove", data, np.dtype("<u2"), None, dialect="datatrove", loss_mask=loss, files=files)
    shard = flat.with_inferred_width(shard, dtype)
    shard = replace(shard, tokens=shard.stored_tokens, declared_sequences=1)
    if index:
        ends = StoredArray(index, 0, np.dtype("<i8"), index.size // 8)
        tokens = ends.at(len(ends) - 1) if len(ends) else 0
        shard = replace(
            shard,
            index=Ends(len(ends), ends),
            tokens=tokens,
            declared_sequences=len(ends),
            sequences_are_documents=True,
        )
        if index.size % 8:
            message = f"{storage.file_name(index.name)} ends in the middle of an entry, after {len(ends):,} documents."
            shard = replace(shard, tokens=None).with_defect(finding("idx-truncated", message, "Copy it again."))
    return _with_metadata(shard, metadata, dtype is not None) if metadata else shard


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
    width, tokens = staged.dtype.itemsize, staged.count("ids")
    name = staged.tokenizer or f"{_NO_NAME}|{width}"
    staged.file("metadata").write_text(f"{name}|{width}\n{tokens}\n{_for_people(tokens)}", encoding="utf-8")
    loss = {".ds.loss": staged.file("mask")} if staged.file("mask").exists() else {}
    return {
        **loss,
        ".ds.metadata": staged.file("metadata"),
        ".ds.index": staged.file("index"),
        ".ds": staged.file("ids"),
    }


WRITER = Writer((".ds.loss", ".ds.metadata", ".ds.index", ".ds"), _finish, ("uint16", "uint32"), "documents")
