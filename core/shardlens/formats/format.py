"""What each layout's file provides."""

from collections.abc import Callable

from shardlens import storage
from shardlens.formats.folders import Claim, Folder
from shardlens.formats.staged import Writer
from shardlens.frozen import frozen
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source

LONGEST_MAGIC = 16


@frozen
class File:
    """The file that stands for a shard, and how the user asked for it."""

    path: str  # as given, so that a signed URL's neighbours can be found too
    source: Source  # of a pair, the index
    dtype: Dtype | None = None
    column: str | None = None
    has_shard_extension: bool = True

    @property
    def name(self) -> str:
        return storage.file_name(self.source.name)

    def has_extension(self, extension: str | tuple[str, ...]) -> bool:
        return self.name.lower().endswith(extension)

    def beside(self, name: str) -> Source | None:
        return storage.find_optional(storage.sibling(self.path, name))


@frozen
class Format:
    """`read` reports damage as defects of the shard, since people come to look at broken files."""

    read: Callable[[File], Shard]
    extensions: tuple[str, ...] = ()  # looked for in a folder, and after a prefix
    magics: tuple[bytes, ...] = ()
    claims: Callable[[File], bool] = lambda file: False  # a file that starts with no format's magic
    sidecars: tuple[str, ...] = ()  # what its other files add to the shard's name
    writers: tuple[Writer, ...] = ()
    endings: tuple[str, ...] = ()  # looked for in a folder, and not after a prefix
    shared_endings: tuple[str, ...] = ()  # which other files have too, so that it must also claim the file
    packings: tuple[str, ...] = ()  # what the compressed copy of a file adds to its ending
    records: tuple[str, ...] = ()  # the files that describe a folder of this layout, and stand for it
    claims_folder: Callable[[Folder], Claim | None] = lambda folder: None
