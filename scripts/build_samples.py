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
    # Each paragraph's first sentence asks for the rest.
    pairs = [(first, rest) for first, _, rest in (text.partition(". ") for text in prose) if rest]
    tokenizer = tokenizers.load("opt")
    prompts = [f"Question: What does the manual say after “{first}”?\nAnswer:" for first, _ in pairs]
    rows = tokenizer.encode([f"{prompt} {rest}" for prompt, (_, rest) in zip(prompts, pairs, strict=True)])
    rows = rows.wrap([], [tokenizer.roles.eos or 0])
    arrays |= {"tuning_ids": rows.values.astype("<u2"), "tuning_ends": rows.offsets[1:]}
    arrays["tuning_prompts"] = tokenizer.encode(prompts).lengths
    np.savez_compressed(IDS_FILE, allow_pickle=False, **arrays)
