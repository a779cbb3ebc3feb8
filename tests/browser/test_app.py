"""Each page's main use, in Chromium."""

import http.client
import os
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from support import servers, texts
from support.browser import Visitor, running_app
from support.shards import joined, patch, read_pair, rows_of, write_pair

pytestmark = pytest.mark.xdist_group("browser")
HOSTILE = "![x](http://127.0.0.1:9/a.png) <img src=http://127.0.0.1:9/b.png> **bold** [red]x[/red] \x1b[31m $a$ :smile:"


def test_pages_and_websockets_need_the_token(url):
    def status(path, **headers):
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status

    upgrade = {
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
        "Sec-WebSocket-Version": "13",
    }
    assert [status("/"), status("/decode?token=wrong"), status("/_stcore/stream", **upgrade)] == [
        403,
        403,
        403,
    ]
    assert [status(f"/?{urlsplit(url).query}", Accept=kind) for kind in ("text/html", "*/*")] == [303, 200]


def test_the_token_leaves_the_address_bar(user, url):
    user.page.goto(url)
    user.sees("Try a sample")
    assert "token" not in user.page.url


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ("Healthy", "Healthy"),
        ("Cut short", "bin-truncated"),
        ("Wrong width", "dtype-mismatch"),
        ("Wrong tokenizer", "are from t5"),
        ("Never stops", "the pad token is also the end mark"),
    ],
)
def test_a_newcomer_gets_a_diagnosis_from_a_sample(user, sample, words):
    user.open().press(sample).sees("sequences").sees(words)


def test_see_why_a_model_never_stops_and_mend_its_data(user, tmp_path):
    user.open().press("Never stops").sees("end-mark-untrained").go("Decode").sees("masked")
    trained = user.main.locator('.sl-passage [data-kind="trained"]').first
    assert "</s>" not in trained.inner_text()
    user.go("Lengths").press("Trained tokens").type("Maximum length", 20).sees("answers lost")
    user.go("Check").press("Repair…").type("Output prefix", tmp_path / "mended").sees("Train the end mark that")
    user.press("Start").sees("Repair: done").press("Check the result").sees("Healthy").go("Decode")
    expect(trained).to_contain_text("</s>")


def test_find_the_bad_shard_in_a_folder_repair_it_and_confirm(user, tmp_path):
    for number in range(6):
        write_pair(f"data/train_{number}", texts.documents("opt")[30 * number : 30 * number + 30])
    patch("data/train_4.bin", 8192, bytes(4096))
    user.open().type("Shard or folder", tmp_path / "data").sees("1 broken").sees("train_4.bin has").sees("zero-filled")
    user.press("Repair…").sees("Drop what zero-filled touches").press("Start").sees("Repair: done")
    user.press("Check the result").sees("Healthy")
    user.go("Jobs").sees("shardlens repair")


def test_a_range_on_the_health_map_opens_in_decode(user, healthy):
    start = len(joined(read_pair(healthy)[0][:70]))
    patch("healthy.bin", 2 * start + 10, np.uint16(61_234).tobytes())
    marker = user.open(path=healthy).sees("id-out-of-range").page.locator(".scatterlayer .point").first.bounding_box()
    user.page.mouse.click(marker["x"] + marker["width"] / 2, marker["y"] + marker["height"] / 2)
    user.sees("Sequence 70 of").sees("⟦61234⟧")


def test_two_decodings_side_by_side_and_a_file_cut_meanwhile(user):
    texts.reference("gpt2")
    path = write_pair("a", texts.documents("opt")[:30]).absolute()
    user.open("decode", path=path, **{"with": ["opt", "gpt2"]}).sees("reads as language").sees("token soup")
    user.press("Next").sees("Sequence 1 of 30").sees(texts.prose()[1].split()[0])
    assert "seq=1" in user.page.url
    os.truncate("a.bin", 2 * len(joined(texts.documents("opt")[:5])))
    user.press("Next").sees("Sequence 2 of 5")
    user.go("Lengths").sees("Decode the longest")


