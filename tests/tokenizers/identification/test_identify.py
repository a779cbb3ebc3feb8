import random
import re
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens.tokenizers.identification import fingerprint
from support import texts
from support.shards import joined, shared, write_pair
from tokenizers import Tokenizer


@pytest.mark.parametrize("name", [*texts.HUB, "llama2"])
def test_named_from_256_ids_with_no_end_marks(name):
    ids = joined(texts.reference(name)[0](texts.prose()[:30] + texts.code()[:9]))
    for start in random.Random(0).sample(range(len(ids) - 256), 5):
        assert shardlens.identify(write_pair("a", [ids[start : start + 256]], "int32")).tokenizer == name


def test_the_same_ids_name_the_smaller_vocabulary():
    found = shardlens.identify(write_pair("a", texts.documents("llama2")[:20]))
    assert (found.tokenizer, found.same_ids) == ("llama2", ("yuan2",))
    assert shardlens.identify(shared("fixtures", "yuan")).tokenizer == "yuan2"


def test_an_extended_vocabulary_is_reported_as_such():
    rng = np.random.default_rng(0)
    added = [[*(32_000 + rng.zipf(1.3, 60) % 17_953), 49_952, 2] for _ in range(40)]
    write_pair("a", [row[:-1] + more for row, more in zip(texts.documents("llama2"), added, strict=False)])
    assert shardlens.identify("a").description == "LLaMA-2 and 17,953 more ids"
    assert shardlens.check("a").verdict == "ok"


def test_an_own_tokenizer_is_named_only_when_it_is_a_candidate(own_tokenizer, healthy, monkeypatch):
    path, encode = own_tokenizer
    write_pair("a", encode(texts.prose()[:40]))
    texts.train_byte_pairs("installed/rival/tokenizer.json", texts.code())
    assert shardlens.identify("a", ["installed/rival"]).tokenizer is None
    assert shardlens.identify(healthy, [path]).tokenizer == "gpt2"
    found = shardlens.identify("a", [path, "installed/rival"])
    assert (found.tokenizer, found.text[:80]) == (str(path), texts.prose()[0][:80])
    Path("installed/mine").symlink_to(path.parent)
    monkeypatch.setenv("SHARDLENS_TOKENIZERS", "installed")
    assert shardlens.identify("a").tokenizer == "mine"


def test_the_reported_garbage_is_t5_about_stockholm(cli):
    texts.hub_file("t5")
    found = cli("identify", "--text", shared("cases", "minillm-soup.txt"), "--decoded-with", "llama2", "--json").json
    assert found["tokenizer"] == "t5"
    assert "Stockholm" in found["text"]


@pytest.mark.parametrize(("real", "printer"), [("opt", "gpt2"), ("gpt2", "neox"), ("t5", "opt")])
def test_garbage_of_other_pairs_is_recovered(real, printer):
    text = " ".join(" ".join(texts.prose()[:6]).split())[:1500]
    garbage = Tokenizer.from_file(texts.hub_file(printer)).decode(texts.reference(real)[0]([text])[0])
    found = shardlens.identify_text(re.sub("[\x00-\x08\x0b-\x1f]", "", garbage), printer)
    assert found.tokenizer == real
    assert np.mean([word in found.text for word in text.split()]) > 0.8


def test_the_fingerprints_stay_under_ten_megabytes():
    assert 0 < sum(file.stat().st_size for file in fingerprint.DATA.iterdir()) < 10_000_000


@pytest.mark.parametrize("name", ["gpt2", "neox", "t5"])
@pytest.mark.parametrize(
    ("declared", "stored"), [("uint16", "<i4"), ("int32", "<u2"), ("uint16", ">u2"), ("int32", ">i4")]
)
def test_ids_of_another_width_or_byte_order_get_the_answer_of_a_check(name, declared, stored):
    write_pair("a", rows := texts.documents(name)[:80], declared)
    np.array(joined(rows), stored).tofile("a.bin")
    found = shardlens.identify("a")
    assert found.tokenizer == shardlens.check("a").shards[0].tokenizer == name
    assert "misread" in found.warnings[0]
    assert texts.prose()[0].split()[1] in found.text
