"""Which files a path stands for, and what is said of the others."""

import os
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.shards import faults, joined, read_pair, write_pair

KEY = "0123456789abcdef" * 2
CACHES = [
    "web_train_indexmap_4000ns_128sl_1234s_packedpi_ac_doc_idx.npy",
    "web_valid_0_indexmap_80ns_2048sl_1s_shuffle_idx.npy",
    "web_train_indexmap_3ep_512msl_0.10ssp_1234s.npy",
    f"{KEY}-GPTDataset-train-document_index.npy",
    f"{KEY}-GPTDataset-shuffle_index.npy",
    f"{KEY}-BlendedDataset-valid-dataset_sample_index.npy",
    f"web/cache/T5MaskedWordPieceDataset_indices/{KEY}-T5MaskedWordPieceDataset-sample_index.npy",
    f"index-cache/{KEY}_doc_idx.npy",
    f"index-cache/{KEY}_index.npy",
]


def part(number):
    return texts.documents("gpt2")[20 * number : 20 * number + 20]


def paths(*given):
    return [shard.path for shard in shardlens.check(given).shards]


def test_a_number_that_names_a_folder_or_a_prefix_is_a_path():
    write_pair("2023/web", part(0))
    write_pair("2024/web", part(1))
    write_pair("7", part(2))
    assert paths("2023", "2024") == ["2023/web.idx", "2024/web.idx"]
    assert paths("7", "2024") == ["7.idx", "2024/web.idx"]
    assert [shard.weight for shard in shardlens.check(["3", "2023", "1", "2024"]).shards] == [3, 1]


@pytest.mark.parametrize("blend", [["1e+02", "a b", ".5E1", "c"], '100 "a b" 5 c', "100 'a b' 5 c"])
def test_a_blend_in_any_spelling(blend):
    write_pair("a b", part(0))
    write_pair("c", part(1))
    assert [shard.weight for shard in shardlens.check(blend).shards] == [100, 5]


def test_links_to_folders_are_followed_once():
    write_pair("data/real/a", part(0))
    write_pair("elsewhere/deep/b", part(1))
    write_pair("outside", part(2))
    links = {"again": "real", "far": "../elsewhere", "far2": "../elsewhere", "real/loop": "..", "up": ".."}
    for name, target in (links | {"z.bin": "real/a.bin", "z.idx": "real/a.idx"}).items():
        os.symlink(target, f"data/{name}")
    assert paths("data/**") == paths("data/**/*.bin") == ["data/far/deep/b.idx", "data/real/a.idx"]
    assert paths("data/real", "data/again") == ["data/real/a.idx"]


@pytest.mark.parametrize("names", [["b.bin"], ["b.bin", "b.idx"], ["b.parquet"], ["bare.idx"]])
def test_a_dangling_link_with_a_shards_name_is_missing(names):
    Path("data").mkdir()
    np.array(joined(part(0)), "<u2").tofile("data/bare.bin")
    for name in names:
        os.symlink("unmounted", f"data/{name}")
    for path in ("data", f"data/{names[0]}"):
        assert [f.code for f in shardlens.check(path).findings if "link to unmounted" in f.message] == ["file-missing"]


def test_what_is_skipped_is_counted_and_listed_on_request(cli):
    write_pair("data/sub/b", part(1))
    shardlens.convert(write_pair("a", part(0)), "data/a", "datatrove")
    Path("data/README.md").write_text("About these files.\n")
    Path("data/logo").write_bytes(b"\x89PNG\r\n\x1a\n")
    report = shardlens.check("data")
    assert [(item.path, item.is_folder) for item in report.skipped] == [
        ("data/README.md", False),
        ("data/logo", False),
        ("data/sub", True),
    ]
    brief = cli("check", "data", "--report", "r.html").out
    assert ("Skipped 2 files and 1 subfolder." in brief, "README" in brief) == (True, False)
    assert "data/logo: an image" in cli("check", "data", "--skipped").out
    assert "<li>data/logo: an image" in Path("r.html").read_text()
    assert cli("check", "data", "--json").json["totals"]["skipped"] == 3
    assert len(shardlens.check("data/**").skipped) == len(shardlens.check(["data", "data/sub"]).skipped) == 2


@pytest.mark.parametrize("name", CACHES)
def test_a_trainers_cache_is_no_shard(cli, name):
    write_pair("data/web", part(0))
    Path("data", name).parent.mkdir(parents=True, exist_ok=True)
    np.save(f"data/{name}", np.arange(4000))
    report = shardlens.check("data/**")
    assert (len(report.shards), report.verdict, "index cache" in report.skipped[0].reason) == (1, "ok", True)
    shardlens.convert("data/**", "out")
    assert read_pair("out")[0] == part(0)
    outcome = cli("stats", f"data/{name}")
    assert (outcome.status, "index cache" in outcome.err) == (2, True)


def labels_of(rows):
    return [[-100] * 3 + row[3:] for row in rows]


@pytest.mark.parametrize("key", ["text", "content", "input_ids"])
def test_labels_that_are_named_in_place_of_the_key(key):
    write_pair(f"data/my_chat_{key}_document", part(0))
    write_pair("data/my_chat_label_document", labels_of(part(0)), "int32")
    assert [row.tolist() for row in shardlens.open_dataset("data").columns["labels"]] == labels_of(part(0))
    shardlens.convert("data", "out/x_text_document")
    assert read_pair("out/x_text_label_document")[0] == labels_of(part(0))
    write_pair("data/my_chat_label_document", labels_of(part(1)), "int32")
    assert faults(shardlens.check(f"data/my_chat_{key}_document")) == ["labels-mismatch"]


@pytest.mark.parametrize("owner", ["chat_document", "chat_text_document"])
def test_the_labels_of_another_shard_are_left_alone(owner):
    write_pair(owner, part(0))
    write_pair("chat_label_document", labels_of(part(0)), "int32")
    assert list(shardlens.open_dataset(write_pair("chat_v2_document", part(1))).columns) == ["ids"]


def test_a_key_that_is_merely_called_label_is_not_paired():
    write_pair("reviews_label_document", [[24561, 50256]] * 20)
    assert faults(shardlens.check(write_pair("reviews_text_document", part(0)))) == []


@pytest.mark.parametrize("place", ["taken.html", "taken", "taken.html/below.html", "folder.html"])
def test_a_report_that_cannot_be_saved_is_refused_before_the_check(cli, place):
    Path("taken.html").write_text("mine")
    Path("folder.html").mkdir()
    outcome = cli("check", "absent", "--report", place, *["--overwrite"] * place.startswith("folder"))
    assert (outcome.status, place in outcome.err, Path("taken.html").read_text()) == (2, True, "mine")
