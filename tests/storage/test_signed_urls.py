import hashlib
import json
import os
import shutil
import traceback
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

import shardlens
from shardlens import ShardlensError
from support import servers, texts
from support.shards import faults, joined, patch, read_pair, write_pair

SECRET = "s3cret"
TOKEN = f"sv=2024&se=2030-01-01T00%3A00%3A00Z&sig={SECRET}%2B%2F%3D"


def query_for(path):
    """As S3's, it covers the exact spelling, and holds escapes that a client is tempted to undo."""
    return f"Credential=AKIA%2F2030%2Fs3%7E&name=UTF-8''x&Signature={SECRET}{hashlib.md5(path.encode()).hexdigest()}"


def signed(site, name):
    return f"{site.url}/{name}?{query_for('/' + name)}"


def by_signature(status=403):
    def meddle(request):
        path, _, query = request.path.partition("?")
        return (request.command, query) != ("GET", query_for(path)) and request.answer(status)

    return meddle


def by_token(request):
    return request.path.partition("?")[2] != TOKEN and request.answer(403)


def login_page(request):
    if request.path == "/login":
        return request.answer(200, b"<!DOCTYPE html><title>Sign in</title>", Content_Type="text/html")
    path, _, query = request.path.partition("?")
    return query != query_for(path) and request.answer(302, Location="/login")


def by_query(request):
    names = {query_for("/" + path.name): path.name for path in request.server.root.iterdir()}
    request.path = "/" + names.get(request.path.partition("?")[2], "absent")


ONE_FILE_EACH = pytest.mark.parametrize(
    "meddle",
    [by_signature(), by_signature(400), by_signature(401), by_signature(404), login_page, by_query],
    ids=["403", "400", "401", "404", "login", "chosen-by-query"],
)


def unchecked(report):
    return "\n".join(line for shard in report.shards for line in shard.not_checked)


@ONE_FILE_EACH
@pytest.mark.parametrize("stem", ["web", "train_0", "web_text_document"])
def test_ids_whose_index_is_withheld_are_neither_broken_nor_ok(site, meddle, stem):
    write_pair(stem, texts.documents("gpt2")[:120])
    site.meddle = meddle
    report = shardlens.check(signed(site, f"{stem}.bin"))
    assert (report.verdict, faults(report)) == ("warning", ["index-unavailable"])
    assert f"{stem}.idx" in unchecked(report)


@ONE_FILE_EACH
def test_an_index_whose_ids_are_withheld_gets_no_verdict(cli, site, healthy, meddle):
    site.meddle = meddle
    outcome = cli("check", signed(site, "healthy.idx"), "--json")
    (shard,) = outcome.json["shards"]
    assert (outcome.status, shard["verdict"], shard["findings"], shard["sequences"]) == (2, "unreadable", [], 120)
    assert "healthy.bin" in shard["not_checked"][0]


def test_a_cut_index_is_broken_without_its_ids(site, healthy):
    site.meddle = by_signature()
    os.truncate("healthy.idx", 700)
    assert faults(shardlens.check(signed(site, "healthy.idx"))) == ["idx-truncated"]


@ONE_FILE_EACH
@pytest.mark.parametrize("order", [1, -1])
def test_both_urls_make_one_pair(site, healthy, meddle, order):
    site.meddle = meddle
    both = [signed(site, "healthy.bin"), signed(site, "healthy.idx")][::order]
    report = shardlens.check(both)
    assert ([shard.verdict for shard in report.shards], "manifest" in unchecked(report)) == (["ok"], True)
    shardlens.convert(both, "out/copy")
    assert read_pair("out/copy") == read_pair(healthy)
    assert [ids.tolist() for ids in shardlens.open_dataset(both)] == texts.documents("gpt2")[:120]
    os.truncate("healthy.bin", 9000)
    assert faults(shardlens.check(both)) == ["bin-truncated"]


def test_one_expired_url_of_two_is_an_error(site, healthy):
    site.meddle = by_signature()
    with pytest.raises(ShardlensError, match=r"healthy\.idx was denied \(403"):
        shardlens.check([signed(site, "healthy.bin"), f"{site.url}/healthy.idx?Signature=old"])


