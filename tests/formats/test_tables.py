"""What holds for every layout of rows and columns: it reads as written, and no damage passes or crashes."""

import hashlib
import os
import pickle
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import shardlens
from shardlens import ShardlensError
from shardlens.formats.tables import pieces
from support import servers, tables
from support.shards import faults, patch
from support.table_samples import FOLDERS, LAYOUTS, errors, read, sample, shown

_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12000\n"


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large table is opened on the word of its records."""
    if request.param == "large":
        monkeypatch.setattr(pieces, "_SURVEYED_BYTES", 0)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_reads_as_written_and_is_healthy(layout):
    data = sample(layout)
    assert read(data.path) == data.rows
    assert pickle.loads(pickle.dumps(shardlens.open_dataset(data.path)))[-2].tolist() == data.rows[-2]
    for quick in (False, True):
        report = shardlens.check(data.path, quick=quick)
        (shard,) = report.shards
        assert (faults(report), report.skipped, shard.path) == ([], (), str(data.path))
        assert (shard.format, shard.sequences) == (layout.partition("-")[0], len(data.rows))
        assert shard.tokens == sum(map(len, data.rows))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("handler", [servers.Files, servers.Site], ids=["unlisted", "listed"])
def test_it_reads_alike_from_a_server(tmp_path, layout, handler):
    data = sample(layout)
    with servers.serving(handler, tmp_path) as server:
        url = f"{server.url}/{data.path}"
        assert read(url) == data.rows
        report = shardlens.check(url + "/" * data.path.is_dir())
        assert (faults(report), [shard.path for shard in report.shards]) == ([], [url])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_converts_with_the_same_ids(layout):
    data = sample(layout)
    shardlens.convert(data.path, "out", "parquet")
    assert read("out.parquet") == data.rows


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_piece_is_read_alone(layout):
    data = sample(layout)
    assert [row for piece in data.pieces for row in read(piece)] == data.rows
    os.truncate(data.pieces[1], data.pieces[1].stat().st_size // 2)
    assert [found.code for found in errors(data.pieces[1])] == ["bin-truncated"]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("layout", FOLDERS)
@pytest.mark.parametrize(
    ("code", "harm"),
    [
        ("file-missing", Path.unlink),
        ("bin-truncated", lambda file: file.write_bytes(b"")),
        ("lfs-pointer", lambda file: file.write_text(_POINTER)),
        ("not-a-shard", lambda file: file.write_text("<!DOCTYPE html><html><body>Sign in</body></html>")),
    ],
)
def test_a_lost_piece_is_named_and_repair_saves_the_others(layout, code, harm):
    data = sample(layout)
    harm(piece := data.pieces[1])
    (found,) = errors(data.path)
    assert (found.code, piece.name in found.message, found.action.command) == (code, True, "repair")
    assert read(shardlens.repair(data.path, "saved").outputs[0].path) == data.without_piece(1)


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_program_does_not_get_a_part_for_the_whole(layout):
    data = sample(layout)
    data.pieces[0].unlink()
    assert shown(data.path) == data.without_piece(0)
    with pytest.warns(UserWarning, match="is damaged"), pytest.raises(ShardlensError, match="is damaged"):
        read(data.path)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "pbin"])
def test_no_cut_passes_and_only_whole_rows_are_left(layout):
    data = sample(layout)
    piece = data.pieces[-1]
    content = piece.read_bytes()
    sound = len(content.rstrip(b"\0")) + 1024 if layout == "webdataset" else len(content) - (layout == "jsonl")
    for size in (len(content) // 3, sound * 3 // 4, sound - 9, sound - 1):
        piece.write_bytes(content[:size])
        (found,) = errors(data.path)
        assert (found.code, piece.name in found.message) == ("bin-truncated", True)
        if found.action:
            saved = read(shardlens.repair(data.path, f"saved-{size}").outputs[0].path)
            assert saved == data.rows[: len(saved)]


@pytest.mark.parametrize("layout", FOLDERS)
def test_a_damaged_record_is_named(layout):
    data = sample(layout)
    record = next(file for file in data.files if file.name in ("state.json", "index.json", "manifest.jsonl"))
    os.truncate(record, record.stat().st_size - 5)
    (found,) = errors(data.path)
    assert (found.code, record.name in found.message) == ("idx-truncated", True)


def test_a_list_of_hashes_is_verified_and_a_missing_piece_is_reported_once():
    data = sample("arrow")
    lines = (f"{hashlib.sha256(file.read_bytes()).hexdigest()}  {file.name}\n" for file in data.files)
    Path("data/SHA256SUMS").write_text("".join(lines))
    assert [found.matches for found in shardlens.check("data").shards[0].checksums] == [True] * 5
    data.pieces[1].unlink()
    assert [(shard.path, faults(shard)) for shard in shardlens.check("data").shards] == [("data", ["file-missing"])]


@pytest.mark.parametrize("layout", FOLDERS)
def test_the_files_that_a_shell_expands_count_once(layout):
    data = sample(layout)
    paths = [file for file in data.files if file.name != "dataset_info.json"]
    assert [shard.sequences for shard in shardlens.check(paths).shards] == [len(data.rows)]


def _harmed(content, rng):
    place = rng.choice([rng.randrange(len(content)), rng.randrange(min(len(content), 600)), -rng.randrange(1, 200)])
    place %= len(content)
    return rng.choice(
        [
            content[:place],
            content[:place] + bytes([content[place] ^ 1 << rng.randrange(8)]) + content[place + 1 :],
            content[:place] + rng.randbytes(4) + content[place + 4 :],
            content[:place] + content[place + rng.choice([1, 8, 512]) :],
            content[:place] + bytes(rng.choice([1, 8, 512])) + content[place:],
        ]
    )


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_damage_gives_a_traceback(layout):
    data, rng = sample(layout), random.Random(layout)
    is_sealed = layout in ("mds-packed", "mds-zstd", "webdataset", "npz", "npz-deflated")
    for _ in range(int(os.environ.get("DAMAGE_TRIALS", 6))):
        file = rng.choice(data.files)
        content = file.read_bytes()
        patch(file, 0, _harmed(content, rng) if len(content) > 2 else b"", len(content))
        try:
            shardlens.check(data.path, quick=True)
            if shardlens.check(data.path).verdict == "ok" and is_sealed:
                assert read(data.path) == data.rows
            shardlens.show(data.path, seq="-1")
        except ShardlensError:
            pass
        file.write_bytes(content)


@pytest.mark.parametrize("layout", FOLDERS)
def test_its_name_means_it_and_not_a_file_beside_it(layout):
    data = sample(layout)
    np.save(f"{data.path}.npy", np.arange(9, dtype="uint16"))
    assert read(data.path) == data.rows


@pytest.mark.parametrize("name", ["data.arrow", "data.pbin"])
def test_a_repair_does_not_drop_a_file_that_was_joined_on(name):
    rows, path = sample("pbin").rows, Path(name)

    def content(part):
        if name.endswith(".pbin"):
            return tables.write_pbin(path, part).read_bytes()
        tables.write_stream(path, pa.table({"input_ids": part}))
        return path.read_bytes()

    first, second = content(rows[:20]), content(rows[20:])
    path.write_bytes(first + second)
    (found,) = errors(path)
    assert (found.evidence["joined_at"], found.action) == (len(first), None)
    with pytest.raises(shardlens.ShardlensError, match="another file"):
        shardlens.repair(path, "out")
    path.write_bytes(first + first)
    assert read(shardlens.repair(path, "out").outputs[0].path) == rows[:20]
