"""Is my copy the published one?"""

import hashlib
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardlens
from support import servers, texts
from support.shards import faults, joined, patch, write_pair

NAMES = ("web 1.bin", "web 1.idx")


def digest(path, algorithm="sha256"):
    return hashlib.new(algorithm, Path(path).read_bytes()).hexdigest()


def part(number=0):
    return texts.documents("gpt2")[20 * number : 20 * number + 20]


def publish(folder, place=None, spelled="{}"):
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    lines = [f"{digest(path)}  {spelled.format(path.relative_to(folder))}\n" for path in files]
    Path(place or f"{folder}/SHA256SUMS").write_text("".join(lines))


def change_an_id(path="data/web 1.bin"):
    patch(path, 2000, np.array(1234, "<u2").tobytes())


def verified(report):
    return {Path(result.file).name: result.matches for shard in report.shards for result in shard.checksums}


@pytest.fixture(autouse=True)
def _data(_own_folder):
    write_pair("data/web 1", part())


@pytest.mark.parametrize(
    ("name", "line", "algorithm", "encoding"),
    [
        ("SHA256SUMS", "{h}  {n}\n", "sha256", "utf-8"),
        ("sha256sums.txt", "{H} *./{n}\r\n", "sha256", "utf-8-sig"),
        ("MD5SUMS", "{h} {n}\n", "md5", "utf-8"),
        ("checklist.chk", "{h}  {n}\n", "md5", "utf-8"),
        ("hashes.txt", "{h}  {n}\n", "sha256", "utf-8"),
        ("release.sha1", "{n} {h}\n", "sha1", "utf-8"),
        ("all.SHA512", "SHA512 ({n}) = {h}\n", "sha512", "utf-8"),
        ("CHECKSUMS", "SHA2-256({n})= {h}\n", "sha256", "utf-8"),
        ("checksums.csv", '7,"{n}",9296,{h}\n', "sha256", "utf-8"),
        ("checksums.csv", "{h};{n};2024-01-02\r", "sha256", "utf-8"),
        ("md5.tsv", "{n}\t{h}\n", "md5", "utf-16-le"),
        ("sha256.txt", "SHA256   {H}   C:\\Users\\me\\{n}\r\n", "sha256", "utf-16"),
        ("SHA256SUMS", "{h}  /mnt/other/machine/{n}\n", "sha256", "utf-8"),
        ("checksums.txt", "{n}: sha256:{h}\n", "sha256", "utf-8"),
        ("checksums.txt", "{h}  9296  {n}\n", "sha256", "utf-8"),
        ("checksums.txt", "{h}  {n}  9296\n", "sha256", "utf-8"),
        ("SHA256SUMS", "{h}  {n}\0", "sha256", "utf-8"),
        ("SHA256SUMS", "\ufeff{h}  {n}\n", "sha256", "utf-8"),
    ],
)
def test_a_list_beside_the_shards_in_any_spelling(name, line, algorithm, encoding):
    hashes = {file: digest(f"data/{file}", algorithm) for file in NAMES}
    lines = [line.format(n=file, h=found, H=found.upper()) for file, found in hashes.items()]
    Path("data", name).write_bytes("".join([f"# commit {'a' * 40}\nname hash\n\n", *lines]).encode(encoding))
    report = shardlens.check("data")
    assert (report.findings, report.skipped, report.shards[0].not_checked) == ((), (), ())
    assert verified(report) == dict.fromkeys(NAMES, True)
    change_an_id()
    (found,) = shardlens.check("data/web 1").findings
    assert (found.code, found.severity, found.evidence["expected"]) == ("checksum-mismatch", "error", hashes[NAMES[0]])


@pytest.mark.parametrize("line", ["\\{h}  {n}\n", "\\{h} *{n}\n", "\\SHA256 ({n}) = {h}\n"])
@pytest.mark.parametrize(("stem", "escaped"), [("a\nb", r"a\nb"), ("a\rb", r"a\rb"), ("new", r"C:\\set\\new")])
def test_names_that_sha256sum_escapes(line, stem, escaped):
    write_pair(f"set/{stem}", part())
    lines = [line.format(h=digest(f"set/{stem}{end}"), n=escaped + end) for end in (".bin", ".idx")]
    Path("set/SHA256SUMS").write_text("".join(lines))
    report = shardlens.check("set")
    assert (report.findings, list(verified(report).values())) == ((), [True, True])


@pytest.mark.parametrize("stem", ["a  b", "2024 web", "*a", "#a", "a (1), b; c", "é中"])
def test_odd_names(stem):
    write_pair(f"set/{stem}", part())
    publish("set")
    report = shardlens.check("set")
    assert (report.findings, list(verified(report).values())) == ((), [True, True])


@pytest.mark.parametrize(
    ("name", "end"), [("web 1.bin.sha256", "\n"), ("web 1.sha256", ""), ("web 1.bin.sha256", "  -")]
)
def test_a_lone_hash_is_of_the_file_that_it_is_named_after(name, end):
    Path("data", name).write_text(digest("data/web 1.bin") + end)
    (shard,) = shardlens.check("data").shards
    assert ([result.matches for result in shard.checksums], "web 1.idx" in shard.not_checked[0]) == ([True], True)


