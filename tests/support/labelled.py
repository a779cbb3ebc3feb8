"""Write columns of lists in each layout that can hold labels. Each writer gives the path to check."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support import tables
from support.shards import joined, write_pair


def parquet(folder, columns):
    pq.write_table(pa.table(columns), Path(folder, "data.parquet"), row_group_size=50)
    return Path(folder, "data.parquet")


def arrow(folder, columns):
    import datasets

    datasets.disable_progress_bars()
    datasets.Dataset.from_dict(columns).save_to_disk(
        Path(folder, "data"), num_shards=min(2, *map(len, columns.values()))
    )
    return Path(folder, "data")


def jsonl(folder, columns):
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return tables.write_lines(Path(folder, "data.jsonl"), records)


def mds(folder, columns):
    return tables.write_mds(Path(folder, "data"), {name: ("ndarray:int32", rows) for name, rows in columns.items()}, 2)


def neox(folder, columns):
    write_pair(Path(folder, "data_text_label_document"), columns["labels"], "int32")
    return write_pair(Path(folder, "data_text_document"), columns["input_ids"], "int32")


def datatrove(folder, columns):
    rows = columns["input_ids"]
    np.cumsum([*map(len, rows)], dtype="<u8").tofile(Path(folder, "data.ds.index"))
    (np.array(joined(columns["labels"])) >= 0).tofile(Path(folder, "data.ds.loss"))
    np.array(joined(rows), "<u2").tofile(Path(folder, "data.ds"))
    return Path(folder, "data.ds")


WRITERS = {writer.__name__: writer for writer in (parquet, arrow, jsonl, mds, neox, datatrove)}
TABLES = [name for name in WRITERS if name not in ("neox", "datatrove")]
