"""A finished stream of ids on disk, from which each format's writer makes its files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.frozen import frozen
from shardlens.shards.columns import LOSS_MASK
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, Shard

_CHUNK = 1 << 20  # entries read at a time


def column_kind(name: str) -> str:
    """A loss mask keeps the name that it has in the checkpoints of earlier releases."""
    return "mask" if name == LOSS_MASK else f"column-{name.encode().hex()}"


@frozen
class Carried:
    """What an output holds beside its ids."""

    columns: Mapping[str, Dtype] = field(default_factory=dict)
    fields: tuple[str, ...] = ()
    schema: Any = None  # Arrow's, from a source that is a table: the names in their order, and the fields' types
    id_column: str = "tokens"
    origin: Any = None  # the sources' whole schema, where they agree on the metadata that describes its columns
    dialect: Any = None  # how sources in the writer's own layout spell their columns, which their loaders rely on
    is_derived: bool = False  # the columns are made from whichever say what is trained, and not copied


def as_stream(table: Any) -> bytes:
    """An Arrow table as bytes, which can be appended to others."""
    import pyarrow as pa

    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as out:
        out.write_table(table)
    return bytes(sink.getvalue())


def from_stream(stream: Any) -> Any:
    import pyarrow as pa

    return pa.ipc.open_stream(stream).read_all()


@frozen
class Staged:
    """Files called `<base>.ids`, `.ends` (of sequences, in tokens), `.documents` (their ends, in
    sequences) and, where the stream has them, `.modes`, `.fields`, `.text` and one for each column."""

    base: Path
    dtype: Dtype
    header_bytes: int
    tokenizer: str | None = None
    records_documents: bool = True
    carried: Carried = field(default_factory=Carried)
    file_tokens: int | None = None  # the most in one file, for a writer that fills a folder

    def file(self, kind: str) -> Path:
        return self.base.with_name(f"{self.base.name}.{kind}")

    def count(self, kind: str) -> int:
        size = self.file(kind).stat().st_size if self.file(kind).exists() else 0
        return (size - self.header_bytes) // self.dtype.itemsize if kind == "ids" else size // 8

    def chunks(self, kind: str) -> Iterator[Array]:
        for start in range(0, self.count(kind), _CHUNK):
            yield np.fromfile(self.file(kind), "<i8", _CHUNK, offset=8 * start)

    def fields(self) -> Iterator[Any]:
        import pyarrow as pa

        with pa.OSFile(str(self.file("fields"))) as file:
            while file.tell() < file.size():
                yield from_stream(file)

    def sequences(self) -> Iterator[tuple[Array, Array]]:
        """The lengths and the ends, in chunks."""
        start = 0
        for ends in self.chunks("ends"):
            yield np.diff(ends, prepend=start), ends
            start = int(ends[-1])


@frozen
class FolderLayout:
    """How a layout fills a folder: with files of fixed names, which one of them lists."""

    index: str  # that file
    listed: Callable[[Any], Iterable[str]]  # from its JSON; raises LookupError or TypeError for any other
    data: str  # a pattern for the names of its data files
    beside: tuple[str, ...] = ()  # what it writes besides
    leftovers: str | None = None  # a pattern for what its own library adds, which is of no use without the dataset
    dialect_of: Callable[[Shard], Any] = lambda shard: None  # may raise as `listed` does, or ValueError
    split_list: str | None = None  # the file above the splits' folders that names them
    list_splits: Callable[[Sequence[str]], bytes] = lambda splits: b""
    splits_in: Callable[[Any], Iterable[str]] = lambda content: ()


@frozen
class Writer:
    """`finish` maps each extension to its file or, with a `folder`, each whole name.

    The last one is what makes a shard look complete.
    """

    name: str  # as --format gives it
    extensions: tuple[str, ...]
    finish: Callable[[Staged], dict[str, Path]]
    dtypes: tuple[str, ...] = ()  # none for text
    holds: tuple[str, ...] = ()  # of "sequences", "documents", "modes", "tokenizer", LABELS, LOSS_MASK and "any column"
    header_bytes: int = 0
    label_shard: Callable[[str], str] | None = None  # its name, where labels go into a shard of their own
    column_files: tuple[tuple[str, str], ...] = ()  # each column that has a file of its own, and its extension
    misread_with: tuple[str, ...] = ()  # extensions of files that it doesn't write, but that would be read with it
    id_column: str = "tokens"  # for ids that come without a name
    holds_field: Callable[[Any], bool] = lambda field: True  # of Arrow's, where it holds any column
    folder: FolderLayout | None = None

    @property
    def data_extension(self) -> str:
        return ".bin" if ".bin" in self.extensions else "".join(self.extensions[-1:])