@pytest.mark.parametrize("spelled", ["{}", "./{}", "/mnt/release/{}"])
def test_files_of_one_name_in_several_subfolders(spelled):
    write_pair("set/train/web", part(0))
    write_pair("set/valid/web", part(1))
    publish("set", spelled=spelled)
    write_pair("set/test/web", part(2))
    shutil.copy("set/SHA256SUMS", "list")
    for checksums in (None, "list"):
        report = shardlens.check("set/**", checksums=checksums)
        assert (faults(report), [len(shard.checksums) > 0 for shard in report.shards]) == ([], [False, True, True])
    change_an_id("set/valid/web.bin")
    assert faults(shardlens.check("set/valid")) == ["checksum-mismatch"]


def test_a_copy_against_the_list_beside_its_original(cli):
    publish("data")
    shutil.copytree("data", "copy", ignore=shutil.ignore_patterns("SHA*"))
    outcome = cli("check", "copy", "--checksums", "data/SHA256SUMS", "--report", "r.html")
    line = "web 1.idx and web 1.bin match the sha256 in data/SHA256SUMS"
    assert (outcome.status, f"Verified: {line}" in outcome.out, line in Path("r.html").read_text()) == (0, True, True)
    assert "Wrote r.html" in outcome.err


@pytest.mark.parametrize(
    ("content", "words"),
    [("", "holds no"), (f"{'a' * 63}  web 1.bin", "line 1"), (f"{'a' * 64}  other.bin", "no hash for any file")],
)
def test_a_stated_list_that_is_of_no_use_is_an_error(cli, content, words):
    Path("list").write_text(content)
    outcome = cli("check", "data", "--checksums", "list")
    assert (outcome.status, words in outcome.err) == (2, True)


def test_a_damaged_list_that_merely_lies_there_is_a_note():
    Path("data/SHA256SUMS").write_text("<html>Not found</html>")
    report = shardlens.check("data")
    assert (report.verdict, "SHA256SUMS" in report.findings[0].message) == ("ok", True)


def test_absent_shards_are_reported_only_to_one_who_asks_about_them_all():
    for number in (2, 3):
        write_pair(f"data/web {number}", part(number))
    others = [Path("data", name) for name in ("README.md", "pytorch_model.bin", "._web 1.bin")]
    for path in others:
        path.write_text("Not data.")
    publish("data")
    for path in (*others, *Path("data").glob("web 2.*")):
        path.unlink()
    assert faults(shardlens.check("data/web 1")) == faults(shardlens.check("data/*3.bin")) == []
    for report in (shardlens.check("data"), shardlens.check("data/web 1", checksums="data/SHA256SUMS", quick=True)):
        (found,) = (found for found in report.findings if found.code == "file-missing")
        assert (report.verdict, found.evidence["missing"]) == ("broken", ["web 2.bin", "web 2.idx"])


@pytest.mark.parametrize("folder", ["run", "run[1]"])
def test_an_absent_shard_in_a_subfolder_is_reported_only_where_that_is_entered(folder, monkeypatch):
    write_pair("data/more/web 2", part(1))
    publish("data")
    shutil.rmtree("data/more")
    shutil.move("data", f"{folder}/data")
    monkeypatch.chdir(folder)
    assert faults(shardlens.check("data")) == faults(shardlens.check("data/*.bin")) == []
    assert faults(shardlens.check("data/**")) == faults(shardlens.check("**/*.idx")) == ["file-missing"]


@pytest.mark.parametrize(
    ("damage", "codes"),
    [
        (lambda: patch("data/web 1.bin", 3000, b"", 10**7), ["bin-truncated"]),
        (lambda: patch("data/web 1.idx", 200, b"", 10**7), ["idx-truncated"]),
        (lambda: os.remove("data/web 1.bin"), ["file-missing"]),
        (lambda: (patch("data/web 1.idx", 200, b"", 10**7), change_an_id()), ["checksum-mismatch", "idx-truncated"]),
    ],
)
def test_a_mismatch_is_left_out_where_an_error_of_that_file_explains_it(damage, codes):
    publish("data")
    damage()
    assert faults(shardlens.check("data")) == codes


def into_pieces(stem):
    content = Path(f"{stem}.bin").read_bytes()
    os.remove(f"{stem}.bin")
    half = len(content) // 4 * 2
    for number, piece in enumerate((content[:half], content[half:])):
        Path(f"{stem}-0000{number}-of-00001.bin").write_bytes(piece)


