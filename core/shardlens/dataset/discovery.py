"""From what a user types (a file, prefix, folder, glob, URL or blend) to the shards it means."""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import field, replace

from shardlens import formats, storage, wording
from shardlens.dataset import skipping
from shardlens.dataset.blends import with_weights
from shardlens.dataset.dataset_folders import DatasetFolders
from shardlens.dataset.skipping import Skipped
from shardlens.errors import NoVerdict, Refused, ShardlensError
from shardlens.formats import pairs
from shardlens.formats.folders import Folder
from shardlens.formats.recognition import other_layouts
from shardlens.frozen import frozen
from shardlens.shards.shard import Shard
from shardlens.storage import urls


@frozen
class Entry:
    path: str
    listed: bool = False  # found in a folder or by a glob, not named
    weight: float | None = None  # of the path in a blend that it was found by
    origin: int = 0  # that path's position
    error: ShardlensError | None = None  # why no shard was found there

    def is_companion(self, shard: Shard) -> bool:
        return self.listed and shard.layout.holds_labels


@frozen
class Found:
    entries: list[Entry]  # one for each shard, in the order given
    skipped: list[Skipped] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)  # the globs that were listed; a folder's ends in /*


def _main_file(path: str) -> str:
    name = storage.file_name(path)
    suffix = next((suffix for ending, suffix in formats.SIDECARS.items() if name.endswith(ending)), None)
    return storage.sibling(path, name.removesuffix(suffix)) if suffix else path


def identity(path: str) -> str:
    """The same for the files of one shard, through whatever links their folder was reached, and however signed."""
    path, name = _main_file(path), storage.file_name(path)
    if packing := next((packing for ending, packing in formats.PACKINGS.items() if name.endswith(ending)), None):
        path = storage.sibling(path, name.removesuffix(packing))
    if storage.file_name(path).lower().endswith(pairs.FORMAT.extensions):
        path = storage.sibling(path, pairs.stem_of(path) + ".idx")
    return storage.real_place(path)


def shard_files(paths: Sequence[str]) -> list[str]:
    """One file for each shard among these; of a pair, the index, and of a folder that is one dataset, its record."""
    whole = DatasetFolders.among("", paths, ())
    others = (path for path in paths if not whole.owns(path) and not whole.stray(path) and skipping.may_be_shard(path))
    return [*whole.shards, *{identity(path): path for path in map(_main_file, others)}.values()]


def _by_prefix(path: str) -> str | None:
    for extension in formats.EXTENSIONS:
        candidate = storage.sibling(path, storage.file_name(path) + extension)
        if storage.find_optional(candidate) or storage.dangling(candidate):
            return candidate
    return None


def _second_names(files: Sequence[str]) -> dict[str, str]:
    """The shards whose data is a link to another of these files. Indexes are left out: equal shards may share one."""
    data = [
        path for path in files if not storage.is_url(path) and path == _main_file(path) and not path.endswith(".idx")
    ]
    originals = {storage.real_place(path): path for path in data if not os.path.islink(path)}
    targets = {path: originals.get(os.path.realpath(path)) for path in data if os.path.islink(path)}
    return {identity(path): target for path, target in targets.items() if target}


def _listed(pattern: str) -> Found:
    files, folders = storage.files_and_folders(pattern)
    whole = DatasetFolders.among(pattern, files, folders)
    others = {file: whole.stray(file) for file in files if not whole.owns(file)}
    shards = dict.fromkeys(file for file, stray in others.items() if not stray and skipping.may_be_shard(file))
    skipped = [stray or skipping.other_file(file) for file, stray in others.items() if file not in shards]
    if second_names := _second_names(list(shards)):
        again = {file: second_names[identity(file)] for file in shards if identity(file) in second_names}
        skipped += [Skipped(file, f"another name for {target}") for file, target in again.items()]
        shards = dict.fromkeys(file for file in shards if file not in again)
    entered = {storage.real_place(storage.sibling(path.rstrip("/"), "")) for path in (*files, *folders)}
    skipped += [
        whole.stray(folder.rstrip("/"), is_folder=True) or skipping.subfolder(folder)
        for folder in folders
        if storage.real_place(folder.rstrip("/") + "/") not in entered
        and not whole.covers(folder)
        and not (pattern.endswith("**") and _is_open(folder))
    ]
    entries = [Entry(_main_file(file), listed=True) for file in (*whole.shards, *shards)]
    return Found(entries, skipped, [pattern])


