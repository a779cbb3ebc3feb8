"""Check generated fine-tuning data: python -m support.generated.tuning_trials FIRST_SEED COUNT"""

import sys
import tempfile
from collections import Counter

import numpy as np

import shardlens
from support.generated.tuning import PACKINGS, STYLES, tuned
from support.labelled import TABLES
from support.shards import faults

UNWRAPPED = [packing for packing in PACKINGS if packing != "wrapped"]
SINGLE = [packing for packing in UNWRAPPED if not packing.startswith("packed")]
PROMPTED = {"trained": ["answers", "last answer"], "styles": [it for it in STYLES if it[1] != "pretraining"]}
LABELS = {"record": ["labels"], "layout": [*TABLES, "neox"]}
# The code to expect, and the choices under which the fault is one.
FAULTS = {
    "all masked": ("labels-all-masked", {}),
    "answers cut off": ("untrained-examples", {"packing": SINGLE, **PROMPTED}),
    "end mark masked": ("end-mark-untrained", {"record": ["labels", "completion_mask", "assistant_masks"]}),
    "no end mark": ("end-mark-untrained", {"packing": UNWRAPPED, "pad": ["own"], **PROMPTED}),
    "shifted": ("labels-shifted", LABELS),
    "padding trained": ("padding-trained", {"packing": ["padded", "padded by batch"], "record": ["labels"]}),
    "labels changed": ("labels-mismatch", LABELS),
    "text hidden": ("mask-mismatch", {"packing": ["padded", "padded by batch"], "mask": ["zeros"], "layout": TABLES}),
    "other positions": (
        "mask-mismatch",
        {"packing": ["packed"], "edges": [("position_ids",), ("seq_lengths", "position_ids")], "layout": TABLES},
    ),
}


def with_fault(seed, folder, fault):
    rng = np.random.default_rng(seed)
    fixed = {name: options[rng.integers(len(options))] for name, options in FAULTS[fault][1].items()}
    if "styles" in fixed:
        fixed["vocabulary"], fixed["style"] = fixed.pop("styles")
    return tuned(seed, folder, fault, **fixed)


def surprises(seed, fault=None):
    """None where a check gives just the expected errors and warnings; otherwise what it gave, and on what."""
    with tempfile.TemporaryDirectory() as folder:
        data = with_fault(seed, folder, fault) if fault else tuned(seed, folder)
        report = shardlens.check(data.path, **data.options)
    if faults(report) == ([FAULTS[fault][0]] if fault else []):
        return None
    return [found.code + ": " + found.message for found in report.findings if found.severity != "note"], data.choices


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    outcomes = Counter()
    for seed in range(first, first + count):
        for fault in (None, [*FAULTS][seed % len(FAULTS)]):
            found = surprises(seed, fault)
            outcomes[fault or "healthy", "as expected" if found is None else "otherwise"] += 1
            if found:
                print(seed, fault, *found)
    for (fault, outcome), number in sorted(outcomes.items()):
        print(f"{fault}: {number} {outcome}")
