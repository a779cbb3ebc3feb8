"""Check, Repair and Identify say what is so of the file as it is now."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from support import texts
from support.shards import joined, patch, read_pair, write_pair

pytestmark = pytest.mark.xdist_group("browser")


def folder_of(name, count):
    for number in range(count):
        write_pair(f"{name}/train_{number}", texts.documents("gpt2")[20 * number : 20 * number + 20])
    return Path(name).absolute()


@pytest.fixture
def cut_and_foreign():
    texts.reference("t5")
    path = write_pair("a", texts.documents("t5")[:100]).absolute()
    os.truncate("a.bin", 2 * len(joined(texts.documents("t5")[:70])) + 10)
    return path


def follow_the_plan(user, was_typed=False):
    user.sees("Step 1 of 2").sees("70 sequences").press("Start").sees("Repair: done").press("Next: Retokenize")
    user.sees("--from t5").press("Start").sees("Retokenize: done").press("Check the result").sees("Healthy")
    assert "t=gpt2" in user.page.url
    assert len(read_pair("elsewhere" if was_typed else "retokenized/a")[0]) == 70


def test_two_faults_have_one_plan_that_ends_in_a_healthy_shard(user, cut_and_foreign):
    user.open(path=cut_and_foreign, t="gpt2").sees("1. repair (bin-truncated), then 2. retokenize")
    follow_the_plan(user.press("Repair…"))


@pytest.mark.parametrize("page", ["Repair", "Retokenize"])
def test_a_page_that_can_not_begin_leads_into_the_same_plan(user, cut_and_foreign, page):
    user.expects("A repair alone", "bin-truncated").open(path=cut_and_foreign, t="gpt2").go(page)
    if page == "Retokenize":
        user.pick("To", "gpt2")
    user.type("Output prefix", Path("elsewhere").absolute())
    follow_the_plan(user.press("Repair…" if page == "Retokenize" else "Use these options"), page == "Retokenize")
    assert Path("elsewhere.idx").exists()


def test_the_plan_keeps_a_stated_end_mark_and_all_of_a_folder(user):
    rows = [[*row[:-1], 50_000] for row in texts.documents("neox")[:150]]
    for number in range(3):
        write_pair(f"data/s{number}", rows[50 * number : 50 * number + 50])
    os.truncate("data/s1.bin", 2 * len(joined(rows[50:90])) + 4)
    user.expects("bin-truncated").open(
        "retokenize", path=Path("data").absolute(), to="gpt2", eos=50_000, output=f"{Path.cwd()}/out/"
    )
    user.press("Repair…").press("Start").sees("Repair: done").press("Next: Retokenize").press("Start")
    user.sees("Retokenize: done").press("Check the result").sees("3 shards: 0 broken, 0 with warnings")
    written = joined(read_pair(f"out/s{number}")[0] for number in range(3))
    assert (len(written), {row[-1] for row in written}) == (140, {50_256})


@pytest.mark.parametrize("path", ["{0}/train_1", "{0}", "{0}/*.bin", "0.5 {0}/train_0 0.5 {0}/train_1"])
def test_a_file_that_keeps_its_size_and_time_is_seen_to_change(user, path):
    user.open(path=path.format(folder := folder_of("data", 2))).sees_no("roken:").sees("As of").sees("ealthy")
    before = os.stat(file := folder / "train_1.bin")
    patch(file, 4096, bytes(4096))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    user.sees("zero-filled")


def test_the_ticked_row_belongs_to_its_folder_and_survives_back(user):
    large, small = folder_of("large", 5), folder_of("small", 2)
    patch("large/train_3.bin", 4096, bytes(4096))
    user.open(path=large).sees("train_3.bin has").tick_row(4).sees(f"{large}/train_4.idx").sees_no("train_3.bin has")
    user.type("Shard or folder", small).sees("2 shards").sees(f"{small}/train_0.idx")
    user.back().sees("5 shards").sees(f"{large}/train_4.idx")
    user.back().sees("train_3.bin has").press("Repair…").sees("Will write")
    user.back().sees("5 shards: 1 broken")
    marker = user.page.locator(".scatterlayer .point").first.bounding_box()
    user.page.mouse.click(marker["x"] + marker["width"] / 2, marker["y"] + marker["height"] / 2)
    user.sees("One of its 5 shards").sees("!!!!").back().sees("5 shards: 1 broken")


def test_claims_follow_their_path_and_no_other(user, healthy):
    other = write_pair("other", texts.documents("opt")[:60]).absolute()
    user.open(path=healthy, t="gpt2", eos=50256, dtype="uint16").sees("Healthy").go("Jobs").go("Convert")
    user.type("Output", Path("out").absolute()).sees("-t gpt2 --eos 50256 --source-dtype uint16").go("Check")
    user.type("Shard or folder", other).sees(str(other)).sees("Healthy")
    assert re.findall(r"[?&](\w+)=", user.page.url) == ["path"]


def test_a_mistyped_tokenizer_is_a_warning_with_the_nearest_name(user, healthy):
    user.open(path=healthy).enter("Meant for tokenizer", "gtp2").sees("with warnings").sees("Did you mean gpt2")


def test_the_preview_of_a_repair_is_what_the_job_writes(user):
    rows = texts.documents("gpt2")[:200]
    path = write_pair("a", rows * 2).absolute()
    patch("a.bin", 2 * len(joined(rows[:90])) + 8, np.uint16(61_234).tobytes())
    user.open("repair", path=path, output=Path("out").absolute(), t="gpt2", drop_duplicates=1).sees("Will write")
    sizes = re.search(r"\([\d,]+ sequences, [\d,]+ tokens, uint16\)", user.main.inner_text())[0]
    user.press("Start").sees("Repair: done").sees(sizes)
    written = read_pair("out")[0]
    assert sizes == f"({len(written)} sequences, {len(joined(written)):,} tokens, uint16)"


def test_a_repair_that_keeps_nothing_is_not_plainly_done(user):
    path = write_pair("a", [[*row[:5], 61_234, *row[5:]] for row in texts.documents("gpt2")[:40]]).absolute()
    user.expects("No sequence of").open("repair", path=path, output=Path("out").absolute(), vocab_size=50_257)
    user.sees("No sequence of").tick("Force: keep under half").sees("it will be empty")
    user.press("Start").sees("done, but the result is empty")


@pytest.mark.parametrize("stored", ["<i4", ">u2"])
def test_identify_sees_through_what_check_does(user, stored):
    path = write_pair("a", rows := texts.documents("neox")[:60]).absolute()
    np.array(joined(rows), stored).tofile("a.bin")
    user.open("identify", path=path).sees("neox: GPT-NeoX").sees("misread").press("Check…").sees("Broken").sees("neox")


def test_a_saved_report_has_its_faults_first(user):
    folder = folder_of("data", 6)
    patch("data/train_4.bin", 4096, bytes(4096))
    user.open(path=folder).sees("1 broken")
    with user.page.expect_download() as download:
        user.main.get_by_role("button", name="Save as a report").click()
    download.value.save_as(report := Path("report.html").absolute())
    (tab := user.page.context.new_page()).goto(report.as_uri())
    expect(tab.locator("h2:visible")).to_have_text([f"{folder}/train_4.idx: broken"])
    expect(tab.get_by_text("5 healthy shards")).to_be_visible()


@pytest.mark.parametrize("pasted", ['"{}"', " '{}' ", "“{}”"])
def test_a_path_may_come_in_quotes(user, pasted):
    path = write_pair("my data/a", texts.documents("gpt2")[:30]).absolute()
    user.open().type("Shard or folder", pasted.format(path)).sees("Healthy").go("Convert")
    user.type("Output", pasted.format(path.with_name("b"))).sees(f"Will write {path.with_name('b')}.idx")
