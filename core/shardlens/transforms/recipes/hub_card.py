"""A dataset's card with new splits in it. All else that it says is kept."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardlens.transforms.recipes.hub_layout import DEFAULT, Config, Splits

FILE, COLUMN = "README.md", "tokens"
_ABOUT_ALL = re.compile(r"Tokenized with `.*`\. The column `tokens` holds rows of \d+ ids\.")
_ABOUT_ROWS = (
    "Each row starts with BOS and then repeats the last id of the row before; documents end with the end mark."
)


@dataclass(frozen=True)
class Size:
    rows: int
    bytes: int  # in memory


def _listed(entries: Any) -> list[dict[str, Any]]:
    return [entries] if isinstance(entries, dict) else list(entries or ())


def _is_default(entry: Config) -> bool:
    return bool(entry.get("config_name", DEFAULT) == DEFAULT)


def _with_default(entries: Sequence[Config], new: Config) -> list[Config]:
    kept = [new if _is_default(entry) else entry for entry in entries]
    return kept if any(map(_is_default, entries)) else [*kept, new]


class Card:
    def __init__(self, content: str) -> None:
        from huggingface_hub import DatasetCard

        self._card = DatasetCard(content)
        self.configs: Sequence[Config] = _listed(self._card.data.get("configs")) or [{"config_name": DEFAULT}]
        self._infos = _listed(self._card.data.get("dataset_info"))
        self._info = next(filter(_is_default, self._infos), {})

    @property
    def content(self) -> str:
        return str(self._card)

    @property
    def default(self) -> Config:
        return next(filter(_is_default, self.configs), {"config_name": DEFAULT, "data_files": []})

    @property
    def others(self) -> list[Config]:
        return [config for config in self.configs if not _is_default(config)]

    @property
    def only_config(self) -> str | None:
        """The name of one that is the default only because it is alone."""
        return self.others[0]["config_name"] if len(self.configs) == len(self.others) == 1 else None

    @property
    def sizes(self) -> dict[str, Size]:
        stated = (split for split in self._info.get("splits") or () if {"num_examples", "num_bytes"} <= set(split))
        return {split["name"]: Size(split["num_examples"], split["num_bytes"]) for split in stated}

    def set_files(self, patterns: Splits) -> None:
        files = [{"split": split, "path": paths[0] if len(paths) == 1 else paths} for split, paths in patterns.items()]
        # `load_dataset` works the format out from the patterns alone, so they must not depend on a folder.
        kept = {key: value for key, value in self.default.items() if key != "data_dir"}
        self.configs = self._card.data["configs"] = _with_default(self.configs, kept | {"data_files": files})

    def set_sizes(self, sizes: Mapping[str, Size], download_size: int, keeps_features: bool) -> None:
        """`load_dataset` refuses a dataset whose splits or numbers of rows are not the ones stated."""
        info = {key: value for key, value in self._info.items() if key not in ("size_in_bytes", "download_checksums")}
        if not (keeps_features and info.get("features")):
            info["features"] = [{"name": COLUMN, "list": "int64"}]
        info["splits"] = [{"name": name, "num_bytes": it.bytes, "num_examples": it.rows} for name, it in sizes.items()]
        info |= {"download_size": download_size, "dataset_size": sum(size.bytes for size in sizes.values())}
        infos = _with_default(self._infos, info)
        self._card.data["dataset_info"] = info if len(infos) == 1 else [{"config_name": DEFAULT, **it} for it in infos]

    def describe(self, splits: Sequence[str], are_all: bool, tokenizer: str, row_length: int) -> None:
        """Only an empty text, or what an earlier upload wrote, is changed."""
        about_all = f"Tokenized with `{tokenizer}`. The column `{COLUMN}` holds rows of {row_length} ids."
        text = self._card.text if self._card.text.strip() else f"\n{about_all * are_all}\n{_ABOUT_ROWS}\n"
        if _ABOUT_ROWS not in text:
            return
        for split in splits:
            text = re.sub(rf"\nThe split `{re.escape(split)}` is tokenized with .*\n", "", text)
        if are_all:
            text = _ABOUT_ALL.sub(lambda _: about_all, text)
        if about_all not in text:
            about = f"is tokenized with `{tokenizer}`, in rows of {row_length} ids."
            text += "".join(f"\nThe split `{split}` {about}\n" for split in splits)
        self._card.text = text