@pytest.mark.parametrize("unsigned", [403, 404])
@pytest.mark.parametrize(("fresh", "stale"), [("bin", "idx"), ("idx", "bin")])
@pytest.mark.parametrize("order", [1, -1])
def test_an_expired_url_that_gets_404_is_no_missing_file(site, healthy, unsigned, fresh, stale, order):
    site.meddle = lambda request: by_signature(404 if "?" in request.path else unsigned)(request)
    both = [signed(site, f"healthy.{fresh}"), f"{site.url}/healthy.{stale}?Signature=old"][::order]
    with pytest.raises(ShardlensError, match=rf"healthy\.{stale} can't be fetched.*404.*expired"):
        shardlens.check(both)


def test_a_given_file_is_missing_where_a_bad_signature_gets_another_answer(site, healthy):
    site.meddle = by_signature()
    Path("healthy.bin").unlink()
    assert faults(shardlens.check([signed(site, "healthy.bin"), signed(site, "healthy.idx")])) == ["file-missing"]


def test_pieces_that_are_signed_one_by_one(site, healthy):
    data, names = Path("healthy.bin").read_bytes(), [f"healthy-{number:05}-of-00019.bin" for number in range(20)]
    Path("healthy.bin").unlink()
    for name, piece in zip(names, np.array_split(np.frombuffer(data, "<u2"), 20), strict=True):
        piece.tofile(name)
    site.meddle = by_signature()
    report = shardlens.check([signed(site, name) for name in ("healthy.idx", *names)])
    assert [shard.verdict for shard in report.shards] == ["ok"]


def test_one_address_under_two_queries_is_two_files(site):
    for name, start in (("a", 0), ("b", 60)):
        np.array(joined(texts.documents("gpt2")[start : start + 60]), "<u2").tofile(name)
    site.meddle = by_query
    report = shardlens.check([f"{site.url}/download?{query_for('/' + name)}" for name in "ab"])
    assert [shard.data_bytes for shard in report.shards] == [os.path.getsize(name) for name in "ab"]


@pytest.mark.parametrize(
    "words", [["convert"], ["repair"], ["export"], ["retokenize", "--from", "gpt2", "--to", "gpt2"]]
)
def test_nothing_is_written_from_half_a_pair(cli, site, healthy, words):
    site.meddle = by_signature()
    outcome = cli(*words, signed(site, "healthy.bin"), "-o", "out/x.jsonl" if "export" in words else "out/x")
    assert (outcome.status, "half of a pair" in outcome.err, list(Path().glob("out/x*"))) == (2, True, [])


def test_labels_that_may_not_exist_are_not_said_to_be_left_out(site, healthy):
    site.meddle = by_signature()
    (note,) = shardlens.convert([signed(site, "healthy.bin"), signed(site, "healthy.idx")], "out/x").notes
    assert ("not known whether" in note, "healthy_label_document.idx" in note, "Left out" in note) == (
        True,
        True,
        False,
    )


def test_forcing_it_says_what_was_left_out(site, healthy):
    site.meddle = by_signature()
    assert "healthy.idx" in " ".join(shardlens.convert(signed(site, "healthy.bin"), "out/x", force=True).notes)


@pytest.mark.parametrize("name", ["set/web.bin", "set/web.idx", "set/web", "set", "set/", "set/*.bin", "**"])
def test_a_token_for_a_folder_opens_all_of_it(site, name):
    shardlens.convert(write_pair(Path("..", f"{Path.cwd().name}-source"), texts.documents("gpt2")[:120]), "set/web")
    shutil.rmtree(".state")
    site.meddle, url = by_token, f"{site.url}/{name}?{TOKEN}"
    report = shardlens.check(url)
    assert (report.verdict, unchecked(report)) == ("ok", unchecked(shardlens.check("set/web")))
    patch("set/web.bin", 2000, np.array([262], "<u2").tobytes())
    assert faults(shardlens.check(url)) == ["checksum-mismatch"]


@pytest.mark.parametrize("meddle", [by_token, lambda request: False], ids=["token", "ignored"])
def test_a_file_is_missing_where_the_server_accepts_the_query_and_says_so(site, healthy, meddle):
    site.meddle = meddle
    Path("healthy.bin").unlink()
    assert faults(shardlens.check(f"{site.url}/healthy.idx?{TOKEN}")) == ["file-missing"]


