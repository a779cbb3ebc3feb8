"""A small training run to try the app on: three sources, a launch script, and a made-up log with a spike."""

import tempfile
from pathlib import Path

import numpy as np

from shardlens.commands.runs import plan_of
from shardlens.errors import system_errors
from shardlens.hosting import samples
from shardlens.shards.ragged import Ragged
from shardlens.storage.writing import files
from shardlens.training.order import Order

_SCRIPT = """#!/bin/bash
#SBATCH --job-name=sample
#SBATCH --nodes=1 --gpus-per-node=2

BLEND=(
    0.65 manual_text_document
    0.17 scraped_text_document
    0.18 notes_text_document  # small, so it comes round often
)

srun torchrun --nnodes "$SLURM_NNODES" --nproc-per-node 2 pretrain_gpt.py \\
    --data-path "${BLEND[@]}" --split 100,0,0 --eval-iters 0 --eval-interval 100 \\
    --tokenizer-type HuggingFaceTokenizer --tokenizer-model FacebookAI/roberta-base \\
    --seq-length 64 --micro-batch-size 4 --global-batch-size 8 --train-iters "${ITERATIONS:-36}"
"""
_DOCUMENTS = {"manual": slice(0, 88), "scraped": slice(88, 128), "notes": slice(128, None)}
_LOOP_IDS, _LOOP_TURNS = 5, 18  # of the one bad document


def _pairs(scratch: Path) -> dict[str, bytes]:
    ids, ends = samples.stored("opt", "ids", "ends")
    documents, found = list(Ragged(ids, np.append(0, ends))), dict[str, bytes]()
    for name, part in _DOCUMENTS.items():
        loop = [np.append(np.tile(ids[:_LOOP_IDS], _LOOP_TURNS), ids[-1])] * (name == "scraped")
        rows = Ragged.of_arrays([*loop, *documents[part]])
        pair = samples.pair_of(name, rows.values, rows.offsets[1:], scratch)
        found |= dict(zip((f"{name}_text_document.bin", f"{name}_text_document.idx"), pair, strict=True))
    return found


def _log(script: Path) -> bytes:
    """The loss leaps by how much of the bad document a batch has."""
    order = Order.of(plan_of(script, (), {"ITERATIONS": 36}, None))
    schedule, lines = order.plan.launch.schedule, ["These losses are made up: no model was trained."]
    for iteration in range(1, schedule.iterations + 1):
        drawn = (order.read(*pick) for pick in order.picks(order.positions(iteration)).tolist())
        looping = sum(piece.tokens for it in drawn for piece in it.pieces if (it.number, piece.sequence) == (1, 0))
        loss = 6 + 4 * np.exp(-iteration / 20) + np.sin(iteration * 2.1) / 30 + looping / 25
        lines.append(f" iteration {iteration:8}/{schedule.iterations:8} | lm loss: {loss:.6E} |")
    return "\n".join([*lines, ""]).encode()


@system_errors()
def sample_run() -> tuple[str, str]:
    """The paths of its script and its log, which are written on first use."""
    script, log = (samples.folder() / "run" / name for name in ("train.sh", "train.log"))
    with tempfile.TemporaryDirectory() as scratch:
        contents = {script.with_name(name): content for name, content in _pairs(Path(scratch)).items()}
    if not all(path.exists() for path in (*contents, script, log)):
        files.write_outputs({**contents, script: _SCRIPT.encode()}, overwrite=True)
        files.write_outputs({log: _log(script)}, overwrite=True)
    return str(script), str(log)