def _whole(folder: Folder) -> list[Entry]:
    """The shards of a folder that is a dataset."""
    whole = DatasetFolders()
    whole.add(folder)
    return list(map(Entry, whole.shards))


def _is_open(folder: str) -> bool:
    return storage.is_url(folder) or os.access(folder, os.R_OK | os.X_OK)


def _may_name_a_file(path: str) -> bool:
    is_root = re.fullmatch(r"hf://(datasets/|buckets/|spaces/)?[^/]+/[^/]+|\w+://[^/]+", path)  # it has no siblings
    return bool(storage.file_name(path)) and not is_root and not (storage.is_pattern(path) and storage.is_url(path))


def _named(path: str) -> str | None:
    """The file that stands for the shard, if the path names one."""
    if not _may_name_a_file(path):
        return None
    name = storage.file_name(path)
    is_page = urls.is_web(path) and "." not in name  # may be a folder's listing
    if is_page and (found := _by_prefix(path)):
        return found
    look_for = storage.find if skipping.has_shard_name(path) else storage.find_optional  # a prefix may be refused
    if look_for(path) or (storage.dangling(path) and skipping.has_shard_name(path)):
        return _main_file(path)
    if found := _by_prefix(path):
        may_yield = os.path.isdir(os.path.expanduser(path)) and not found.lower().endswith((".bin", ".idx"))
        return None if may_yield and _whole(Folder.at(path)) else found  # only a pair goes by its prefix as a rule
    other_half = {".bin": ".idx", ".idx": ".bin"}.get(name[-4:])
    other = storage.sibling(path, name[:-4] + other_half) if other_half else None
    return other if other and storage.find_optional(other) else None


def _expand(path: str) -> Found:
    if not path.strip():
        raise ShardlensError("The path is empty.", "Give a shard's file, its prefix, a folder, a glob or a URL.")
    if named := _named(path):
        name = storage.file_name(named)
        return Found((_whole(Folder(named, name)) if name in formats.RECORDS else []) or [Entry(named)])
    is_pattern, is_folder = storage.is_pattern(path), os.path.isdir(os.path.expanduser(path))
    may_be_dataset = is_folder or not (is_pattern or skipping.has_shard_name(path))
    try:
        found = _listed(path if is_pattern and not is_folder else storage.pattern_in(path))
    except (Refused, storage.Unlisted) as refusal:
        if may_be_dataset and (entries := _whole(Folder.at(path))):  # its record stands in for a listing
            return Found(entries)
        raise _unlisted(path, refusal) from None
    if found.entries:
        named_ones = {entry.path: entry for entry in (_whole(Folder.at(path)) if may_be_dataset else ())}
        return replace(found, entries=list({**{entry.path: entry for entry in found.entries}, **named_ones}.values()))
    if found.skipped or is_folder or is_pattern:
        raise no_shards(path, found.skipped)
    raise _refusal_of_name(path) or storage.not_found(path)


def _refusal_of_name(path: str) -> Refused | None:
    """Why it can't be said that no file has this name, with or without a shard's extension."""
    if not storage.is_url(path) or not _may_name_a_file(path):
        return None
    names = (storage.file_name(path) + extension for extension in ("", *formats.EXTENSIONS))
    return next(filter(None, (storage.refusal_of(storage.sibling(path, name)) for name in names)), None)


def _unlisted(path: str, refusal: Refused | storage.Unlisted) -> ShardlensError:
    if _may_name_a_file(path) and (skipping.has_shard_name(path) or urls.is_web(path)):
        return _refusal_of_name(path) or storage.not_found(path)
    if isinstance(refusal, storage.Unlisted):
        return refusal
    message = f"{wording.without_secrets(path)} can't be listed: {refusal.why}."
    return Refused(message, f"Name the shards' files, which may be open to you. {refusal.fix}", why=refusal.why)


