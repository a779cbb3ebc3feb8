"""Open any layout as a `Shard`. The content decides the format."""

from importlib import import_module

from shardlens import storage, wording
from shardlens.errors import ShardlensError
from shardlens.formats import audit, folder_writers, pairs, side_arrays
from shardlens.formats.format import LONGEST_MAGIC, File, Format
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
    "other_files",
    "datatrove",
    "npy",
    "parquet",
    "flat",
)
FORMATS: tuple[Format, ...] = tuple(import_module(f"{__name__}.{name}").FORMAT for name in _MODULES)
WRITERS = {writer.name: writer for format in FORMATS for writer in format.writers} | folder_writers.WRITERS
EXTENSIONS = tuple(dict.fromkeys(extension for format in FORMATS for extension in format.extensions))
SIDECARS = {format.extensions[0] + suffix: suffix for format in FORMATS for suffix in format.sidecars}


def by_magic(source: Source) -> Format | None:
    head = source.head(LONGEST_MAGIC)
    return next((format for format in FORMATS if head.startswith(format.magics)), None)


def holds_ids(file: Source, shard: Shard) -> bool:
    """Whether the shard's format reads the ids from this file, and not an index, labels or metadata."""
    pieces = shard.data.pieces if isinstance(shard.data, Joined) else ()
    return file.name == shard.data.name or any(file == piece.source for piece in pieces)


def open_shard(path: str, dtype: Dtype | None = None, column: str | None = None, read_index: bool = True) -> Shard:
    """Open the file that `discovery` found, as far as it can be opened.

    `dtype` overrides the declared or inferred one. Without `read_index`, only headers are read.
    Raises `NoVerdict` for a file that is not known to be a shard, nor known to be a broken one.
    """
    name = storage.file_name(path)
    if kind := side_arrays.recognise(name):
        raise kind.refusal(wording.without_secrets(path))
    source = pairs.index_beside(path) or storage.find(path)
    if source is None:
        defect = pairs.missing(name, storage.dangling(path) or "the files that belong to it are here without it")
        return Shard.unreadable(wording.without_secrets(path), defect)
    file = File(path, source, dtype, column, name.lower().endswith(EXTENSIONS))
    shard = (by_magic(source) or next(format for format in FORMATS if format.claims(file))).read(file)
    if column not in (None, shard.columns[0].name) and not shard.defects:
        raise ShardlensError(f"{shard.path} has no column of ids called '{column}'.", "Name no column.")
    if read_index:
        shard = audit.audited(shard)
    return shard if dtype is None or shard.layout.decoded else shard.with_ids(dtype=dtype)


@remembering(32)
def _audited(path: str, dtype: Dtype | None, column: str | None, unread: Shard) -> Shard:
    return open_shard(path, dtype, column)


def open_cached(path: str, dtype: Dtype | None = None, column: str | None = None) -> Shard:
    """Reads the index only once for as long as the files keep their sizes and times."""
    return _audited(path, dtype, column, open_shard(path, dtype, column, read_index=False))