def test_an_error_in_the_ids_explains_a_changed_piece_of_them_but_not_of_the_labels():
    for name in ("set/a_document", "set/a_label_document"):
        write_pair(name, part())
        into_pieces(name)
    publish("set")
    patch("set/a_document-00000-of-00001.bin", 2000, np.array(60_000, "<u2").tobytes())
    for stem in ("a_document", "a_label_document"):  # alike, so that only a hash shows it
        change_an_id(f"set/{stem}-00001-of-00001.bin")
    errors = [it for it in shardlens.check("set/a_document", "gpt2").findings if it.severity == "error"]
    named = {(found.code, found.evidence.get("file")) for found in errors}
    assert named == {("id-out-of-range", None), ("checksum-mismatch", "a_label_document-00001-of-00001.bin")}


def test_a_quick_check_hashes_nothing_and_says_so():
    publish("data")
    change_an_id()
    (shard,) = shardlens.check("data", quick=True).shards
    assert (shard.verdict, shard.checksums) == ("ok", ())
    assert [line.partition(":")[0] for line in shard.not_checked] == ["repeats", "the hashes"]


def test_progress_covers_the_hashing():
    publish("data")
    calls = []
    shardlens.check("data", progress=lambda done, total: calls.append((done, total)))
    total = 2 * os.path.getsize("data/web 1.bin") + os.path.getsize("data/web 1.idx")
    assert (calls[-1], calls) == ((total, total), sorted(calls))


def test_a_remote_shard_against_a_remote_list(tmp_path):
    write_pair("set/web", part())
    publish("set", "list")
    change_an_id("set/web.bin")
    with servers.serving(servers.Files, tmp_path) as server:
        report = shardlens.check(f"{server.url}/set/web.idx", checksums=f"{server.url}/list")
    assert (faults(report), verified(report)) == (["checksum-mismatch"], {"web.bin": False, "web.idx": True})


def etags():
    index = Path("data/web 1.idx").read_bytes()
    return {NAMES[0]: digest("data/web 1.bin"), NAMES[1]: hashlib.sha1(b"blob %d\0" % len(index) + index).hexdigest()}


def into_cache(shared_store=False):
    snapshot, blobs = Path("hub/datasets--a--b/snapshots/c0ffee/train"), Path("hub/datasets--a--b/blobs")
    for folder in (snapshot, blobs, Path("hub/blobs/ab")):
        folder.mkdir(parents=True)
    for name, etag in etags().items():
        shutil.copy(f"data/{name}", blobs / etag)
        (snapshot / name).symlink_to(f"../../../blobs/{etag}")
        if shared_store and len(etag) == 64:  # there, a file is named by another hash of the same length
            (blobs / etag).rename(f"hub/blobs/ab/{'ab' * 32}")
            (blobs / etag).symlink_to(f"../../blobs/ab/{'ab' * 32}")
    return snapshot


def into_local_dir():
    records = Path("download/.cache/huggingface/download/train")
    records.mkdir(parents=True)
    for name, etag in etags().items():
        (records / f"{name}.metadata").write_text(f"{'c' * 40}\n{etag}\n1700000000.5\n")
    return shutil.copytree("data", "download/train")


@pytest.mark.parametrize("download", [into_cache, lambda: into_cache(shared_store=True), into_local_dir])
def test_the_hash_that_the_hubs_client_recorded(download):
    folder = download()
    assert verified(shardlens.check(folder)) == dict.fromkeys(NAMES, True)
    change_an_id(f"{folder}/web 1.bin")
    assert faults(shardlens.check(folder)) == ["checksum-mismatch"]


def omitted(path, **options):
    return [line.partition(":")[0] for line in shardlens.check(path, **options).shards[0].not_checked]


def test_a_report_says_what_was_not_checked(cli):
    unhashed = "changes of one valid id into another"
    assert omitted("data") == [unhashed]
    assert f"Not checked: {unhashed}" in cli("check", "data").out
    assert omitted(shardlens.convert("data", "out").outputs[0].path) == []
    np.random.default_rng(0).integers(0, 1024, 9000).astype("<u2").tofile("codes.bin")
    unrecorded = ["whether the file is complete", "the boundaries of sequences"]
    undecoded = "the text, for damage such as a wrong encoding"
    assert omitted("codes.bin") == ["the ids against a vocabulary", unhashed, *unrecorded, undecoded]
    np.resize(np.array(joined(part()), "<u2"), 25_000_000).tofile("large.bin")
    assert omitted("large.bin", quick=True)[:2] == ["74.8% of the ids", "repeats"]
    pq.write_table(pa.table({"input_ids": part(), "labels": part(), "rejected_ids": part(1)}), "a.parquet")
    assert omitted("a.parquet") == [unhashed]
    assert omitted("a.parquet", column="input_ids")[1:] == ["the ids in rejected_ids"]


def test_a_stated_tokenizer_that_does_not_load_is_a_warning_on_every_shard(cli):
    write_pair("data/web 2", part(1))
    report = shardlens.check("data", "./absent")
    assert [(shard.verdict, "./absent" in shard.not_checked[0]) for shard in report.shards] == [("warning", True)] * 2
    outcome = cli("check", "data", "-t", "./absent", "--strict")
    assert (outcome.status, outcome.out.count("tokenizer-unavailable")) == (1, 1)
