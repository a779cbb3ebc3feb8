"""Text that was damaged before it was tokenized, and healthy text that looks so."""

import json
import random

import numpy as np
import pytest

import shardlens
from support import text_faults, texts
from support.generated import text_trials
from support.generated.languages import corpus
from support.shards import faults, joined, padded, patch, rows_of, write_pair

END = 50256


def english(count=90):
    return [text_faults.typeset(text) for text in texts.prose()[:count]]


def language(name):
    return english() if name == "en" else corpus()[name][:60]


def every(nth, change, documents):
    return [change(text) if number % nth == 1 % nth else text for number, text in enumerate(documents)]


def checked(documents, name="gpt2", **options):
    return shardlens.check(write_pair("a", texts.encoded(name, documents), "int32"), name, **options)


def bodies(documents):
    return [row[:-1] for row in texts.encoded("gpt2", documents)]


def only(report):
    (found,) = (found for found in report.findings if found.severity != "note")
    return found


@pytest.mark.parametrize("name", ["en", "ru", "zh"])
@pytest.mark.parametrize("misreading", text_faults.MISREADINGS)
def test_a_third_of_the_documents_in_a_wrong_encoding(misreading, name):
    assert faults(checked(every(3, text_faults.MISREADINGS[misreading], language(name)))) == ["mojibake"]


@pytest.mark.parametrize(
    ("misreading", "named"),
    [("mac_roman", "Mac Roman"), ("gbk", "GBK"), ("twice", "twice over"), ("legacy as UTF-8", 'errors="replace"')],
)
def test_the_wrong_encoding_is_named(misreading, named):
    found = only(checked(every(1, text_faults.MISREADINGS[misreading], language("de")), quick=True))
    assert named in found.message
    assert found.evidence["share"] > 0.9


def test_an_example_cannot_steer_the_terminal():
    found = only(checked([text_faults.misread(f"\x1b[2J{text}", "latin-1") for text in language("ru")]))
    assert found.evidence["example"].startswith("\\x1b[2J")
    assert found.evidence["example"] in found.message
    assert found.message.isprintable() or "\xa0" in found.message or "\xad" in found.message


@pytest.mark.parametrize("name", ["en", "zh"])
def test_the_odd_garbled_page_is_healthy_though_it_takes_many_more_ids(name):
    documents = every(30, text_faults.MISREADINGS["cp1252"], corpus()[name])
    assert faults(checked(documents, "xlmr")) == []


@pytest.mark.parametrize("escaping", text_faults.ESCAPINGS)
def test_escapes_in_prose(escaping):
    documents = [text.replace(". ", ".\n") for text in language("de")]
    assert faults(checked(every(3, text_faults.ESCAPINGS[escaping], documents))) == ["escaped-text"]


@pytest.mark.parametrize("kind", ["JSON lines", "program"])
def test_long_literals_of_escapes_in_a_bare_file_are_healthy(kind):
    rng, sentences = random.Random(0), language("ru")
    long = [text_faults.LOOKALIKES[kind](" ".join(rng.choices(sentences, k=k)), rng) for k in [3, 4] * 55]
    np.array(joined(texts.encoded("gpt2", long)), "<u2").tofile("a.bin")
    assert faults(shardlens.check("a.bin", "gpt2")) == []


def test_windows_in_the_middle_of_long_json_strings_are_healthy():
    rng, sentences = random.Random(0), [text + "\n\n" for text in language("de")]
    long = ["".join(rng.choices(sentences, k=40)) for _ in range(50)]
    assert faults(checked([json.dumps({"text": text}) for text in long], quick=True)) == []
    assert faults(checked([json.dumps(text)[1:-1] for text in long], quick=True)) == ["escaped-text"]


@pytest.mark.parametrize(("name", "tokenizer"), [("en", "gpt2"), ("ru", "xlmr"), ("hi", "xlmr"), ("de", "t5")])
def test_lost_spaces(name, tokenizer):
    assert faults(checked(every(3, text_faults.without_spaces, language(name)), tokenizer)) == ["spaces-lost"]


@pytest.mark.parametrize("sign", "▁Ġ")
def test_pieces_that_were_joined_with_their_sign_for_a_space(sign):
    assert sign in only(checked(every(1, lambda text: text.replace(" ", sign), language("en")))).message


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_that_was_read_a_byte_at_a_time(encoding):
    found = only(checked(every(3, lambda text: text.encode(encoding).decode("latin-1"), language("en"))))
    assert (found.code, "UTF-16" in found.message) == ("mojibake", True)


