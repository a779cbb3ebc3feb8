"""MMIDIDX: the pair that Megatron, NeoX, MiniLLM, Yuan and fairseq write."""

import re
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.formats import pairs
from shardlens.formats.format import File, Format
from shardlens.formats.staged import Staged, Writer
from shardlens.phrases import phrase
from shardlens.shards.boundaries import Lengths, Pointers
from shardlens.shards.columns import IGNORED_LABEL, LABELS, Column
from shardlens.shards.layout import Layout
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source, StoredArray

MAGIC = b"MMIDIDX\0\0"
_START = struct.Struct("<9sQBQ")  # magic, version, dtype code, sequences
_SHORT_HEADER = _START.size  # fairseq's
_HEADER = _START.size + 8  # Megatron's, which also counts the document table's entries
_SEQUENCE_BYTES = 12  # a length and a pointer
_COMPARED_POINTERS = 4096  # enough to outvote a damaged block
_I4, _I8 = np.dtype("<i4"), np.dtype("<i8")
_LABEL_SUFFIX = "_label_document"
_KEY_WORDS = 3  # as in chosen_input_ids; each costs a remote shard a request
_LABELS_GLANCE = 4096  # ids, which hold a prompt's start in any labels
_LAYOUT = Layout("mmididx", own_dtypes=("uint32",))


def _labels_name(stem: str) -> str:
    return stem.removesuffix("_document") + _LABEL_SUFFIX


def _is_fairseq(index: Source, count: int) -> bool:
    """The size decides. In a damaged file, so does where the first pointer, always 0, lies."""
    body = _SEQUENCE_BYTES * count
    if index.size in (_SHORT_HEADER, _SHORT_HEADER + body) and count < 2:
        return index.size == _SHORT_HEADER + body
    table = StoredArray(index, _SHORT_HEADER, _I8, 1)
    entries = table.at(0) if len(table) else 0
    if entries > 0 and index.size - _HEADER - body - 8 * entries in (0, count):  # a mode each, or none
        return False
    if index.size == _SHORT_HEADER + body and not index.read(_SHORT_HEADER + 4 * count, 8).any():
        return True
    return not 0 <= entries < 1 << 32  # two lengths stand there


def _layout(fairseq: bool, multimodal: bool, dtype: Dtype, lacks_documents: bool) -> Layout:
    if fairseq:
        refusal = "it has fairseq's index ('buffer is smaller than requested size')"
        return replace(_LAYOUT, dialect="fairseq", rewritten_as="fairseq", refusal=refusal)
    layout = replace(_LAYOUT, dialect="megatron-multimodal" if multimodal else "megatron")
    if dtype.name in ("uint32", "uint64"):
        return replace(layout, refusal=f"it has no dtype code for {dtype.name} ('is not a valid DType')")
    if lacks_documents:
        refusal = "it records no documents, as MiniLLM's and Yuan's shards don't (a bare AssertionError)"
        return replace(layout, refusal=refusal)
    return layout


def _pointer_unit(pointers: StoredArray, lengths: StoredArray) -> int | None:
    """Bytes per id according to the pointers, whatever the dtype code says."""
    steps = np.diff(pointers.read(0, _COMPARED_POINTERS))
    sizes = lengths.read(0, len(steps))
    for unit in (1, 2, 4, 8):
        if np.sum((steps == sizes.astype(np.int64) * unit) & (sizes > 0)) > np.sum(sizes > 0) / 2:
            return unit
    return None


def _read_index(index: Source) -> Shard:
    if index.size < _START.size:
        return pairs.without_index(index, _LAYOUT, pairs.index_cut(index, None))
    _, version, code, count = _START.unpack(index.head(_START.size))
    dtype = pairs.dtype_of_code(code)
    if version != 1 or dtype is None:
        what = f"has version {version} and dtype code {code}, where writers use version 1 and codes 1 to 10"
        return pairs.without_index(index, _LAYOUT, pairs.inconsistent(index, what))
    fairseq = _is_fairseq(index, count)
    if not fairseq and index.size < _HEADER:
        return pairs.without_index(index, _LAYOUT, pairs.index_cut(index, None), dtype)

    lengths = StoredArray(index, _SHORT_HEADER if fairseq else _HEADER, _I4, count)
    pointers = StoredArray(index, lengths.end, _I8, count)
    entries = 0 if fairseq else StoredArray(index, _SHORT_HEADER, np.dtype("<u8"), 1).at(0)
    table = StoredArray(index, pointers.end, _I8, entries)
    unit = _pointer_unit(pointers, lengths)
    if dtype.kind == "f" and unit in (4, 8):  # dialects disagree on which float each code means
        dtype = np.dtype(f"<f{unit}")
    multimodal = not fairseq and count > 0 and index.size == table.end + count
    shard = Shard(
        index.name,
        _layout(fairseq, multimodal, dtype, entries == 1 and count > 0),
        (Column(index, dtype),),
        (index,),
        declared_sequences=count,
        document_starts=table if not fairseq and len(table) == table.declared else None,
        modes=StoredArray(index, table.end, np.dtype("i1"), count) if multimodal else None,
    )
    if index.size < table.end:
        shard = shard.with_defect(pairs.index_cut(index, table.end))
    elif index.size > table.end and not multimodal:
        what = f"has {index.size - table.end:,} bytes more than its header calls for"
        shard = shard.with_defect(pairs.inconsistent(index, what, extra_bytes=index.size - table.end))
    return _with_boundaries(shard, pointers, lengths, unit or dtype.itemsize)


