"""Small shards to try the app on, made offline from the ids of this project's own manual."""

import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import platformdirs

from shardlens import formats
from shardlens.errors import system_errors
from shardlens.shards.batch import Batch
from shardlens.shards.columns import ATTENTION_MASK, IGNORED_LABEL, LABELS
from shardlens.shards.ragged import Array
from shardlens.storage.writing import files
from shardlens.transforms.volumes import Volumes

IDS_FILE = Path(__file__).with_name("sample_ids.npz")
SAMPLES = {  # name: what it shows, and the tokenizer that it claims
    "healthy": ("Nothing wrong", "opt"),
    "cut-short": ("A download that stopped early", "opt"),
    "wrong-width": ("32-bit ids declared as 16-bit", "opt"),
    "wrong-tokenizer": ("Said to be LLaMA-2, but it isn't", "llama2"),
    "never-stops": ("Fine-tuning data whose end mark is masked", "opt"),
}


def stored(prefix: str, *parts: str) -> list[Array]:
    with np.load(IDS_FILE, allow_pickle=False) as arrays:
        return [arrays[f"{prefix}_{part}"] for part in parts]


def _masked_table() -> bytes:
    """As a collator leaves examples when the pad is the end mark: it masks every token that has the pad's id."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    ids, ends, prompts = stored("tuning", "ids", "ends", "prompts")
    lengths, end_mark = np.diff(ends, prepend=0), ids[-1]
    places = np.arange(lengths.max())
    rows, mask = np.full((len(ends), len(places)), end_mark, np.int32), places < lengths[:, None]
    rows[mask] = ids
    labels = np.where((places < prompts[:, None]) | (rows == end_mark), IGNORED_LABEL, rows)
    columns: dict[str, Array] = {"input_ids": rows, ATTENTION_MASK: mask.astype(np.int8), LABELS: labels}
    pq.write_table(pa.table({name: list(values) for name, values in columns.items()}), sink := pa.BufferOutputStream())
    return bytes(sink.getvalue())


def pair_of(name: str, ids: Array, ends: Array, scratch: Path) -> list[bytes]:
    """The contents of a .bin and an .idx."""
    volumes = Volumes(scratch, formats.WRITERS["megatron"], np.dtype("<u2"), None, True)
    volumes.append(name, Batch(ids, ends, np.arange(1, len(ends) + 1)))
    return [path.read_bytes() for path in volumes.writer.finish(volumes.staged(name)).values()]


def folder() -> Path:
    return platformdirs.user_cache_path("shardlens") / f"samples-{metadata.version('shardlens')}"


def _pair(name: str, scratch: Path) -> tuple[bytes, bytes]:
    ids, ends = stored("t5" if name == "wrong-tokenizer" else "opt", "ids", "ends")
    data, index = pair_of(name, ids, ends, scratch)
    if name == "cut-short":
        data = data[: len(data) // 5 * 2]
    return (ids.astype("<i4").tobytes() if name == "wrong-width" else data), index


@system_errors()
def sample_shard(name: str) -> str:
    """The path of a sample, which is written on first use."""
    if name == "never-stops":
        if not (table := folder() / f"{name}.parquet").exists():
            files.write_outputs({table: _masked_table()}, overwrite=True)
        return str(table)
    if not (folder() / f"{name}.idx").exists() or not (folder() / f"{name}.bin").exists():
        with tempfile.TemporaryDirectory() as scratch:
            data, index = _pair(name, Path(scratch))
        files.write_outputs({folder() / f"{name}.bin": data, folder() / f"{name}.idx": index}, overwrite=True)
    return str(folder() / f"{name}.idx")
