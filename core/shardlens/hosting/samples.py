"""Small shards to try the app on, made offline from the ids of this project's own manual."""

import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import platformdirs

from shardlens import formats
from shardlens.errors import system_errors
from shardlens.shards.batch import Batch
from shardlens.storage import files
from shardlens.transforms.volumes import Volumes

IDS_FILE = Path(__file__).with_name("sample_ids.npz")
SAMPLES = {  # name: what it shows, and the tokenizer that it claims
    "healthy": ("Nothing wrong", "opt"),
    "cut-short": ("A download that stopped early", "opt"),
    "wrong-width": ("32-bit ids declared as 16-bit", "opt"),
    "wrong-tokenizer": ("Said to be LLaMA-2, but it isn't", "llama2"),
}


def _pair(name: str, scratch: Path) -> tuple[bytes, bytes]:
    with np.load(IDS_FILE, allow_pickle=False) as stored:
        ids, ends = (stored[f"{'t5' if name == 'wrong-tokenizer' else 'opt'}_{part}"] for part in ("ids", "ends"))
    volumes = Volumes(scratch, formats.WRITERS["megatron"], np.dtype("<u2"), None, True)
    volumes.append(name, Batch(ids, ends, np.arange(1, len(ends) + 1)))
    data, index = (path.read_bytes() for path in volumes.writer.finish(volumes.staged(name)).values())
    if name == "cut-short":
        data = data[: len(data) // 5 * 2]
    return (ids.astype("<i4").tobytes() if name == "wrong-width" else data), index


@system_errors()
def sample_shard(name: str) -> str:
    """The path of a sample, which is written on first use."""
    folder = platformdirs.user_cache_path("shardlens") / f"samples-{metadata.version('shardlens')}"
    if not (folder / f"{name}.idx").exists() or not (folder / f"{name}.bin").exists():
        with tempfile.TemporaryDirectory() as scratch:
            data, index = _pair(name, Path(scratch))
        files.write_outputs({folder / f"{name}.bin": data, folder / f"{name}.idx": index}, overwrite=True)
    return str(folder / f"{name}.idx")
