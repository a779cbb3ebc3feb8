"""Encode the manual's prose for the app's sample shards: python scripts/build_samples.py"""

import re
from pathlib import Path

import numpy as np

from shardlens import tokenizers
from shardlens.hosting.samples import IDS_FILE
from shardlens.shards.ragged import Array

if __name__ == "__main__":
    manual = "\n\n".join(page.read_text() for page in sorted(Path(__file__).parents[1].glob("docs/*.md")))
    blocks = re.sub(r"(?s)```.*?```", "", manual).replace("`", "").replace("*", "").split("\n\n")
    prose = [" ".join(block.split()) for block in blocks if len(block) > 150 and not re.search(r"[|<{\\]", block)]
    arrays: dict[str, Array] = {}
    for name in ("opt", "t5"):
        tokenizer = tokenizers.load(name)
        rows = tokenizer.encode(prose).wrap([], [tokenizer.roles.eos or 0])
        arrays |= {f"{name}_ids": rows.values.astype("<u2"), f"{name}_ends": rows.offsets[1:]}
    np.savez_compressed(IDS_FILE, allow_pickle=False, **arrays)
