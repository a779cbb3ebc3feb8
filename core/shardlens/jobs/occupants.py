"""The files that lie where an output will go, and those that would be misread beside it."""

import os
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shardlens import formats, storage
from shardlens.errors import ShardlensError
from shardlens.jobs import old_datasets
from shardlens.jobs.provenance import record_of
from shardlens.shards.columns import LABELS
from shardlens.storage import hash_lists, manifest
from shardlens.storage.writing import files
from shardlens.transforms.packers import Packer, Splitter
from shardlens.transforms.plan import Output

_INDEX_CACHE = re.compile(r"(_(train|valid|test)(_\d+)?)?_indexmap_.*\.npy")  # keyed by the shard's name alone


class Listing:
    """A folder, read once for all the outputs in it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._names = folder, sorted(os.listdir(folder)) if folder.is_dir() else []

    def starting_with(self, *starts: str) -> Iterator[Path]:
        for start in starts:
            first, stop = (bisect_left(self._names, edge) for edge in (start, start + chr(sys.maxunicode)))
            yield from (self.folder / name for name in self._names[first:stop])


def _files_of(output: Output, volume: str) -> list[str]:
    """The names that a volume has, or could have, in the output's format."""
    writer = output.writer
    return [*(volume + extension for extension in writer.extensions), manifest.name_for(volume + writer.data_extension)]


def surely_written(output: Output) -> set[str]:
    """A numbered series may go on beyond these."""
    if layout := output.writer.folder:
        own = (output.home / name for name in (layout.index, *layout.beside, manifest.IN_FOLDER))
        return set(map(output.name_of, (*own, *output.shared_files)))
    writer, volumes = output.writer, list(output.packer.sure_volumes)
    if writer.label_shard and LABELS in output.carried.columns:
        volumes += map(writer.label_shard, output.packer.sure_volumes)
    unused = tuple(ending for column, ending in writer.column_files if column not in output.carried.columns)
    names = {name for volume in volumes for name in _files_of(output, volume) if not name.endswith(unused)}
    return names | ({output.text_file} if output.text_file else set())


def in_the_way(output: Output, listing: Listing) -> list[Path]:
    """What lies under the output's names, or is always read with them."""
    writer, packer = output.writer, output.packer
    if writer.folder:
        own = (output.folder / name for name in surely_written(output))
        return sorted(filter(files.is_taken, {*own, *old_datasets.replaced_by(output)}))
    names, starts = packer.pattern, list(packer.stems)
    if writer.label_shard:
        names = f"(?:{names}|{writer.label_shard(names)}|{re.escape(writer.label_shard(packer.name))})"
        starts.append(writer.label_shard(packer.name))
    endings = "|".join(map(re.escape, (*writer.extensions, *writer.misread_with)))
    pattern = re.compile(rf"{names}(?:{endings})|\.?{names}{re.escape(writer.data_extension + manifest.SUFFIX)}")
    near = listing.starting_with(*starts, *(f".{start}" for start in starts))
    found = {path for path in near if pattern.fullmatch(path.name)}
    return sorted(filter(files.is_taken, found | ({output.folder / output.text_file} if output.text_file else set())))


def _read_together(output: Output, volume: str) -> Iterator[str]:
    """The files of what is stored under a volume's name: with its labels, its pieces and its text."""
    yield from _files_of(output, volume)
    if record := record_of(output, volume):
        yield from record.sizes
    with suppress(ShardlensError):  # then it is no shard, and nothing goes with it
        main = output.folder / (volume + output.writer.data_extension)
        main = main if main.exists() or main.suffix != ".bin" else main.with_suffix(".idx")
        for file in formats.open_shard(str(main), read_index=False).files if output.writer.dtypes else ():
            yield from (name := storage.file_name(file.name), manifest.name_for(name))


def cut_otherwise(output: Output, command: str) -> Iterator[str]:
    """The volumes that the same command wrote under this name, with or without --max-tokens."""
    name = output.packer.name
    firsts = set() if output.writer.folder else {Packer(name).first_volume, Splitter(name, 1).first_volume}
    for volume in firsts - {output.packer.first_volume}:
        content = record.content if (record := record_of(output, volume)) else {}
        if (content.get("command"), content.get("options", {}).get("packing", {}).get("name")) == (command, name):
            yield from map(str, content["volumes"])


def _cached_orders(path: Path, listing: Listing) -> list[Path]:
    near = listing.starting_with(f"{path.stem}_") if path.suffix == ".idx" else ()
    return [other for other in near if _INDEX_CACHE.fullmatch(other.name[len(path.stem) :])]


def _old_volumes(output: Output) -> list[str]:
    """A long series outgrows its five digits, and only its manifest tells such a number from a date."""
    record = record_of(output, output.packer.first_volume) if output.packer.is_series else None
    return [*map(str, record.content["volumes"] if record else [output.packer.first_volume]), *output.supersedes]


def outdated(output: Output, command: str, taken: list[Path], listing: Listing) -> list[list[Path]]:
    """What else belongs to the output that is replaced, in groups that go or stay together."""
    if output.writer.folder:
        return []  # all of it is in the way
    groups = [[volume] for volume in _old_volumes(output) if taken] + [list(cut_otherwise(output, command))]
    names = [{name for volume in group for name in _read_together(output, volume)} for group in groups]
    found = [[path for name in group for path in listing.starting_with(name) if path.name == name] for group in names]
    return [
        sorted({path for file in group for path in (file, *_cached_orders(file, listing)) if path.is_file()})
        for group in (taken, *found)
    ]


def hash_lists_in(listing: Listing) -> Iterator[tuple[Path, set[str]]]:
    """Each, with the paths that it covers. A line that can't be read counts as one more."""
    for path in listing.starting_with(""):
        with suppress(ShardlensError):
            if hash_lists.is_list_name(path.name) and (source := storage.find(str(path))):
                found = hash_lists.read(source)
                names = {"/".join(entry.parts).removeprefix(f"{listing.folder.name}/") for entry in found.entries}
                if names:
                    yield path, names | ({""} if found.trouble else set())
