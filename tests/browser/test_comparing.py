from pathlib import Path

from support import corpora, texts
from support.shards import read_pair, write_pair


def test_from_an_overlap_to_the_data_without_it(user, tmp_path):
    contents = corpora.short_texts(0)
    contents[7] = "<b>bold</b> " + contents[7]
    data = corpora.write(tmp_path / "data", contents)
    Path("b.txt").write_text(f"Not in it: *this*.\n<img src=x> {contents[7][12:].upper()}\n")
    user.open("overlap", path=data.path).sees("fill in: Look for").type("Look for", tmp_path / "b.txt")
    user.sees("Found 1 of 2 items").sees("Document 7 of data.idx").sees("<b>bold</b>").sees("<img src=x>")
    item, document = user.main.locator(".sl-sides mark").all_inner_texts()
    assert (item.lower(), document) == (document.lower(), contents[7][12:].rstrip(".,"))
    user.press("Drop these documents").type("Output", tmp_path / "out").sees("--drop-overlap").press("Start")
    user.sees("Select: done").sees("1 document for overlap")
    assert read_pair("out")[0] == [*data.documents[:7], *data.documents[8:]]


def test_from_a_search_to_select_by_its_pattern_or_its_list(user, tmp_path):
    data = corpora.write(tmp_path / "data", [*corpora.short_texts(0), "One (Zebra).", "two zebra"])
    user.open("search", path=data.path, q="(zebra)").sees("0 found").tick("Ignore letter case").sees("1 found")
    user.press("Drop these documents").type("Output", tmp_path / "out").sees(r"--drop-matching '(?i)\(zebra\)'")
    user.tick("Read every byte now, for the exact counts").sees("1 document for matching the pattern")
    user.open("search", path=data.path, q="[Zz]ebra", regex=1).sees("2 found").tick("Save the documents as a list")
    user.type("Save the documents as", tmp_path / "list.jsonl").sees("Nothing is written until")
    user.main.get_by_test_id("stBaseButton-primary").click()
    user.sees("Listed 2 documents")
    assert len(Path("list.jsonl").read_text().splitlines()) == 3


def test_diff_shows_both_sides_and_verifies_a_conversion(user, healthy, tmp_path):
    rows = texts.documents("gpt2")[:120]
    user.open("diff", path=healthy, other=write_pair(tmp_path / "cut", [row[:200] for row in rows]))
    user.sees("B is A cut at 200 tokens").sees("The first difference is at document")
    assert len(set(user.main.locator(".sl-sides mark:first-child").all_inner_texts())) == 1
    user.open("convert", path=healthy, format="parquet", output=tmp_path / "out").press("Start").sees("Convert: done")
    user.press("Verify with Diff").sees("The same ids")
