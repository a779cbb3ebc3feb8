"""The index files that Megatron-LM has left, each found by its description."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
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


def _descriptions(folder: str) -> dict[str, list[tuple[str, Any]]]:
    """By prefix, with their files' stems; a blend's under "". The newest is first, being most likely this version's."""
    found, files = defaultdict(list), Path(folder).glob(f"*Dataset-*-{_DESCRIPTION}")
    for file in sorted(filter(os.path.isfile, files), key=os.path.getmtime, reverse=True):
        with suppress(OSError, ValueError, RecursionError):  # then it is not the one that the trainer looks for
            if isinstance(content := json.loads(file.read_bytes()), dict):
                found[str(content.get("dataset_path", ""))].append((str(file).removesuffix(_DESCRIPTION), content))
    return found


class Caches:
    def __init__(self, launch: Launch, folder: str) -> None:
        """Without a folder for all, each source has its own."""
        self.launch, self._folder, self._descriptions = launch, folder, cache(_descriptions)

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

    def of_draw(self, draw: Draw) -> Cache | None:
        if self.launch.unknown_caches:
            return None
        folder = self._folder or os.path.join(draw.source.prefix, "cache", "GPTDataset_indices")
        for stem, content in self._descriptions(folder)[draw.source.path]:
            if self._describes(content, draw):
                files = tuple(Path(f"{stem}{part}_index.npy") for part in ("document", "sample", "shuffle"))
                if all(map(os.path.isfile, files)):
                    return Cache(files, stem)
        return None

    def of_blend(self, draws: Sequence[Draw]) -> Cache | None:
        for stem, content in self._descriptions(self._folder)[""] if self._folder else ():
            with suppress(ValueError, TypeError, KeyError, AttributeError):  # then it describes something else
                is_same = all(self._describes(*pair) for pair in zip(content["datasets"], draws, strict=True))
                is_same = is_same and content["size"] == self.launch.available(draws)
                if is_same and np.allclose(content["weights"], self.launch.blend(draws).weights, 1e-12, 0):
                    files = tuple(Path(f"{stem}dataset_{name}.npy") for name in ("index", "sample_index"))
                    return Cache(files, stem) if all(map(os.path.isfile, files)) else None
        return None
