"""The index files that Megatron-LM has left, each found by its description."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from shardlens.training.launch import (
    SPLIT_KEYS,
    USUAL_SPLIT,
    Cache,
    Draw,
    Launch,
)

_DESCRIPTION = "description.txt"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield str(value)


@dataclass(frozen=True)
class Caches:
    launch: Launch
    _described: dict[str, list[tuple[str, Mapping[str, Any]]]] = field(default_factory=dict)  # by folder

    def _descriptions(self, folder: str) -> list[tuple[str, Mapping[str, Any]]]:
        """Of each cache in a folder, with its files' stem. The newest is first, being most likely this version's."""
        if folder not in self._described:
            self._described[folder] = []
            files = Path(folder).glob(f"*Dataset-*-{_DESCRIPTION}")
            for file in sorted(filter(os.path.isfile, files), key=os.path.getmtime, reverse=True):
                with suppress(OSError, ValueError, RecursionError):  # then it is not the one that the trainer looks for
                    if isinstance(content := json.loads(file.read_bytes()), dict):
                        self._described[folder].append((str(file).removesuffix(_DESCRIPTION), content))
        return self._described[folder]

    def _describes(self, content: Mapping[str, Any], draw: Draw) -> bool:
        """The trainer hashes all of a description, but what it says of the tokenizer changes with each version."""
        wanted = {
            "class": "GPTDataset",
            "dataset_path": draw.source.path,
            "num_samples": draw.asked,
            "index_split": SPLIT_KEYS[draw.split],
            "random_seed": self.launch.seed,
            "sequence_length": draw.seq_length,
            "split": self.launch.given.text("split", USUAL_SPLIT) if self.launch.shares else None,
        }
        name, tokenizer = self.launch.vocabulary.spelled, content.get("tokenizer")
        is_same_tokenizer = not name or not tokenizer or name in _texts(tokenizer)
        return is_same_tokenizer and all(content.get(key) == value for key, value in wanted.items())

    def _cache_folder(self) -> str | None:
        return self.launch.start.locate(path) if (path := self.launch.given.text("data_cache_path")) else None

    def of_draw(self, draw: Draw) -> Cache | None:
        if self.launch.unknown_caches:
            return None
        folder = self._cache_folder() or os.path.join(draw.source.prefix, "cache", "GPTDataset_indices")
        for stem, content in self._descriptions(folder):
            if self._describes(content, draw):
                files = tuple(Path(f"{stem}{part}_index.npy") for part in ("document", "sample", "shuffle"))
                if all(map(os.path.isfile, files)):
                    return Cache(files, stem)
        return None

    def of_blend(self, draws: Sequence[Draw]) -> Cache | None:
        folder = None if self.launch.unknown_caches else self._cache_folder()
        for stem, content in self._descriptions(folder) if folder else ():
            with suppress(ValueError, TypeError, KeyError, AttributeError):  # then it describes something else
                is_same = all(self._describes(*pair) for pair in zip(content["datasets"], draws, strict=True))
                is_same = is_same and content["size"] == self.launch.available(draws)
                if is_same and np.allclose(content["weights"], self.launch.blend(draws).weights, 1e-12, 0):
                    files = tuple(Path(f"{stem}dataset_{name}.npy") for name in ("index", "sample_index"))
                    return Cache(files, stem) if all(map(os.path.isfile, files)) else None
        return None
