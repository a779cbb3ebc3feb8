"""Check healthy datasets and repair damaged ones.

For the figures: python -m support.generated.trials FIRST_SEED COUNT [TEXT]
"""

import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import shardlens
from support.generated import damage as faults
from support.generated.healthy import healthy
from support.generated.judging import WRONG, cut_share, judged
from support.generated.layouts import WRITERS
from support.shards import joined, read_pair

RAW_LAYOUTS = ("megatron", "megatron", "megatron", *(name for name in WRITERS if name != "parquet"))
FAILURES = ("false alarm", WRONG, "output is broken")
LARGE_ONE_IN = 5
CUT_SHARE, SAMPLING_ERROR = 0.1, 0.03
CUT_FOUND, CUT_MISSED = "a tenth or more are cut, and it says so", "a tenth or more are cut, and it is silent"


@dataclass
class Trial:
    seed: int
    outcome: str
    about: str
    kept: float = 0  # the share of the original's ids


def check_healthy(seed, text_folder=None, large=False):
    with tempfile.TemporaryDirectory() as folder:
        dataset = healthy(seed, folder, text_folder, large=large)
        report = shardlens.check(dataset.path, **dataset.options)
    alarms = {found.code: found.message for found in report.findings if found.severity != "note"}
    about, share = f"{dataset.choices} {dataset.options} {alarms}", cut_share(dataset)
    if [*alarms] == ["truncated-documents"] and share >= CUT_SHARE - SAMPLING_ERROR:
        return Trial(seed, CUT_FOUND, about)
    return Trial(seed, "false alarm" if alarms else CUT_MISSED if share >= CUT_SHARE else "ok", about)


def _written(output):
    """The sequences, read without shardlens. A layout with no index gives one."""
    path, dtype = Path(output.path), np.dtype(output.dtype)
    if output.format in ("megatron", "fairseq"):
        return read_pair(path)[0]
    ids = np.fromfile(path, dtype, offset=1024 * (output.format == "llmc"))
    ends = np.fromfile(f"{path}.index", "<i8") if output.format == "datatrove" else [len(ids)]
    return [row.tolist() for row in np.split(ids, ends[:-1])]


def repair_damaged(seed, text_folder=None):
    with tempfile.TemporaryDirectory() as folder:
        dataset = healthy(seed, folder, text_folder, RAW_LAYOUTS)
        damaged = faults.damage(dataset, seed)
        about = f"{damaged.description}: {dataset.choices} {dataset.options}"
        try:
            result = shardlens.repair(dataset.path, f"{folder}/out/data", force=True, **dataset.options)
        except shardlens.ShardlensError as error:
            return Trial(seed, "refused", f"{about} {error}")
        (output,) = result.outputs
        kept = [row for row in _written(output) if row]
        if shardlens.check(output.path, **dataset.options).verdict == "broken":
            return Trial(seed, "output is broken", about)
        has_index = shardlens.check(dataset.path, quick=True).shards[0].sequences not in (None, 1)
    is_cut_at_marks = not has_index or any("Rebuild the index" in note for note in result.notes)
    outcome = judged(dataset, damaged, kept, is_cut_at_marks) if kept else "refused"
    return Trial(seed, outcome, about, len(joined(kept)) / len(joined(dataset.sequences)))


def _summary(trials):
    for trial in trials:
        if trial.outcome in FAILURES:
            print(trial)
    for outcome, count in Counter(trial.outcome for trial in trials).most_common():
        kept = np.median([trial.kept for trial in trials if trial.outcome == outcome])
        print(f"{count:6,}  {outcome}" + f" (median share kept: {kept:.1%})" * bool(kept))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    with ProcessPoolExecutor() as pool:
        large = partial(check_healthy, large=True)
        for trial, seeds in ((check_healthy, count), (large, count // LARGE_ONE_IN), (repair_damaged, count)):
            run = partial(trial, text_folder=sys.argv[3] if sys.argv[3:] else None)
            _summary(list(pool.map(run, range(first, first + seeds), chunksize=25)))
