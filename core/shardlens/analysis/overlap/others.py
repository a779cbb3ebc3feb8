"""Tell whether what is to be looked for is text or shards, and open it."""

import os
from collections.abc import Sequence
from contextlib import suppress

from shardlens import storage, wording
from shardlens.analysis.overlap.items import MOST_TOKENS, Items
from shardlens.dataset import others
from shardlens.dataset.corpus import Corpus
from shardlens.dataset.dataset import Dataset
from shardlens.errors import ShardlensError, Unfetched
from shardlens.formats import records, text_files
from shardlens.phrases import phrase
from shardlens.shards import roles
from shardlens.storage import Source

_EITHER = (*records.JSON_LINES, ".json", ".parquet")  # which may hold ids


def _holds_ids(dataset: Dataset) -> bool:
    """A benchmark may have a list of numbers too, such as the places of its answers."""
    files = (it for it in dataset.shards if records.extension_of(it.files[0].name) in _EITHER)
    return all(shard.table and roles.id_columns([shard.columns[0].name]) for shard in files)


def _may_be_text(path: str) -> bool:
    extension = records.extension_of(path)
    if extension in records.EXTENSIONS or os.path.isdir(path) or storage.is_pattern(path):
        return True
    return (file := storage.find(path)) is not None and extension in ("", ".md") and b"\0" not in file.head(4096)


def _opened(first: Dataset, path: str, tokenizer: str, keys: Sequence[str], encoding: str) -> Dataset | list[Source]:
    refusal = None
    if not keys and records.extension_of(path) not in set(records.EXTENSIONS) - set(_EITHER):
        try:
            if _holds_ids(Dataset([path]).readable()):
                return others.beside(first, [path], tokenizer)
        except Unfetched:
            raise
        except ShardlensError as error:
            refusal = error
    if refusal and records.extension_of(path) not in records.EXTENSIONS:
        with suppress(ShardlensError):
            if _may_be_text(path):
                return text_files.find_inputs([path], records.EXTENSIONS, encoding)
        raise refusal
    if keys and not _may_be_text(path):
        raise ShardlensError(
            f"{wording.without_secrets(path)} is no file of records, so it has no keys.", phrase("Leave {@keys} out.")
        )
    return text_files.find_inputs([path], records.EXTENSIONS, encoding)


def _corpus(dataset: Dataset) -> Corpus:
    if unknown := [member.shard.path for member in dataset.readers if member.profile is None]:
        raise ShardlensError(
            f"No known tokenizer fits the ids of {unknown[0]}.", phrase("Name its tokenizer with {@other_tokenizer}.")
        )
    if (corpus := Corpus.of(dataset.readers, with_text=True)).tokens > MOST_TOKENS:
        raise ShardlensError(
            f"{dataset} has {corpus.tokens:,} tokens, and what is looked for is held in memory, up to {MOST_TOKENS:,}.",
            "Look for the smaller dataset in the larger one, or for some of its shards at a time.",
        )
    return corpus


def open_items(
    first: Dataset, paths: Sequence[str], tokenizer: str, keys: Sequence[str], encoding: str
) -> tuple[Items, list[Dataset]]:
    """With the datasets among them. `first` is where they will be looked for."""
    if not paths:
        raise ShardlensError("There is nothing to look for.", "Name a benchmark's file, or shards.")
    opened = [_opened(first, path, tokenizer, keys, encoding) for path in paths]
    origins = tuple(origin for it in opened for origin in (it if isinstance(it, list) else [_corpus(it)]))
    return Items(origins, tuple(keys), encoding), [it for it in opened if isinstance(it, Dataset)]
