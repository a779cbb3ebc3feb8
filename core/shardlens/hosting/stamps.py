"""A stamp changes when the files behind a path do, as far as can be told without reading them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash

from shardlens import formats, storage
from shardlens.commands.runs import plan_of
from shardlens.dataset import blends, discovery
from shardlens.errors import Refused, ShardlensError, Unfetched
from shardlens.formats import pairs
from shardlens.options import Option
from shardlens.storage import Source, hash_lists
from shardlens.storage.local import LocalFile
from shardlens.storage.network.remote_file import RemoteFile
from shardlens.tokenizers import locating
from shardlens.transforms.plan import is_folder, local_path, prefix

_MOST_OPENED = 8  # shards, to learn which files they are made of; of a remote one, that takes several requests


def _state(file: Source | None) -> object:
    if isinstance(file, RemoteFile):
        return file.name, file.size, None if file.is_dated_now else file.version
    return file if isinstance(file, LocalFile) else None


def _local(paths: Iterable[str]) -> list[object]:
    return [_state(storage.find(path)) for path in paths if not storage.is_url(path)]


def _stem(name: str) -> str:
    return name.lstrip(".").partition(".")[0]


def _beside(paths: Iterable[str]) -> Iterator[str]:
    """The other halves, parts and manifests of local files, and the lists that may hold their hashes."""
    stems = defaultdict(set)
    for folder, name in map(os.path.split, (path for path in paths if not storage.is_url(path))):
        stems[folder].add(_stem(name))
    for folder, wanted in stems.items():
        with suppress(OSError):
            names = (name for name in os.listdir(folder) if _stem(name) in wanted or hash_lists.is_list_name(name))
            yield from (os.path.join(folder, name) for name in sorted(names))


def _of_shards(paths: Sequence[str]) -> Iterator[object]:
    with storage.visit(blends.given_paths(paths)):
        found = discovery.discover(paths)
        names = [entry.path for entry in found.entries]
        yield names, [item for item in found.skipped if item.may_hold_ids], _local(_beside(names))
        for record in (name for name in names if storage.file_name(name) in formats.RECORDS):
            yield from () if storage.is_url(record) else _of_input(storage.absolute(storage.sibling(record, ".")))
        for name in names[:_MOST_OPENED]:
            with suppress(ShardlensError):  # for the command to report
                yield list(map(_state, formats.open_shard(name, read_index=False).files))


def _of_input(path: str) -> Iterator[object]:
    """A file, a folder or a glob of any files, or the prefix of a shard."""
    if storage.is_url(path):
        yield storage.matching(path) if storage.is_pattern(path) else _state(storage.find_optional(path))
    elif os.path.isdir(path):
        yield _local(sorted(os.path.join(root, name) for root, _, names in os.walk(path) for name in names))
    elif os.path.isfile(path) and not formats.by_magic(storage.require(path)) and not path.endswith(formats.ENDINGS):
        yield _local([path])
    else:
        yield _local(_beside(storage.matching(path) or [os.path.abspath(path)]))


def _of_tokenizer(name: str) -> Iterator[object]:
    path = Path(locating.installed_path(name) or name)
    if path.is_absolute():
        yield _local(map(str, sorted(path.iterdir()) if path.is_dir() else [path, *path.parent.glob("*token*.json")]))


def _of_output(output: str, is_a_folder: bool) -> Iterator[object]:
    folder, stem = (local_path(output), "") if is_a_folder or is_folder(output) else prefix(output)
    yield _local(storage.starting_with(os.path.join(folder, stem)))
    yield _local(map(str, sorted((folder / stem).glob("[!.]*/*")))) if stem else None  # in the splits of a dataset
    yield os.access(next(it for it in (folder, *folder.parents) if os.path.lexists(it)), os.W_OK)


def _states(option: Option, paths: Sequence[str]) -> Iterator[object]:
    if option.kind == "shards":
        yield from _of_shards(paths)
    for path in paths:
        if option.is_output:
            yield from _of_output(path, option.kind == "folder")
        elif option.kind != "shards":
            yield from (_of_tokenizer if option.kind == "tokenizer" else _of_input)(path)


def stamp(option: Option, paths: Sequence[str]) -> str:
    """Of whole paths. What keeps one from being read is a state like any other, except a server that is down."""
    digest = xxhash.xxh3_128()
    try:
        for state in _states(option, paths):
            digest.update(ascii(state).encode())
    except (ShardlensError, OSError) as error:
        if isinstance(error, Unfetched) and not isinstance(error, Refused):
            raise
        digest.update(ascii(error).encode())
    return digest.hexdigest()


def stamp_of_run(values: Mapping[str, Any]) -> str:
    """Of the files that a launch file leads to: other settings, the pairs, and the trainer's caches."""
    try:
        plan = plan_of(values["configs"], values["arguments"], values["settings"], values["tokenizer"])
        caches = (plan.launch.cache(draw) for draws in plan.draws for draw in draws)
        files = [*plan.launch.start.files, *(str(file) for cache in caches if cache for file in cache.files)]
        files += map(str, filter(None, [plan.launch.vocabulary.spec.name]))
        state: object = _local(
            [*files, *(source.prefix + end for source in plan.sources.values() for end in pairs.FORMAT.extensions)]
        )
    except (ShardlensError, OSError) as error:
        state = error, _local(values["configs"])
    return xxhash.xxh3_128_hexdigest(ascii(state).encode())
