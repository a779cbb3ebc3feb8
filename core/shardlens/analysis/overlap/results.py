"""What `overlap` hands back."""

from dataclasses import dataclass, field

from shardlens import wording
from shardlens.analysis.excerpts import Excerpt


@dataclass(frozen=True)
class SharedText:
    """An item, and one of the documents that it is found in."""

    item: int
    path: str
    document: int
    words: int  # in the longest passage that they share
    text: str  # that passage, as the document has it
    item_path: str
    item_documents: int  # that the item is found in
    in_item: Excerpt = field(repr=False)
    in_document: Excerpt = field(repr=False)


@dataclass(frozen=True)
class Boilerplate:
    text: str
    documents: int


@dataclass(frozen=True)
class Overlap:
    items: int
    found: int  # of the items
    count: int  # of all matches, however few are listed
    matches: tuple[SharedText, ...]
    documents: int  # that were read
    documents_found: int  # that hold an item
    boilerplate: int  # the runs that were set apart
    boilerplate_limit: int  # the documents that a run may be in
    boilerplate_items: tuple[int, ...]  # those that share nothing else, and so don't count as found
    boilerplate_examples: tuple[Boilerplate, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()  # the notes that put the result in doubt

    @property
    def headline(self) -> str:
        if not self.found:
            return f"No item is found, of {self.items:,}, in {wording.count(self.documents, 'document')}."
        return (
            f"Found {self.found:,} of {wording.count(self.items, 'item')} ({wording.percent(self.found, self.items)}), "
            f"in {self.documents_found:,} of {wording.count(self.documents, 'document')}."
        )

    @property
    def on_boilerplate(self) -> str:
        only = len(self.boilerplate_items)
        return (
            f"Set apart as boilerplate: {wording.count(self.boilerplate, 'run')} of words, each in more than "
            f"{self.boilerplate_limit:,} documents."
            + f" Not counted as found, since nothing else is shared: {wording.count(only, 'item')}."
            * bool(only)
        )