@pytest.mark.parametrize("kind", text_faults.LOOKALIKES)
def test_lookalikes_are_healthy(kind):
    rng = random.Random(0)
    documents = [text_faults.LOOKALIKES[kind](text, rng) for text in english(30) + language("de")[:20]]
    rows = texts.encoded("gpt2", documents)
    for packed in (rows, rows_of(rows, 256)):
        assert not set(faults(shardlens.check(write_pair("a", packed), "gpt2"))) & set(text_trials.CODES)


@pytest.mark.parametrize("packing", ["documents", "rows", "bare", "before the real mark"])
@pytest.mark.parametrize("spelling", text_trials.SPELLINGS)
def test_a_spelled_mark_is_the_only_finding(spelling, packing):
    rows = bodies(map(spelling.format, english(60)))
    shapes = {"rows": rows_of(rows, 256), "before the real mark": [[*row, END] for row in rows]}
    path = write_pair("a", shapes.get(packing, rows))
    if packing == "bare":
        path.unlink()
    found = only(shardlens.check("a.bin", "gpt2"))
    assert (found.code, found.evidence["id"]) == ("special-as-text", END if "endoftext" in spelling else None)


def test_a_spelled_mark_is_found_at_the_end_of_documents_that_no_window_reaches():
    rng, parts = random.Random(0), bodies(english())
    rows = [joined(rng.sample(parts, 80) * 3) + bodies(["<|endoftext|>"])[0] for _ in range(6)]
    assert "special-as-text" in faults(shardlens.check(write_pair("a", rows), "gpt2", quick=True))


def test_a_foreign_template_is_text_where_a_real_mark_ends_the_answer():
    template = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n{}"
    assert faults(checked([template.format(text[:90], text[90:]) for text in english()])) == []


def test_damaged_bytes_are_not_taken_for_damaged_text(healthy):
    patch("healthy.bin", 10_000, random.Random(0).randbytes(30_000))
    assert not set(faults(shardlens.check(healthy, "gpt2"))) & set(text_trials.CODES)


def cut(limit=250):
    return [row[:limit] for row in texts.documents("gpt2")[:150]]


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("pad", [None, 0, END])
def test_truncated_documents(pad, left):
    found = only(shardlens.check(write_pair("a", cut() if pad is None else padded(cut(), pad, 250, left))))
    expected = sum(row[-1] != END for row in cut())
    assert (found.code, found.evidence["length"], found.evidence["documents"]) == ("truncated-documents", 250, expected)


def test_truncated_rows_of_a_bare_file():
    np.array(padded(cut(), END, 250), "<u2").tofile("a.bin")
    assert only(shardlens.check("a.bin")).evidence["length"] == 250


def test_truncated_documents_of_a_stream_show_by_their_bos():
    rows = [[0, *row][:250] for row in texts.documents("opt")[:150]]
    assert faults(shardlens.check(write_pair("a", rows_of(rows, 512)), texts.ROBERTA)) == ["truncated-documents"]


def test_a_few_truncated_documents_are_healthy():
    limit = int(np.quantile([*map(len, cut(10**6))], 0.93))
    assert faults(shardlens.check(write_pair("a", cut(limit)))) == []


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("bos", [[], [0]])
def test_chunks_of_long_documents_are_healthy(bos, shuffled):
    rows = [bos + row[at : at + 128] for row in texts.documents("opt")[:100] for at in range(0, len(row), 128)]
    if shuffled:
        random.Random(0).shuffle(rows)
    assert faults(shardlens.check(write_pair("a", rows), texts.ROBERTA)) == []


def test_chunks_of_documents_that_share_a_long_prompt_are_healthy():
    prompt, text = joined(bodies(language("ru")[:9]))[:500], joined(row[:-1] for row in texts.documents("gpt2"))
    sizes = np.random.default_rng(0).integers(40, 200, 600).tolist()
    documents = [[*prompt, *text[101 * number :][:size], END] for number, size in enumerate(sizes)]
    rows = [row[at : at + 660] for row in documents for at in range(0, len(row), 660)]
    assert faults(shardlens.check(write_pair("a", rows), "gpt2")) == []
    assert faults(shardlens.check(write_pair("a", [row[:660] for row in documents]), "gpt2")) == ["truncated-documents"]


def test_documents_that_never_had_an_end_mark_have_not_lost_it():
    report = shardlens.check(write_pair("a", [[0, *row[:-1]][:250] for row in texts.documents("opt")[:150]]))
    assert faults(report) == []
    assert any(line.startswith("whether a maximum length cut") for line in report.shards[0].not_checked)
