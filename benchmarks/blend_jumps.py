"""Does a jump into a blend land where the plain loop does? python benchmarks/blend_jumps.py

The plain loop runs for 400 random blends at once, over a million positions, of which 12 are compared.
"""

import numpy as np

from shardlens.dataset.passes import Span
from shardlens.training.blend import Blend, normalized

BLENDS, MOST_SOURCES, POSITIONS, COMPARED = 400, 40, 1_000_000, 12

if __name__ == "__main__":
    rng, blends = np.random.default_rng(0), []
    for number in range(BLENDS):
        count = rng.integers(2, MOST_SOURCES + 1)
        kinds = (rng.random(count) + 0.01, rng.integers(1, 10, count), np.ones(count), 10 ** -rng.uniform(0, 3, count))
        blends.append(Blend(normalized(normalized(kinds[number % len(kinds)].astype(float)))))
    weights = np.array([np.pad(blend.weights, (0, MOST_SOURCES - len(blend.weights))) for blend in blends])
    taken, rows, wrong = np.where(weights > 0, 0, np.inf), np.arange(BLENDS), np.intp(0)
    compared = set(rng.choice(POSITIONS, COMPARED, replace=False).tolist())
    for position in range(POSITIONS):
        sources = (weights * max(position, 1) - taken).argmax(axis=1)
        if position in compared:
            jumped = np.array([np.concatenate(blend.picks(Span(position, position + 1))) for blend in blends])
            wrong += np.count_nonzero((jumped != np.column_stack([sources, taken[rows, sources]])).any(axis=1))
        taken[rows, sources] += 1
    print(f"{wrong} of {BLENDS * COMPARED:,} jumps differ from the plain loop")