def no_shards(path: str, skipped: Sequence[Skipped] = ()) -> ShardlensError:
    """Names the layout of whatever is there instead."""
    shown, is_folder = wording.without_secrets(path), os.path.isdir(os.path.expanduser(path))
    if is_folder:
        storage.require_listable(path)
    if is_folder and (kind := other_layouts.of_folder(path)):
        return kind.refusal(shown)
    looked_for = [ending for ending in formats.ENDINGS if ending not in formats.PACKINGS]
    message, fix = f"There are no shards in {shown}", f"shardlens looks for {', '.join(looked_for)} files."
    if datasets := [item for item in skipped if item.may_hold_ids]:
        example = max(datasets, key=lambda item: os.path.getsize(item.path) if os.path.isfile(item.path) else 0)
        message += f" that can be read: {example.path} is {example.reason}"
    if is_folder or not storage.is_pattern(path):
        below = wording.as_argument(glob.escape(shown) if is_folder else shown).rstrip("/") + "/**"
        fix += f" To look in its subfolders too, give {wording.quoted(below)}"
    return (NoVerdict if datasets else ShardlensError)(f"{message}.", fix)


def _variants(paths: Sequence[str]) -> dict[str, int]:
    """Numbers the queries under which one address is given, since a query may be what chooses the file."""
    queries: dict[str, dict[str, int]] = defaultdict(dict)
    numbers = {}
    for path in filter(urls.is_web, paths):
        seen = queries[urls.address(path)]
        numbers[path] = seen.setdefault(urls.split_query(path)[1], len(seen))
    return numbers


def _without_parts(entries: list[Entry]) -> list[Entry]:
    """A shell's `data/*` names a dataset's record, and each of its files as well."""
    records = [entry.path for entry in entries if not entry.error and storage.file_name(entry.path) in formats.RECORDS]
    whole = DatasetFolders()
    whole.add_all(Folder(record, storage.file_name(record)) for record in records)
    return [entry for entry in entries if not whole.includes(entry.path)]


def discover(paths: Sequence[str]) -> Found:
    entries: dict[tuple[str, int], Entry] = {}
    skipped: dict[str, Skipped] = {}
    weighted, patterns = with_weights(paths), []
    variants = _variants([path for path, _ in weighted])
    for position, (path, weight) in enumerate(weighted):
        try:
            found = _expand(path)
        except ShardlensError as error:
            if len(weighted) == 1:
                raise
            found = Found([Entry(path, error=error)])
        for entry in found.entries:
            # A blend may name a shard twice, and that is worth reporting.
            key = identity(entry.path), variants.get(path, 0) if weight is None else position
            if key not in entries or isinstance(entry.error, Refused):  # the half that was fetched must not hide it
                entries[key] = replace(entry, weight=float(weight) if weight else None, origin=position)
        skipped |= {storage.real_place(item.path): item for item in found.skipped}
        patterns += found.patterns
    if not entries:
        raise ShardlensError("No shard was given.", "Give a shard's file, its prefix, a folder, a glob or a URL.")
    given = {storage.real_place(path.rstrip("/")) for path, _ in weighted}  # skipped by one path, and named by another
    kept = list(entries.values())
    if len(weighted) > 1 and weighted[0][1] is None:
        kept = _without_parts(kept)
    return Found(kept, [item for place, item in skipped.items() if place not in given], patterns)


def weights(sized: Sequence[tuple[Entry, int]]) -> list[float | None]:
    """The shards of one weighted folder or glob share its weight, by their tokens."""
    totals, counts = Counter[int](), Counter(entry.origin for entry, _ in sized)
    for entry, tokens in sized:
        totals[entry.origin] += tokens
    shares = [tokens / totals[e.origin] if totals[e.origin] else 1 / counts[e.origin] for e, tokens in sized]
    return [None if e.weight is None else e.weight * share for (e, _), share in zip(sized, shares, strict=True)]
