"""Open any layout as a `Shard`. The content decides the format."""

from importlib import import_module

from shardlens import storage, wording
from shardlens.errors import ShardlensError, Unfetched
from shardlens.formats import audit, folder_writers, pairs
from shardlens.formats.folders import Claim, Folder
from shardlens.formats.format import LONGEST_MAGIC, File, Format
from shardlens.formats.recognition import side_arrays
from shardlens.formats.tables import damage
from shardlens.formats.tables.table import ListValues
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source
from shardlens.storage.derived import Joined
from shardlens.storage.memory import remembering

_MODULES = (  # in the order in which they may claim a file
    "mmididx",
    "tntidx",
    "offset_tables",
    "pairs",
    "llmc",
    "litpkds",
    "arrow",
    "mds",
    "litdata",
    "pbin",
    "webdataset",
    "npz",
    "jsonl",
    "recognition.other_files",
    "datatrove",
    "npy",
    "parquet",
    "flat",
)
FORMATS: tuple[Format, ...] = tuple(import_module(f"{__name__}.{name}").FORMAT for name in _MODULES)
WRITERS = {writer.name: writer for format in FORMATS for writer in format.writers} | folder_writers.WRITERS
EXTENSIONS = tuple(dict.fromkeys(extension for format in FORMATS for extension in format.extensions))
SIDECARS = {format.extensions[0] + suffix: suffix for format in FORMATS for suffix in format.sidecars}
ENDINGS = (*EXTENSIONS, *(end + packing for it in FORMATS for end in it.endings for packing in ("", *it.packings)))
SHARED_ENDINGS = tuple(ending for format in FORMATS for ending in format.shared_endings)
PACKINGS = {end + packing: packing for it in FORMATS for end in it.endings for packing in it.packings}
RECORDS = tuple(dict.fromkeys(record for format in FORMATS for record in format.records))


def by_magic(source: Source) -> Format | None:
    head = source.head(LONGEST_MAGIC)
    return next((format for format in FORMATS if head.startswith(format.magics)), None)


def is_recognised(path: str, source: Source) -> bool:
    """Whether its content shows a file to be a shard, whatever its name."""
    with_endings = (format for format in FORMATS if format.endings or format.shared_endings)
    return by_magic(source) is not None or any(format.claims(File(path, source)) for format in with_endings)


def claim_of(folder: Folder) -> Claim | None:
    """If the folder is a dataset as a whole."""
    asked = (format for format in FORMATS if folder.wanted in (None, *format.records))
    return next(filter(None, (format.claims_folder(folder) for format in asked)), None)


def holds_ids(file: Source, shard: Shard) -> bool:
    """Whether the shard's format reads the ids from this file, and not an index, labels or metadata."""
    if shard.layout.decoded:
        return storage.file_name(file.name) not in RECORDS
    pieces = shard.data.pieces if isinstance(shard.data, Joined) else ()
    return file.name == shard.data.name or any(file == piece.source for piece in pieces)


def _of_folder(folder: Folder, dtype: Dtype | None, column: str | None) -> Shard | None:
    if (claim := claim_of(folder)) is None:
        return None
    if claim.read is None:
        example = storage.sibling(wording.without_secrets(folder.place(claim.splits[0])), "")
        raise ShardlensError(f"{folder.path} holds several splits.", f"Name one, such as {wording.quoted(example)}")
    return claim.read(dtype, column)


def _opened(path: str, dtype: Dtype | None, column: str | None) -> Shard:
    name = storage.file_name(path)
    if kind := side_arrays.recognise(name):
        raise kind.refusal(wording.without_secrets(path))
    if name in RECORDS and (shard := _of_folder(Folder(path, name), dtype, column)):
        return shard
    if source := pairs.index_beside(path) or storage.find(path):
        file = File(path, source, dtype, column, name.lower().endswith(ENDINGS))
        return (by_magic(source) or next(format for format in FORMATS if format.claims(file))).read(file)
    if not name.lower().endswith(EXTENSIONS) and (shard := _of_folder(Folder.at(path), dtype, column)):
        return shard
    defect = damage.missing(name, storage.dangling(path) or "the files that belong to it are here without it")
    return Shard.unreadable(wording.without_secrets(path), defect)


def _with_index_read(shard: Shard) -> Shard:
    try:
        return audit.audited(shard)
    except Unfetched:
        raise
    except ShardlensError:  # the first rows are not as the records say, so those can't be gone by
        if (found := verified(shard)) is shard:
            raise
        return found


def open_shard(path: str, dtype: Dtype | None = None, column: str | None = None, read_index: bool = True) -> Shard:
    """Open the file that `discovery` found, or a folder that is one dataset, as far as it can be opened.

    `dtype` overrides the declared or inferred one. Without `read_index`, only headers are read.
    Raises `NoVerdict` for a file that is not known to be a shard, nor known to be a broken one.
    """
    shard = _opened(path, dtype, column)
    if column not in (None, shard.columns[0].name) and not shard.defects:
        raise ShardlensError(f"{shard.path} has no column of ids called '{column}'.", "Name no column.")
    if read_index:
        shard = _with_index_read(shard)
    return shard if dtype is None or shard.layout.decoded else shard.with_ids(dtype=dtype)


def verified(shard: Shard) -> Shard:
    """A large table is opened on the word of its records. This reads its files, and leaves out what is damaged."""
    if not isinstance(ids := shard.data, ListValues) or ids.unverified is None:
        return shard
    return audit.audited(ids.unverified.shard(ids.column, thorough=True))


@remembering(32)
def _audited(path: str, dtype: Dtype | None, column: str | None, unread: Shard) -> Shard:
    return open_shard(path, dtype, column)


def open_cached(path: str, dtype: Dtype | None = None, column: str | None = None) -> Shard:
    """Reads the index only once for as long as the files keep their sizes and times."""
    return _audited(path, dtype, column, open_shard(path, dtype, column, read_index=False))
