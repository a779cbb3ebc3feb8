"""A part's result on its way from a cluster's worker: through a file, so that no ids pass through the scheduler."""

import json
import uuid
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from shardlens.formats.staged import as_stream, from_stream
from shardlens.shards.batch import Batch


def saved(batch: Batch, folder: Path) -> Path:
    """Each attempt has a file of its own."""
    path = folder / f"{uuid.uuid4().hex}.npz"
    described = json.dumps([batch.counts, list(batch.columns)]).encode()
    fields = b"" if batch.fields is None else as_stream(batch.fields)
    arrays = [np.frombuffer(content, np.uint8) for content in (described, batch.text, fields)]
    modes = [] if batch.modes is None else [batch.modes]
    np.savez(path, *arrays, batch.ids, batch.ends, batch.documents, *batch.columns.values(), *modes, allow_pickle=False)
    return path


def loaded(path: Path) -> Batch:
    with np.load(path, allow_pickle=False) as stored:
        described, text, fields, ids, ends, documents, *rest = stored.values()
    counts, names = json.loads(described.tobytes())
    modes = rest.pop() if len(rest) > len(names) else None
    table = from_stream(fields.tobytes()) if len(fields) else None
    return Batch(
        ids, ends, documents, dict(zip(names, rest, strict=True)), modes, table, text.tobytes(), Counter(counts)
    )


def through_file(work: Callable[[], Batch], folder: Path) -> Path:
    return saved(work(), folder)


def collected(result: Batch | Path) -> Batch:
    if isinstance(result, Batch):
        return result
    batch = loaded(result)
    result.unlink()
    return batch
