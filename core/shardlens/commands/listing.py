"""The list of documents that `search` and `overlap` can save."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from shardlens import arguments, wording
from shardlens.options import Option
from shardlens.phrases import Mention, phrase
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Shard
from shardlens.storage import Source
from shardlens.storage.writing import files
from shardlens.transforms.plan import local_path

if TYPE_CHECKING:
    from shardlens.dataset.corpus import Census

Save = Annotated[
    arguments.PathLike | None,
    Option("Write a list of all the documents that match, for `select`.", metavar="FILE", kind="prefix"),
    Option(label="Save the documents as", url=None, placeholder="documents.jsonl"),
]


@dataclass(frozen=True)
class Saving:
    path: str
    overwrite: bool

    @staticmethod
    def checked(save: arguments.PathLike, overwrite: bool, inputs: Iterable[Source]) -> "Saving":
        """Before the long work."""
        files.require_writable(path := local_path(arguments.as_name(save)))
        files.require_free([path], [local_path(it.name) for it in inputs if "://" not in it.name], overwrite)
        return Saving(arguments.as_name(save), overwrite)

    def write(self, shards: Sequence[Shard], census: "Census", indexes: Array) -> str:
        """Gives a note."""
        from shardlens.dataset import document_lists

        content = document_lists.as_lines(shards, census, indexes)
        files.write_outputs({local_path(self.path): content}, self.overwrite)
        flag = Mention("drop_documents", self.path)
        listed = f"Listed {wording.count(len(indexes), 'document')} in {self.path}. "
        return listed + phrase("To leave them out, use {$select} with {flag}.", flag=flag)
