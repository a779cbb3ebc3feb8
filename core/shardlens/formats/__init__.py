"""Open any layout as a `Shard`. The content decides the format."""

import re
from collections.abc import Callable
from dataclasses import replace

from shardlens import storage, wording
from shardlens.findings import Finding
from shardlens.formats import audit, datatrove, flat, llmc, mmididx, npy, other_files, pairs, parquet, tntidx
from shardlens.formats.staged import Writer
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source

_INDEX_READERS: dict[bytes, Callable[[Source], Shard]] = {
    mmididx.MAGIC: mmididx.read_index,
    tntidx.MAGIC: tntidx.read_index,
}
_FILE_READERS: dict[bytes, Callable[[Source], Shard]] = {
    **dict.fromkeys(llmc.MAGICS, llmc.read),
    npy.MAGIC: npy.read,
    parquet.MAGIC: parquet.read,
}
WRITERS: dict[str, Writer] = {
    "megatron": mmididx.WRITER,
    "flat": flat.WRITER,
    "llmc": llmc.WRITER,
    "datatrove": datatrove.WRITER,
    "parquet": parquet.WRITER,
}
_NAME_IMPLIES_INDEX = re.compile(r".*_(document|sentence|document_context)|(train|valid|test)_\d{1,4}")
_LABELS = re.compile(r"(.*)_label_document")


def has_magic(source: Source) -> bool:
    return source.head(16).startswith((*_INDEX_READERS, *_FILE_READERS))


def _stem(path: str) -> str:
    name = storage.file_name(path)
    piece = pairs.PIECE.fullmatch(name)
    return piece[1] if piece else name.rpartition(".")[0] or name


def _read_index(index: Source) -> Shard:
    head = index.head(16)
    for magic, read in _INDEX_READERS.items():
        if head.startswith(magic) or magic.startswith(head):
            return read(index)
    defect = other_files.recognise(index) or other_files.not_a_shard(
        index, "a file that starts with neither MMIDIDX nor TNTIDX", "Download or copy it again."
    )
    if defect.evidence.get("kind", "").startswith("a fairseq Huffman"):
        return Shard.unreadable(index.name, "unknown", defect)
    return pairs.without_index(index, "unknown", defect)


def _open_pair(index: Source, index_path: str, given: str) -> Shard:
    shard = _read_index(index)
    if not shard.files:
        return shard
    shard = pairs.with_data(shard, index_path, given)
    if shard.dtype.kind == "f":
        shard = replace(shard, dtype=mmididx.as_floats_that_fit(shard))
    # Ids can spell any signature by chance, so only a .bin of the wrong size is a suspect.
    suspect = shard.data.size != (shard.tokens or 0) * shard.width and shard.width > 1
    if suspect and (defect := other_files.recognise(shard.data)):
        earlier = [found for found in shard.defects if found.code != defect.code]
        return replace(shard, data=Shard.unreadable(shard.data.name, "", defect).data, defects=(*earlier, defect))
    return shard


def _missing_index(path: str, shard: Shard) -> Finding | None:
    """A lone `.bin` is a flat shard, unless its name or its neighbours say that it had an index."""
    name, stem = storage.file_name(path), _stem(path)
    if not name.lower().endswith(".bin") or shard.index:
        return None
    if _NAME_IMPLIES_INDEX.fullmatch(stem) or pairs.PIECE.fullmatch(name):
        why = "its name is that of an indexed shard"
    elif _has_pairs_beside(path, stem):
        why = "the shards beside it have one"
    else:
        return None
    return pairs.missing(f"{stem}.idx", f"{name} has no index, and {why}")


def _has_pairs_beside(path: str, stem: str) -> bool:
    if record := flat.recorded(path):
        return f"{stem}.idx" in record.sizes
    names = {storage.file_name(found) for found in storage.starting_with(storage.sibling(path, ""))}
    return any(name.endswith(".idx") and f"{name[:-4]}.bin" in names for name in names)


def _open_single(path: str, data: Source, dtype: Dtype | None) -> Shard:
    head = data.head(16)
    for magic, read in _FILE_READERS.items():
        if head.startswith(magic):
            return read(data)
    if (dtype is None or dtype.itemsize > 1) and (defect := other_files.recognise(data)):
        return Shard.unreadable(data.name, "unknown", defect)
    if storage.file_name(path).lower().endswith(".ds"):
        return datatrove.read(path, data, dtype)
    shard = flat.read(path, data, dtype)
    if defect := _missing_index(path, shard):
        return replace(shard, tokens=None, declared_sequences=None).with_defect(defect)
    return shard


def _open(path: str, dtype: Dtype | None) -> Shard:
    source, name = storage.find(path), storage.file_name(path)
    if source and (name.lower().endswith(".idx") or source.head(16).startswith(tuple(_INDEX_READERS))):
        return _open_pair(source, path, path)
    if name.lower().endswith(".bin"):
        index_path = storage.sibling(path, _stem(path) + (".IDX" if name.endswith(".BIN") else ".idx"))
        if index := storage.find_optional(index_path):
            return _open_pair(index, index_path, path)
    if source is None:
        defect = pairs.missing(name, "the files that belong to it are here without it")
        return Shard.unreadable(wording.without_secrets(path), "unknown", defect)
    return _open_single(path, source, dtype)


def is_labels(path: str) -> bool:
    return _LABELS.fullmatch(_stem(path)) is not None


def labels_name(stem: str) -> str:
    return stem.removesuffix("_document") + "_label_document"


def _labels_path(shard: Shard, path: str) -> str | None:
    labels = storage.sibling(path, labels_name(shard.stem) + ".idx")
    return labels if shard.format == "mmididx" and not is_labels(path) and storage.find_optional(labels) else None


def open_shard(path: str, dtype: Dtype | None = None, read_index: bool = True) -> Shard:
    """Open the file that `discovery` found, as far as it can be opened.

    `dtype` overrides the declared or inferred one. Without `read_index`, only headers are read.
    """
    shard = _open(path, dtype)
    if read_index:
        shard = audit.audited(shard)
    if labels := _labels_path(shard, path):
        shard = replace(shard, labels=open_shard(labels, read_index=read_index))
    return shard if dtype is None or shard.format == "parquet" else replace(shard, dtype=dtype)