def test_a_retokenization_outlives_the_browser_and_the_server(browser, tmp_path):
    rows = texts.documents("opt")[:80]
    sources = [str(write_pair(name, part).absolute()) for name, part in (("valid", rows[:20]), ("train", rows[20:]))]
    expected, port = texts.documents("gpt2")[:80], servers.free_port()
    with running_app(port=port) as url:
        user = (
            Visitor(browser, url)
            .open("retokenize", path=sources)
            .pick("To", "gpt2")
            .type("Output prefix", tmp_path / "out")
        )
        bookmark = user.sees("First document, before").press("Start").sees("Retokenize: ").page.url
        user.page.close()
    with running_app(port=port) as url:
        user = Visitor(browser, url)
        user.page.goto(bookmark)
        user.sees("Retokenize: done").press("Check the result").sees("Healthy")
    assert read_pair("out")[0] == expected


def test_lengths_lead_to_the_longest_document(user):
    documents = texts.documents("opt")[:60]
    user.open("lengths", path=write_pair("a", rows_of(documents, 64)).absolute()).sees("between the end marks")
    expect(user.page.locator(".barlayer .point").first).to_be_attached()
    user.press(f"{max(map(len, documents)):,} tokens").sees("Sequence")


def test_identify_a_bare_file_and_read_it(user):
    np.array(joined(texts.documents("neox")[:30]), "<u2").tofile("bare.bin")
    user.open("identify", path=Path("bare.bin").absolute()).sees("neox: GPT-NeoX").press("Read it in Decode").sees(
        "reads as language"
    )


def test_tokens(user, healthy):
    user.open("tokens", path=healthy).press("Training")
    with user.page.expect_download() as download:
        user.page.get_by_role("button", name="Download CSV").first.click()
    assert f"gpt2,{len(joined(read_pair(healthy)[0]))}," in Path(download.value.path()).read_text()


def test_search(user, healthy):
    count = sum(text.count("exception") for text in texts.prose()[:120])
    user.open("search", path=healthy).type("Find", "exception").sees(f"{count} found").press("Decode").sees("exception")


def test_convert(user, healthy, tmp_path):
    user.open("convert", path=healthy).press("flat").type("Output", tmp_path / "out").sees("--format flat").press(
        "Start"
    ).sees("Convert: done")
    assert Path("out.bin").read_bytes() == Path("healthy.bin").read_bytes()


def test_instruction_data_to_yuan_shards_and_a_look_at_one(user, tmp_path):
    texts.reference("yuan2")
    Path("in").mkdir()
    Path("in/poems.txt").write_text("请背一首诗。<sep>" + texts.OTHER_LANGUAGES[0] + "\n", encoding="utf-8")
    user.open("tokenize").press("yuan").type("Input", tmp_path / "in").type("Output folder", tmp_path / "out").sees(
        "Sample 1"
    )
    user.press("Start").sees("done").press("Decode it").sees("Instruction").sees("Response").sees("春眠不觉晓")


@pytest.mark.parametrize(
    ("a", "b", "answer"),
    [
        ("opt", "llama2", "different vocabularies"),
        ("gpt2", "opt", "same pieces"),
        ("llama2", "yuan2", "yuan2 extends llama2"),
    ],
)
def test_compare(user, a, b, answer):
    texts.reference(a), texts.reference(b)
    user.open("compare", a=a, b=b).sees(answer).sees("A above").press("Vocabulary").sees("Pieces that contain")


def test_text_stays_text_on_every_page(user, tmp_path):
    name = "=1+1 <img src=x> **b** ![i](i.png) [red]"
    path = write_pair(name, texts.encoded("gpt2", [HOSTILE, *texts.prose()[:20]])).absolute()
    patch(f"{name}.bin", 10**6, b"\0\0")
    shown = HOSTILE.replace("\x1b", "\\x1b")
    user.open(path=path).sees(f"{name}.bin has")
    user.open("decode", path=path, view="Text").sees(shown)
    user.open("identify", path=path).sees(shown)
    user.open("search", path=path, q="bold").sees("**bold** [red]x[/red]").sees(name)
    user.expects("is not on this machine", "Download or copy it again", "Nothing shows where")
    user.open("compare", a="gpt2", b=name).sees(name)
    for page in ("lengths", "tokens", "repair", "convert", "retokenize"):
        user.open(page, path=path, output=tmp_path / "out" / name, to="gpt2", force=1)
        expect(user.page.get_by_test_id("stMain").locator("img")).to_have_count(0)
    user.sees("<img src=http://127.0.0.1:9/b.png>").press("Start").sees(f"out/{name}")
    assert not [request for request in user.requests if request.endswith(("/x", ".png")) and "favicon" not in request]
