"""Accuracy and false alarms on held-out text: python benchmarks/identification.py TEXT_DIR

TEXT_DIR comes from scripts/reference_text.py. The score's weights were fitted on every other
held-out file; only the rest are measured here. Tokenizers that don't load are left out, and named.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "scripts"))
import shardlens
from held_out import SIZES, Sources, halves, samples
from reference_text import UNSEEN_LANGUAGES, read_folder
from shardlens import tokenizers
from shardlens.formats import WRITERS
from shardlens.shards.batch import Batch
from shardlens.shards.shard import dtype_for
from shardlens.tokenizers import Tokenizer, catalogue
from shardlens.tokenizers.identification import ranking
from shardlens.transforms.volumes import Volumes


def train_strangers(reference: dict[str, list[str]], folder: Path) -> list[str]:
    from sentencepiece import SentencePieceTrainer
    from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer

    english = [text for name, texts in reference.items() if name.endswith((".en", ".code")) for text in texts[:100]]
    mixed = [text for texts in reference.values() for text in texts[:8]]
    trainees = (
        (ByteLevelBPETokenizer(), english, 20_000),
        (ByteLevelBPETokenizer(), mixed, 30_000),
        (BertWordPieceTokenizer(), mixed, 24_000),
    )
    for number, (trainee, texts, size) in enumerate(trainees):
        trainee.train_from_iterator(texts, vocab_size=size, show_progress=False)
        trainee.save(str(folder / f"{number}.json"))
    lines = (line for text in mixed for line in text.splitlines())
    SentencePieceTrainer.train(
        sentence_iterator=lines,
        model_prefix=folder / "3",
        vocab_size=16_000,
        model_type="bpe",
        byte_fallback=True,
        minloglevel=2,
    )
    return [*(str(folder / f"{number}.json") for number in range(3)), str(folder / "3.model")]


def alarms(tokenizer: Tokenizer, texts: list[str], folder: Path) -> list[str]:
    """Of a healthy shard of these texts, checked with and without its tokenizer's name."""
    rows = tokenizer.encode(texts).wrap([], [tokenizer.roles.eos or 0])
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        volumes = Volumes(Path(scratch), WRITERS["megatron"], dtype_for(tokenizer.size), None, True)
        volumes.append("shard", Batch.of(rows))
        for extension, path in volumes.writer.finish(volumes.staged("shard")).items():
            path.rename(Path(scratch, f"healthy{extension}"))
        reports = [shardlens.check(Path(scratch, "healthy"), stated) for stated in (None, tokenizer.name)]
    return [found.code for report in reports for found in report.findings if found.severity != "note"]


def measure(name: str, held_out: Sources, folder: Path, tally: Counter[tuple[str, int, bool]]) -> None:
    tokenizer, known = tokenizers.load(name), name in catalogue.CATALOGUE
    for label, runs in samples(tokenizer, held_out):
        groups = ["catalogue"] if known else ["unknown tokenizers give null"]
        if known and label.partition(".")[2] in UNSEEN_LANGUAGES:
            groups.append("unseen languages")
        for size, ids in zip(SIZES, runs, strict=True):
            ranked = ranking.rank(ids)
            named = ranked.best.profile.name if ranked.best else None
            right = name in (named, *ranked.same_ids) if known else named is None
            for group in groups:
                tally[group, size, right] += 1
            if known:
                tally["catalogue, never a wrong name", size, right or named is None] += 1
        if known:
            raised = alarms(tokenizer, held_out[label], folder)
            tally["healthy", 0, not raised] += 1
            if raised:
                print(f"false alarm: {name} on {label}: {raised}")


def main(root: Path) -> None:
    _, held_out = halves(root)
    tally: Counter[tuple[str, int, bool]] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for name in (*catalogue.CATALOGUE, *train_strangers(read_folder(root / "reference"), Path(scratch))):
            try:
                measure(name, held_out, Path(scratch), tally)
            except shardlens.ShardlensError as error:
                print(f"left out: {error.message}")
    print(f"{len(held_out)} held-out sources\n| | " + " | ".join(f"{size:,} ids" for size in SIZES) + " | samples |")
    for group in dict.fromkeys(group for group, size, _ in tally if size):
        total = tally[group, SIZES[0], True] + tally[group, SIZES[0], False]
        print(
            f"| {group} | " + " | ".join(f"{tally[group, size, True] / total:.1%}" for size in SIZES) + f" | {total} |"
        )
    print(
        f"false alarms: {tally['healthy', 0, False]} of "
        f"{tally['healthy', 0, False] + tally['healthy', 0, True]} healthy shards"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