def test_a_public_neighbour_is_fetched_without_the_signature(site, healthy):
    site.meddle = lambda request: "?" in request.path and by_signature()(request)
    os.truncate("healthy.bin", 9000)
    assert faults(shardlens.check(signed(site, "healthy.bin"))) == ["bin-truncated"]


@pytest.mark.parametrize("stem", ["a b", "a+b=c", "50% é", "a%41", "dir/x~y"])
@pytest.mark.parametrize("spelled", [lambda name: quote(name, safe=""), lambda name: quote(name).replace("~", "%7e")])
def test_escapes_in_a_path_are_sent_as_they_are(site, stem, spelled):
    write_pair(stem, texts.documents("gpt2")[:120])
    Path("SUMS").write_text(f"{hashlib.md5(Path(stem + '.bin').read_bytes()).hexdigest()}  {stem}.bin\n")
    site.meddle = by_signature()
    report = shardlens.check([signed(site, spelled(stem + end)) for end in (".bin", ".idx")], checksums="SUMS")
    assert (report.verdict, [result.matches for result in report.shards[0].checksums]) == ("ok", [True])
    site.meddle = lambda request: not request.path.startswith("/" + spelled(stem)) and request.answer(403)
    assert shardlens.check(f"{site.url}/{spelled(stem)}.bin").shards[0].sequences == 120


@pytest.mark.parametrize("in_location", ["a%20b", "a b"])
def test_a_redirect_to_a_signed_url(site, in_location):
    write_pair("store/a b", texts.documents("gpt2")[:120])

    def meddle(request):
        if request.path in ("/a%20b.bin", "/a%20b.idx"):
            end = request.path[-4:]
            return request.answer(
                302, Location=f"{site.url}/store/{in_location}{end}?{query_for('/store/a%20b' + end)}"
            )
        return by_signature()(request) if request.path.startswith("/store") else request.answer(404)

    site.meddle = meddle
    assert shardlens.check(f"{site.url}/a b.bin").verdict == "ok"


def test_withheld_sidecars_are_named_and_fail_nothing(site, healthy):
    shardlens.convert(healthy, "set/a", format="datatrove")
    Path("set/SHA256SUMS").write_text("0" * 64 + "  a.ds\n")
    served = ["", "a.ds", "a.ds.index"]
    site.meddle = lambda request: request.file_name not in served and request.answer(403)
    report = shardlens.check(f"{site.url}/set/a.ds")
    assert report.verdict == "ok"
    assert all(words in unchecked(report) for words in ("manifest", ".ds.metadata", ".ds.loss", "SHA256SUMS", "403"))
    served.remove("a.ds.index")
    assert faults(shardlens.check(f"{site.url}/set/a.ds")) == ["index-unavailable"]


def test_a_listed_or_numbered_shard_that_is_withheld_is_not_missing(site):
    for number in range(3):
        write_pair(f"train_{number}", texts.documents("gpt2")[40 * number : 40 * number + 40])
    lines = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path}\n" for path in Path().glob("train_*"))
    Path("SUMS").write_text("".join(lines))
    site.meddle = by_signature()
    urls = [signed(site, f"train_{number}{end}") for number in (0, 2) for end in (".bin", ".idx")]
    for report in (shardlens.check(urls), shardlens.check(urls, checksums="SUMS")):
        assert (report.verdict, "train_1.idx" in unchecked(report)) == ("ok", True)


def test_a_gap_is_asked_for_where_nothing_is_listed(site):
    for number in range(3):
        write_pair(f"train_{number}", texts.documents("gpt2")[40 * number : 40 * number + 40])
    site.meddle = lambda request: not request.file_name and request.answer(404)
    urls = [f"{site.url}/train_{number}" for number in (0, 2)]
    assert faults(shardlens.check(urls)) == []
    Path("train_1.idx").unlink()
    assert faults(shardlens.check(urls)) == ["file-missing"]