def _with_boundaries(shard: Shard, pointers: StoredArray, lengths: StoredArray, unit: int) -> Shard:
    count = lengths.declared
    if len(pointers) == count:
        end = pointers.at(count - 1) // unit + lengths.at(count - 1) if count else 0
        return replace(shard, index=Pointers(count, pointers, lengths, unit, end), tokens=end)
    known = Lengths.of(lengths, len(lengths))
    return replace(shard, index=known, tokens=known.offset(count) if known.count == count else None)


def _label_pair(file: File, stem: str) -> Shard | None:
    index = file.beside(f"{stem}.idx")
    return pairs.with_data(_read_index(index), storage.sibling(file.path, f"{stem}.idx")) if index else None


def _are_labels_of(labels: Shard, shard: Shard, file: File, name: str) -> bool:
    """Whether NAME_label_document goes with this NAME_KEY_document, and not with another shard."""
    same_rows = labels.declared_sequences == shard.declared_sequences
    if file.beside(f"{name}_document.idx"):
        return False
    if same_rows and labels.tokens == shard.tokens:
        return True
    # A JSON key called "label", such as a class's name, gets the same name, a row for each text, and far fewer ids.
    is_short = (labels.tokens or 0) < (shard.tokens or 0) / 2
    if same_rows and is_short and IGNORED_LABEL not in labels.ids(0, _LABELS_GLANCE):
        return False
    keyed = re.compile(rf"{re.escape(name)}_.+(?<!_label)_document\.idx", re.DOTALL)
    beside = map(storage.file_name, storage.starting_with(storage.sibling(file.path, f"{name}_")))
    return shard.stem == f"{name}_text_document" or sum(bool(keyed.fullmatch(other)) for other in beside) <= 1


def _labels(shard: Shard, file: File) -> Shard | None:
    """NeoX's chat script adds `_label` to the key. Its plain one, run on a second key, puts `label` in its place."""
    if (own := _label_pair(file, _labels_name(shard.stem))) or not shard.stem.endswith("_document"):
        return own
    name = shard.stem.removesuffix("_document")
    for _ in range(_KEY_WORDS):
        name = name.rpartition("_")[0]
        if name and (labels := _label_pair(file, name + _LABEL_SUFFIX)):
            return labels if _are_labels_of(labels, shard, file, name) else None
    return None


def _read(file: File) -> Shard:
    """With NeoX's label shard, where one lies beside it."""
    shard = pairs.with_data(_read_index(file.source), file.path)
    if shard.stem.endswith(_LABEL_SUFFIX):
        return replace(shard, layout=replace(shard.layout, holds_labels=True))
    if (labels := _labels(shard, file)) is None:
        return shard
    column = replace(labels.columns[0], name=LABELS, index=labels.boundaries)
    return replace(shard, columns=(*shard.columns, column), files=(*shard.files, *labels.files))


def _write_sequences(out: BinaryIO, staged: Staged, more_header: bytes = b"") -> None:
    out.write(_START.pack(MAGIC, 1, pairs.code_of_dtype(staged.dtype), staged.count("ends")) + more_header)
    for lengths, _ in staged.sequences():
        if lengths.max() > np.iinfo(_I4).max:
            raise ShardlensError(
                f"A sequence of {lengths.max():,} tokens is more than this index can describe.",
                phrase("Name the end mark with {@eos} so that it can be cut into documents, or use another format."),
            )
        out.write(lengths.astype(_I4).data)
    for lengths, ends in staged.sequences():
        out.write(((ends - lengths) * staged.dtype.itemsize).astype(_I8).data)


def _finish_fairseq(staged: Staged) -> dict[str, Path]:
    with staged.file("idx").open("wb") as out:
        _write_sequences(out, staged)
    return {".bin": staged.file("ids"), ".idx": staged.file("idx")}


def _finish_megatron(staged: Staged) -> dict[str, Path]:
    documents = staged.count("documents") if staged.records_documents else 0
    with staged.file("idx").open("wb") as out:
        _write_sequences(out, staged, struct.pack("<Q", documents + 1))
        out.write(bytes(8))
        for ends in staged.chunks("documents") if documents else ():
            out.write(ends.astype(_I8).data)
        if staged.file("modes").exists():
            out.write(staged.file("modes").read_bytes())
    return {".bin": staged.file("ids"), ".idx": staged.file("idx")}


_MEGATRON = Writer(
    "megatron",
    (".bin", ".idx"),
    _finish_megatron,
    ("uint16", "int32", "int64", "int16", "uint8", "int8"),
    ("sequences", "documents", "modes", LABELS),
    label_shard=_labels_name,
)
_FAIRSEQ = replace(
    _MEGATRON,
    name="fairseq",
    finish=_finish_fairseq,
    dtypes=(*_MEGATRON.dtypes, "uint32"),
    holds=("sequences", LABELS),
)
FORMAT = Format(_read, (".idx", ".bin"), (MAGIC,), partial(pairs.is_cut_magic, MAGIC), writers=(_MEGATRON, _FAIRSEQ))
