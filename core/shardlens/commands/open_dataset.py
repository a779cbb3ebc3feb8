"""`open_dataset`, which only the library has."""

import warnings
from typing import Annotated

from shardlens import arguments, tokenizers
from shardlens.arguments import as_dtype, as_list, as_name
from shardlens.commands.registry import public
from shardlens.dataset.dataset import Dataset
from shardlens.options import Option
from shardlens.tokenizers import locating


@public
def open_dataset(
    path: Annotated[arguments.Shards, Option("A file, prefix, folder, glob, URL or blend, or a list of them.")],
    tokenizer: Annotated[arguments.Tokenizer, Option("For `text` and the end marks (default: identify it).")] = None,
    dtype: arguments.Dtype = None,
    column: Annotated[str | None, Option("The column of ids, in a table that has several.")] = None,
) -> Dataset:
    """Open tokenized data in any layout, to read its sequences, documents, columns and text.

    It reads the indexes and none of the ids. Damage that those show gives a warning, and a missing sequence an error.
    """
    name = locating.portable(as_name(tokenizer)) if tokenizer else ""
    dataset = Dataset(as_list(path), tokenizers.spec_of(name), as_dtype(dtype), column).readable()
    for shard in dataset.shards:
        if not shard.is_whole:
            damaged = f"{shard.path} is damaged. {shard.see_why}"
            warnings.warn(shard.withheld or damaged, stacklevel=3)
    return dataset
