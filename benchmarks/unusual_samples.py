"""Does a bad sample come first in its batch? python benchmarks/unusual_samples.py CORPUS.jsonl WORK_DIR

In each batch of 1,024 samples, a quarter or all of one is replaced, in a pair that this script makes.
"""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np

import inputs
import shardlens
from shardlens import tokenizers
from shardlens.shards.ragged import Array

BATCH, ITERATIONS = 1024, 12
OTHER_SCRIPT = "ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ ᎠᏂᏴᏫᏯ ᎤᏂᏬᏂᎯᏍᏗ ᎨᏒᎢ ᎡᎶᎯ ᏅᏙ ᎠᎹ ᎠᏥᎸ ᏧᎾᏕᎶᏆᏍᏗ ᎪᏪᎵ ᏍᎦᏚᎩ ᎦᏚᎲ ᎠᏓᏍᎬ ᏒᎯᏱ ᎤᏂᏣᏔ".split()  # noqa: SIM905


def faults(name: str, texts: list[str], length: int, rng: np.random.Generator) -> dict[str, Array]:
    own, other = tokenizers.load(name), tokenizers.load("neox" if name == "gpt2" else "gpt2")
    english = " ".join(text for text in texts if text.isascii() and ". The " in text)[:40_000]
    accented = english.replace("e", "é").replace("'", "’").encode().decode("cp1252", "replace")
    found = {
        "one id, over and over": np.full(length, 1000),
        "a loop": np.resize(own.encode([english[:40]]).values, length),
        "random ids": rng.integers(own.size, size=length),
        "another tokenizer's ids": other.encode([english]).values % own.size,
        "wrong encoding": own.encode([accented]).values,
        "a script that is not in the run": own.encode([" ".join(rng.choice(OTHER_SCRIPT, length))]).values,
    }
    return {kind: ids[:length] for kind, ids in found.items()}


def trial(name: str, texts: list[str], length: int, tally: dict[str, Counter[str]]) -> float:
    """Gives the share of the sound samples that were marked."""
    rng = np.random.default_rng(length)
    inputs.write_large(prefix := Path(f"{name}-{length}"), inputs.encoded(name, texts), 3 * ITERATIONS * BATCH * length)
    words = f"--data-path {prefix} --split 100 --seq-length {length}"
    words += f" --global-batch-size {BATCH} --train-iters {ITERATIONS + 1}"
    ids, starts = np.memmap(f"{prefix}.bin", "<u2", "r+"), shardlens.open_dataset(prefix).sequences
    offsets, marked = np.cumsum([0, *map(len, starts)]), []
    planted = [(kind, share, bad) for share in (1, 4) for kind, bad in faults(name, texts, length, rng).items()]
    for iteration, (kind, share, bad) in enumerate(planted, 2):
        samples = shardlens.step((), iteration, name, arguments=words.split()).steps[0].samples
        marked += [bool(sample.unusual) for sample in samples]
        pieces = samples[place := int(rng.integers(BATCH))].pieces
        places = np.concatenate([offsets[it.sequence] + it.offset + np.arange(it.tokens) for it in pieces])[
            : length // share
        ]
        sound, ids[places] = ids[places], bad[: len(places)]
        ranked = shardlens.step((), iteration, name, arguments=words.split()).steps[0].unusual_first
        ids[places], rank = sound, [number for number, sample in ranked if sample.unusual]
        tally.setdefault(f"{kind}, {'all' if share == 1 else 'a quarter'}", Counter()).update(
            tried=1, marked=place in rank, first=rank[:1] == [place], top=place in rank[:10]
        )
    return float(np.mean(marked))


if __name__ == "__main__":
    corpus, tallies = inputs.texts_of(Path(sys.argv[1])), dict[str, Counter[str]]()
    os.makedirs(sys.argv[2], exist_ok=True)
    os.chdir(sys.argv[2])
    for tokenizer in ("gpt2", "neox", "llama2"):
        for tokens in (1024, 2048):
            print(
                f"{tokenizer}, {tokens} tokens: {trial(tokenizer, corpus, tokens, tallies):.1%} of sound samples marked"
            )
    print("| fault | tried | marked | among the first ten | first |")
    for fault, counts in tallies.items():
        print(f"| {fault} | {counts['tried']} | {counts['marked']} | {counts['top']} | {counts['first']} |")
