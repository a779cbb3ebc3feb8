"""A dataset on the Hub at one commit, and what new splits would do to it."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.errors import ShardlensError
from shardlens.transforms.recipes import hub_card, hub_layout
from shardlens.transforms.recipes.hub_card import COLUMN, Card, Size
from shardlens.transforms.recipes.hub_layout import DEFAULT, Splits

_SETTINGS = ".huggingface.yaml"  # overrides the card
_READING_OPTIONS = ("columns", "features", "filters")  # of a configuration; they were chosen for other rows
_READERS = 8  # of footers, each of which takes a few requests
_ID_BYTES, _OFFSET_BYTES = 8, 4  # in Arrow's memory


@dataclass(frozen=True)
class Rows:
    """What is to be uploaded."""

    splits: Sequence[str]
    length: int
    tokenizer: str
    vocabulary_size: int

    def fit(self, column: Any) -> bool:
        """Whether they can be read as this Arrow type."""
        import pyarrow as pa

        is_list = pa.types.is_list(column) or pa.types.is_large_list(column)
        if not (is_list or (pa.types.is_fixed_size_list(column) and column.list_size == self.length)):
            return False
        ids = column.value_type
        return pa.types.is_integer(ids) and np.iinfo(ids.to_pandas_dtype()).max >= self.vocabulary_size - 1


def _size(footers: Sequence[Any]) -> Size:
    ids = sum(it.row_group(group).column(0).num_values for it in footers for group in range(it.num_row_groups))
    rows = sum(footer.num_rows for footer in footers)
    return Size(rows, ids * _ID_BYTES + rows * _OFFSET_BYTES)


def place(file_name: str) -> str:
    return f"data/{file_name}"


def _pattern(split: str) -> str:
    return place(f"{split}-*.parquet")


class HubDataset:
    def __init__(self, hub: Any, name: str, commit: str, rows: Rows) -> None:
        from huggingface_hub import HfFileSystem, RepoFile

        self.name, self.commit, self._rows = name, commit, rows
        self._file_system = HfFileSystem(token=hub.token, skip_instance_cache=True)
        listed = hub.list_repo_tree(name, recursive=True, revision=commit, repo_type="dataset")
        self.files = {entry.path: entry for entry in listed if isinstance(entry, RepoFile)}
        self._card_content = self._read(hub_card.FILE)
        try:
            card = self._card()
            self._patterns = hub_layout.patterns_of(card.default, self.files)
            self._splits = hub_layout.files_of(card.default, list(self.files))
            self._stated_sizes, self.only_config = card.sizes, card.only_config
            self._kept = self._kept_files(card, list(self.files))
        except Exception as error:  # the YAML parser's own, or any that values of another shape cause
            raise ShardlensError(
                f"The metadata in the {hub_card.FILE} of {name} can't be read, so no split can be added to it.",
                "Mend the YAML at its top, or upload to another dataset.",
            ) from error

    def _open(self, file: str) -> Any:
        return self._file_system.open(f"datasets/{self.name}@{self.commit}/{file}")

    def _read(self, file: str) -> bytes:
        if file not in self.files:
            return b""
        with self._open(file) as opened:
            return bytes(opened.read())

    def _card(self) -> Card:
        return Card(self._card_content.decode("utf-8-sig"))

    def _footer(self, file: str) -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self._open(file) as opened:
                return pq.read_metadata(opened)
        except pa.ArrowInvalid:
            raise self._unloadable(f"its {file} is not readable as Parquet") from None

    @cached_property
    def taken(self) -> Splits:
        """The files that each new split has so far, and any that would be read with its new ones."""
        strays = {split: hub_layout.matching([_pattern(split)], self.files) for split in self._rows.splits}
        return {split: sorted({*self._splits.get(split, ()), *files}) for split, files in strays.items()}

    @cached_property
    def doomed(self) -> set[str]:
        """Those of them that an upload replaces or deletes. The others stay, outside the split."""
        default = self._card().default
        return {
            file for split, files in self.taken.items() for file in files if hub_layout.is_evident(default, split, file)
        }

    def is_made_of(self, split: str, files: Sequence[str]) -> bool:
        return self._splits.get(split) == self.taken[split] == sorted(files)

    @cached_property
    def _neighbours(self) -> Splits:
        """The splits that stay beside the new ones."""
        return {split: files for split, files in self._splits.items() if split not in self._rows.splits}

    def _kept_files(self, card: Card, files: Sequence[str]) -> dict[tuple[str, str], list[str]]:
        """Of every split that is not replaced, by its configuration and name."""
        return {
            (config["config_name"], split): members
            for config in card.configs
            for split, members in hub_layout.files_of(config, files).items()
            if config["config_name"] != DEFAULT or split not in self._rows.splits
        }

    def _card_with_files(self) -> Card:
        card = self._card()
        card.set_files(self._patterns | {split: [_pattern(split)] for split in self._rows.splits})
        return card

    def _unloadable(self, why: str) -> ShardlensError:
        return ShardlensError(
            f"{self.name} would not load rightly with the split {self._rows.splits[0]} uploaded: {why}.",
            "Upload to another dataset.",
        )

    def _require_plain_configs(self) -> None:
        card = self._card()
        if re.search(rb"^(configs|dataset_info) *:", self._read(_SETTINGS), re.MULTILINE):
            raise self._unloadable(f"its {_SETTINGS} overrides the splits in the card")
        if chosen := [config["config_name"] for config in card.others if config.get("default")]:
            raise self._unloadable(f"its configuration {chosen[0]} is the default, and a dataset can't have two")
        if options := [option for option in _READING_OPTIONS if option in card.default]:
            raise self._unloadable(f"its card sets `{options[0]}` for reading the files")

    def _require_others_untouched(self, new_files: Sequence[str]) -> None:
        gone = self.doomed
        after = self._kept_files(self._card_with_files(), sorted({*self.files, *new_files} - (gone - set(new_files))))
        for config, split in {**self._kept, **after}:
            which = f"its split {split}" + ("" if config == DEFAULT else f" of the configuration {config}")
            files = self._kept.get((config, split), [])
            if files != after.get((config, split)) or gone.intersection(files):
                raise self._unloadable(f"{which} would have files in common with it")
            if not files:
                raise self._unloadable(f"{which} has no files")
            if other := next((file for file in files if not file.endswith(".parquet")), None):
                raise self._unloadable(f"{which} has {other}, and one dataset can't mix Parquet with other formats")

    def require_room(self, file_names: Sequence[str]) -> None:
        """Refuses unless `load_dataset` would give the new splits, and every other as before."""
        self._require_plain_configs()
        self._require_others_untouched(list(map(place, file_names)))
        for split, files in self._neighbours.items():
            schema = self._footer(files[0]).schema.to_arrow_schema()
            if schema.names != [COLUMN] or not self._rows.fit(schema.types[0]):
                columns = ", ".join(f"{column.name} ({column.type})" for column in schema)
                raise self._unloadable(
                    f"all splits need the same columns, but {split} has {columns}, "
                    f"and the new rows have only {COLUMN} (lists of ids below {self._rows.vocabulary_size:,})"
                )

    def card_with(self, ours: Mapping[str, Sequence[Path]]) -> str:
        import pyarrow.parquet as pq

        sizes = {}
        with ThreadPoolExecutor(_READERS) as threads:
            for split in dict.fromkeys([*self._patterns, *ours]):
                if split in ours:
                    sizes[split] = _size(list(map(pq.read_metadata, ours[split])))
                else:
                    stated = self._stated_sizes.get(split)
                    sizes[split] = stated or _size(list(threads.map(self._footer, self._splits[split])))
        kept_bytes = sum(self.files[file].size for files in self._neighbours.values() for file in files)
        new_bytes = sum(file.stat().st_size for files in ours.values() for file in files)
        card = self._card_with_files()
        card.set_sizes(sizes, kept_bytes + new_bytes, keeps_features=bool(self._neighbours))
        card.describe(self._rows.splits, not self._neighbours, self._rows.tokenizer, self._rows.length)
        return card.content