def test_a_password_reaches_the_sidecars_and_no_other_server(site, healthy, tmp_path):
    shardlens.convert(healthy, "set/web")
    patch("set/web.bin", 2000, np.array([262], "<u2").tobytes())
    login, seen = "Basic " + b64encode(f"me:p@{SECRET}".encode()).decode(), set()
    site.meddle = lambda request: request.headers["Authorization"] != login and request.answer(401)
    host = site.url.replace("//", f"//me:p%40{SECRET}@")
    with servers.serving(servers.Site, tmp_path) as other:
        other.meddle = lambda request: seen.add(request.headers["Authorization"])
        report = shardlens.check([f"{host}/set/web.bin", host, f"{other.url}/healthy"])
    assert (report.shards[0].findings[0].code, seen) == ("checksum-mismatch", {None})


@pytest.mark.parametrize("status", [200, 403, 404, 503, 302])
def test_secrets_stay_out_of_everything(cli, site, status):
    write_pair("a b", texts.documents("gpt2")[:120])
    site.meddle = lambda request: status != 200 and request.answer(status, Location=request.path)
    folder = site.url.replace("//", f"//me:p@{SECRET}@")
    url, said = f"{folder}/a b.bin?name=UTF-8''x&sig={SECRET}", []
    for words in (
        ["check", url, url.replace(".bin", ".idx"), "--report", "out/report.html"],
        ["check", "a b", "--checksums", url.replace("a b.bin", "SUMS")],
        ["check", url.replace("a b", "*"), "--json"],
        ["convert", url, "-o", "out/x", "--json"],
        ["tokenize", "megatron", "--input", url.replace("a b.bin", "*.jsonl"), "-o", "out/y", "-t", "gpt2"],
        ["stats", url, "--json"],
    ):
        outcome = cli(*words)
        said += [outcome.out, outcome.err]
    try:
        said.append(repr(shardlens.open_dataset(url)))
    except ShardlensError as error:
        said += traceback.format_exception(error)
    stored = [path.read_text(errors="replace") for path in Path().rglob("*") if path.is_file()]
    assert SECRET not in json.dumps([said, stored])


def test_a_blend_in_one_string_keeps_its_signatures_out_of_the_job_file(site, healthy):
    shardlens.convert(f"0.5 healthy 0.5 {site.url}/healthy.idx?{TOKEN}", "out/x")
    assert not any(SECRET.encode() in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())


def test_commands_that_read_say_that_the_index_was_withheld(site, healthy):
    site.meddle, url = by_signature(), signed(site, "healthy.bin")
    with pytest.warns(UserWarning, match="healthy.idx"):
        shardlens.open_dataset(url)
    assert all("healthy.idx" in " ".join(call(url).notes) for call in (shardlens.show, shardlens.stats))


@pytest.mark.parametrize("order", [1, -1])
def test_show_and_identify_take_the_url_of_each_file(cli, site, healthy, order):
    site.meddle, both = by_signature(), [signed(site, "healthy.bin"), signed(site, "healthy.idx")][::order]
    (sequence,) = cli("show", both[0], "--seq", "3", both[1], "--json").json["sequences"]
    assert sequence["ids"] == texts.documents("gpt2")[3] == list(shardlens.show(both, seq=3).sequences[0].ids)
    assert cli("identify", *both, "--json").json["tokenizer"] == shardlens.identify(both).tokenizer == "gpt2"


def test_show_takes_no_second_shard(cli, healthy):
    outcome = cli("show", healthy, write_pair("other", texts.documents("gpt2")[:9]))
    assert (outcome.status, "2 shards" in outcome.err) == (2, True)


def test_show_says_why_it_has_one_sequence(site, healthy):
    site.meddle = by_signature()
    with pytest.raises(ShardlensError, match=r"no sequence 3.*healthy\.idx could not be fetched.*403.*URL too"):
        shardlens.show(signed(site, "healthy.bin"), seq=3)


@pytest.mark.parametrize("words", [[], ["vocab"], ["vocab", "check", "a"], ["show", "a", "--offset"]])
def test_usage_errors_keep_secrets(cli, words):
    outcome = cli(*words, f"http://me:{SECRET}@127.0.0.1/a.bin?{TOKEN}")
    assert (outcome.status, "127.0.0.1/a.bin" in outcome.err, SECRET in outcome.err) == (2, True, False)
