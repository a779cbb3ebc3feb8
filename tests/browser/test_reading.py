"""Decode, Search, Lengths, Tokens, and the pages for tokenizers."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import texts
from support.shards import joined, padded, rows_of, write_pair

pytestmark = pytest.mark.xdist_group("browser")


def test_a_match_is_marked_and_its_document_read_on_across_rows(user):
    text = " ".join(texts.prose()[3].split()[:9]) + " a needle in the haystack, " + "and on it goes, " * 40 + "THE END"
    rows = rows_of(texts.encoded("gpt2", [*texts.prose()[:30], text, *texts.prose()[30:60]]), 16)
    user.open("search", path=write_pair("a", rows).absolute(), q=" needle in the haystack").sees("1 found")
    user.press("Decode").sees("reads as language").sees("THE END")
    expect(user.page.locator(".sl-passage mark")).to_have_text(" needle in the haystack")
    user.press("Earlier tokens").press("Later tokens").press("Text")
    expect(user.page.locator(".sl-passage mark")).to_have_text(" needle in the haystack")


def test_back_goes_through_the_views_that_were_shown(user, healthy):
    def view():
        return user.page.url, user.main.locator(".sl-passage").first.inner_html()

    user.open("search", path=healthy, q="the", limit=1).press("Decode").sees("Sequence 0 of")
    views = [view()]
    for step, words in (
        (lambda: user.press("Next"), "Sequence 1 of"),
        (lambda: user.press("Text"), "Sequence 1 of"),
        (lambda: user.type("Go to sequence", 7), "Sequence 7 of"),
    ):
        step().sees(words)
        views.append(view())
    user.go("Lengths").sees("Decode the longest")
    for url, passage in reversed(views):
        expect(user.back().page).to_have_url(url)
        expect(user.main.locator(".sl-passage").first).to_have_js_property("innerHTML", passage)
    user.back().sees("found")


def test_lengths_under_an_unusual_end_mark_ask_for_it(user):
    documents = [[*row[:-1], 50_257] for row in texts.documents("gpt2")[:80]]
    user.open("lengths", path=write_pair("a", rows_of(documents, 64, keep_last=True)).absolute())
    user.sees("give 50257 in “End mark”").sees_no("Decode the longest").unfold().type("End mark", 50_257)
    assert user.sees("Decode the longest").table()[0]["max"] == str(max(map(len, documents)))


def test_lengths_leave_out_padding_and_what_is_missing(user):
    documents = [row for row in texts.documents("gpt2") if len(row) < 1400][:60]
    path = write_pair("a", padded(documents, 0)).absolute()
    share = 1 - len(joined(documents)) / (60 * 1400)
    assert user.open("lengths", path=path).sees("Padding makes up").table()[0]["min"] == str(min(map(len, documents)))
    user.open("tokens", path=path, show="Training", seq_len=1400).sees("without their padding")
    assert user.table(1)[0]["padding then"] == f"{share:.1%}"
    os.truncate("a.bin", 2 * 1400 * 25 + 10)
    assert user.open("lengths", path=path).sees("is damaged").table()[0]["documents"] == "25"


def test_a_folder_is_counted_whole(user):
    documents = texts.documents("gpt2")[:140]
    for number in range(14):
        write_pair(f"data/train_{number}", documents[10 * number : 10 * number + 10])
    total, *shards = user.open("tokens", path=Path("data").absolute()).sees("All 14 shards. Tick").table()
    assert (total["tokens"], len(shards)) == (str(len(joined(documents))), 14)
    assert user.table(1)[0]["count"] == str(max(map(joined(documents).count, set(joined(documents[:3])))))
    user.press("Never used").sees(f"{50_257 - len(set(joined(documents))):,} of the 50,257 ids")
    user.tick_row(2).sees(f"{50_257 - len(set(joined(documents[10:20]))):,} of the 50,257 ids")
    assert {int(row["id"]) for row in user.table(1)} == set(range(50_257)) - set(joined(documents[10:20]))


def test_search_warns_of_the_wrong_tokenizer(user, healthy):
    texts.reference("t5")
    user.open("search", path=healthy, q="exception", t="t5").sees("These ids are from gpt2, not from t5")


@pytest.fixture
def two_texts():
    for name, lines in (("a", texts.prose()[:30]), ("b", texts.prose()[30:60])):
        Path(f"{name}.txt").write_text("\n".join(" ".join(line.split()) for line in lines))
    return Path("*.txt").absolute()


def test_compare_reads_a_whole_glob_and_follows_its_inputs(user, two_texts):
    user.open("compare", a="gpt2", b="opt", show="A file or shard", input=two_texts).sees("lines60")
    user.type("Text files or shards", two_texts.with_name("a.txt")).sees("lines30")
    Path("a.txt").write_text("one\ntwo\n")
    user.sees("lines2identical").pick("B", "gpt2").sees("identical2")


def test_parity_writes_only_on_run_and_shows_no_result_for_other_inputs(user, two_texts):
    user.open("parity", input=two_texts, vocab_size=500, prefix=Path("model").absolute())
    user.press("Run").sees("lines60")
    written = Path("model.model").stat().st_ino, Path("model.model").read_bytes()
    user.tick("Replace an existing output").sees("lines60").type("Vocabulary size", 400).sees_no("lines60")
    user.sees("Nothing is written until").back().sees("lines60").type("Vocabulary size", 450)
    assert (Path("model.model").stat().st_ino, Path("model.model").read_bytes()) == written
    user.press("Run").sees("lines60")
    assert Path("model.model").read_bytes() != written[1]
    Path("model.json").unlink()
    user.sees("have changed since").sees_no("lines60")


def test_a_click_right_after_typing_goes_by_what_was_typed_on_a_slow_line(user, two_texts, tmp_path):
    user.page.add_init_script(
        "const send = WebSocket.prototype.send;"
        "WebSocket.prototype.send = function (data) { setTimeout(() => send.call(this, data), 600) }"
    )
    user.open("parity", input=two_texts, vocab_size=500, prefix=tmp_path / "old").sees("Nothing is written")
    user.field("Keep the model and the JSON as").fill(str(tmp_path / "new"))
    user.main.get_by_role("button", name="Run").click(delay=300)
    user.sees("lines60")
    assert [path.name for path in tmp_path.glob("*.model")] == ["new.model"]


def test_what_vocabulary_wrote_stays_on_the_page(user, two_texts):
    user.open("vocabulary", task="Train", input=two_texts.parent, vocab_size=300)
    user.type("Output folder", Path("out").absolute())
    user.main.get_by_test_id("stButton").get_by_text("Train").dblclick()
    user.sees("Wrote 300 pieces").tick("Replace an existing output").sees("Wrote 300 pieces")
    user.page.reload()
    expect(user.sees("Wrote 300 pieces").field("Output folder")).to_have_value(str(Path("out").absolute()))

    Path("vocab.txt").write_text("[PAD]\nthe\n")
    user.open("vocabulary").type("vocab.txt", Path("vocab.txt").absolute()).sees("vocab-missing-special")
    user.type("Write the repaired file to", Path("mine.txt").absolute()).press("Write it").sees("Wrote 6 pieces")
    expect(user.tick("Replace an existing output").sees("mine.txt").field("Write the repaired file to")).to_have_value(
        str(Path("mine.txt").absolute())
    )
