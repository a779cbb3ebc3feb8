"""Samples of the held-out text, drawn in the same way for fitting and for measuring."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reference_text import read_folder
from shardlens.shards.ragged import Array
from shardlens.tokenizers import Tokenizer

SIZES = (64, 256, 1024, 2048)  # ids in a sample
DOCUMENTS = 30  # read from each source
MOST_UNKNOWN = 0.04  # with a larger share of unknowns the text is lost, not tokenized

Sources = dict[str, list[str]]  # documents, by label and language


def halves(root: Path) -> tuple[Sources, Sources]:
    """The sources to tune on, and those to measure on."""
    sources = [(label, texts[:DOCUMENTS]) for label, texts in read_folder(root / "held-out").items()]
    return dict(sources[0::2]), dict(sources[1::2])


def samples(tokenizer: Tokenizer, sources: Sources, seed: int = 1) -> Iterator[tuple[str, list[Array]]]:
    """For each source that the tokenizer can spell: its label, and a random run of ids of each size."""
    rng = np.random.default_rng(seed)
    for label, texts in sources.items():
        ids = tokenizer.encode(texts).values.astype(np.int64)
        if len(ids) > max(SIZES) and np.mean(ids == tokenizer.roles.unk) <= MOST_UNKNOWN:
            starts = [rng.integers(len(ids) - size) for size in SIZES]
            yield label, [ids[start : start + size] for start, size in zip(starts, SIZES, strict=True)]
