"""Downloads of bare ids that started again, and repeats that are meant."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.doubtful import byte_documents
from support.shards import faults, joined


@pytest.mark.parametrize("make", [lambda: texts.documents("gpt2")[:60], byte_documents])
@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
@pytest.mark.parametrize(("size", "verdict"), [(2048, "warning"), (20_480, "warning"), (30_001, "broken")])
def test_a_download_of_bare_ids_that_started_again(make, dtype, size, verdict):
    data = np.array(joined(make()), dtype).tobytes()
    Path("a.bin").write_bytes(data[:size] + data)
    report = shardlens.check("a.bin")
    assert (report.verdict, faults(report)) == (verdict, ["bin-trailing-bytes"])
    shardlens.repair("a.bin", "out")
    assert Path("out.bin").read_bytes() == data


def test_whole_documents_that_come_twice_are_no_restarted_download():
    rows = texts.documents("gpt2")[:60]
    np.array(joined(rows[:20] + rows), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin")) == ["duplicate-sequences"]


def test_bare_ids_that_come_twice_and_end_in_a_stray_byte():
    Path("a.bin").write_bytes(np.array(joined(texts.documents("gpt2")[:60]) * 2, "<u2").tobytes() + b"\n")
    assert "duplicate-sequences" in faults(shardlens.check("a.bin"))


@pytest.mark.parametrize("sizes", [(4096, 20_480), (20_480, 4096), (3001, 9001, 5000)])
def test_a_download_of_bare_ids_that_started_several_times(sizes):
    data = np.array(joined(texts.documents("gpt2")[:60]), "<u2").tobytes()
    Path("a.bin").write_bytes(b"".join(data[:size] for size in sizes) + data)
    shardlens.repair("a.bin", "out")
    assert Path("out.bin").read_bytes() == data


@pytest.mark.parametrize("ending", [[628], [50256, 198]])
def test_a_source_that_comes_twice_between_other_separators_is_no_restarted_download(ending):
    rows = [[*row[:-1], *ending] for row in texts.documents("gpt2")[:60]]
    np.array(joined(rows[:20] + rows), "<u2").tofile("a.bin")
    assert "bin-trailing-bytes" not in faults(shardlens.check("a.bin"))
