"""Data under no known tokenizer, and what a repair keeps of it."""

import numpy as np

import shardlens
from support import texts
from support.shards import read_pair


def byte_documents(before=(), after=(256,)):
    return [[*before, *text.encode(), *after] for text in texts.prose()[:60]]


def codes(before, after, count=40):
    rng = np.random.default_rng(0)
    return [[*before, *rng.integers(16384, size=rng.integers(200, 400)).tolist(), *after] for _ in range(count)]


def kept(path="a"):
    """Nothing, where the repair refuses before it writes."""
    try:
        shardlens.repair(path, "out", force=True)
    except shardlens.ShardlensError as error:
        if "was still broken" in str(error):
            raise
        return []
    return read_pair("out")[0]


def repaired_stream(path="a.bin"):
    notes = shardlens.repair(path, "out").notes
    return np.fromfile("out.bin", "<u2").tolist(), " ".join(notes)


def bases(count):
    return np.random.default_rng(0).integers(4, size=count)


def words(count=300):
    """Numbered by frequency, as fairseq does, so that the commonest lie beside the marks."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(3, 5003)
    return [(4 + rng.choice(5000, rng.integers(40, 300), p=shares / shares.sum())).tolist() for _ in range(count)]


def speech(seed, count=40):
    """Units that each last a while, with pauses of 0. Documents end with 500."""
    rng = np.random.default_rng(seed)

    def utterance():
        units = rng.integers(1, 500, 60) * (rng.random(60) > 0.15)
        return np.repeat(units, np.where(units, rng.integers(1, 5, 60), rng.integers(5, 60, 60))).tolist()

    return [[*utterance(), 500] for _ in range(count)]
