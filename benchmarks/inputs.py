"""Benchmark inputs, made from one JSON-lines file of real text."""

import json
import struct
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from shardlens import tokenizers
from shardlens.shards.ragged import Array, Ragged, positions_of

ROW, SMALL_TOKENS = 512, 500_000
RUN_SOURCES, RUN_BATCH, RUN_ITERATIONS, RUN_LENGTH = 20, 1024, 97_657, 2048  # 100 million samples


def texts_of(corpus: Path) -> list[str]:
    return [json.loads(line)["text"] for line in corpus.read_bytes().splitlines() if line.strip()]


def write_index(path: Path, lengths: Array, with_documents: bool) -> None:
    table = np.arange(len(lengths) + 1 if with_documents else 1, dtype="<i8")
    pointers = (np.cumsum(lengths, dtype=np.int64) - lengths) * 2
    with path.open("wb") as out:
        out.write(b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, len(lengths), len(table)))
        for column in (lengths.astype("<i4"), pointers, table):
            out.write(column.data)


def encoded(name: str, texts: list[str]) -> Ragged:
    tokenizer = tokenizers.load(name)
    parts = [tokenizer.encode_bulk(texts[start : start + 1000]) for start in range(0, len(texts), 1000)]
    rows = Ragged.join(parts).wrap([], [tokenizer.roles.eos or 0])
    return Ragged(rows.values.astype("<u2"), rows.offsets)


def write_pair(prefix: Path, rows: Ragged) -> None:
    rows.values.tofile(f"{prefix}.bin")
    write_index(Path(f"{prefix}.idx"), rows.lengths, with_documents=True)


def _remixed(rows: Ragged, tokens: int) -> Iterator[Ragged]:
    """No corpus at hand is gigabytes long, so each pass joins the first half of every document to the
    second half of another. The ids read as text, and no document repeats."""
    rng, count = np.random.default_rng(0), len(rows)
    halves = Ragged(rows.values, np.sort(np.append(rows.offsets, rows.offsets[:-1] + rows.lengths // 2)))
    while tokens > 0:
        mixed = halves.take(np.column_stack([2 * rng.permutation(count), 2 * rng.permutation(count) + 1]).ravel())
        offsets = mixed.offsets[::2][: np.searchsorted(mixed.offsets[::2], tokens) + 1]
        yield Ragged(mixed.values[: offsets[-1]], offsets)
        tokens -= offsets[-1]


def write_items(path: Path, strangers: list[str], known: list[str], count: int) -> None:
    """Questions of 45 words with answers of 10. One in a hundred is from the `known` texts."""
    rng, lines = np.random.default_rng(0), []
    for number in range(count):
        texts = strangers if number % 100 else known
        words = texts[rng.integers(len(texts))].split()
        words = words[rng.integers(max(len(words) - 55, 1)) :]
        lines.append(json.dumps({"question": " ".join(words[:45]), "answer": " ".join(words[45:55])}) + "\n")
    path.write_text("".join(lines))


def write_labelled(folder: Path, rows: Ragged, size: int) -> None:
    """As `save_to_disk` does, with `datasets`' own types. The first third of each example is its prompt."""
    import pyarrow as pa

    if (folder / "state.json").exists():
        return
    folder.mkdir(exist_ok=True)
    types = {"input_ids": np.int32, "attention_mask": np.int8, "labels": np.int64}
    schema = pa.schema({name: pa.list_(pa.from_numpy_dtype(dtype)) for name, dtype in types.items()})
    name, token_bytes = "data-00000-of-00001.arrow", sum(np.dtype(dtype).itemsize for dtype in types.values())
    with pa.ipc.new_stream(str(folder / name), schema) as out:
        for part in _remixed(rows, size // token_bytes):
            labels = part.values.astype(np.int64)
            labels[positions_of(part.offsets[:-1], part.lengths // 3)] = -100
            values = zip((part.values, np.ones(len(labels)), labels), types.values(), strict=True)
            lists = [pa.ListArray.from_arrays(part.offsets.astype(np.int32), it.astype(dtype)) for it, dtype in values]
            out.write_table(pa.table(lists, schema=schema), max_chunksize=1000)
    (folder / "dataset_info.json").write_text("{}")
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name}]}))


def write_large(prefix: Path, rows: Ragged, size: int, packed: bool = False) -> None:
    """About `size` bytes, unless an earlier run has left them."""
    if Path(f"{prefix}.idx").exists():
        return
    lengths = []
    with Path(f"{prefix}.bin").open("wb") as out:
        for part in _remixed(rows, size // 2):
            out.write(part.values.data)
            lengths.append(part.lengths)
        if packed:
            out.truncate(size // (2 * ROW) * 2 * ROW)
    write_index(
        Path(f"{prefix}.idx"),
        np.full(size // (2 * ROW), ROW) if packed else np.concatenate(lengths),
        not packed,
    )


def write_small(folder: Path, rows: Ragged, count: int) -> list[Path]:
    """Pairs of 1 MB, unless an earlier run has left them."""
    prefixes = [folder / f"shard_{number:04}" for number in range(count)]
    folder.mkdir(exist_ok=True)
    if not prefixes[-1].with_suffix(".idx").exists():
        shards = (
            part.between(start, stop)
            for part in _remixed(rows, 2 * count * SMALL_TOKENS)
            for start, stop in pairwise(np.searchsorted(part.offsets, range(0, part.offsets[-1], SMALL_TOKENS)))
        )
        for prefix, shard in zip(prefixes, shards, strict=False):
            write_pair(prefix, shard)
    return prefixes


def write_tuned(folder: Path, file: str) -> str:
    """With the tokens that a fine-tune adds, and saved again."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(file)
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", "[PAD]"])
    tokenizer.add_tokens(["<tool_call>", "</tool_call>", "<think>", "</think>"])
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def write_run(folder: Path, rows: Ragged) -> Path:
    """The sources are small and come round many times. The indexes are as long as for 205 billion new tokens."""
    folder.mkdir(exist_ok=True)
    for number in range(RUN_SOURCES):
        write_large(folder / f"source_{number}", rows, 50_000_000 + 1_000_000 * number)
    blend = " ".join(f"{number + 1} source_{number}" for number in range(RUN_SOURCES))
    (script := folder / "train.sh").write_text(
        f"torchrun pretrain_gpt.py --data-path {blend} --split 98,2,0 --seq-length {RUN_LENGTH} "
        f"--global-batch-size {RUN_BATCH} --train-iters {RUN_ITERATIONS} --eval-interval 1000 "
        "--tokenizer-type HuggingFaceTokenizer --tokenizer-model FacebookAI/roberta-base\n"
    )
    return script
