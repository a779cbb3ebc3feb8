import json
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

import shardlens
from shardlens.formats import text_files
from support import texts
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers

AFTER, BEFORE = "after a special token", "before a special token"
LETTERS = "▁abcdefghijklmnopqrstuvwxyz,"


def saved(folder, scheme="first", normalizer=None, config=None, **strip):
    """A tokenizer of single letters, whose file is also its independent reference."""
    pieces = ["<unk>", "</s>", *LETTERS]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], 0))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme)
    tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    tokenizer.add_special_tokens([AddedToken("</s>", normalized=False, **strip)])
    Path(folder).mkdir()
    tokenizer.save(f"{folder}/tokenizer.json")
    if config:
        Path(folder, "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


@pytest.mark.parametrize(
    ("change", "text", "cause"),
    [
        ({"scheme": "always"}, "one</s>two", AFTER),
        ({"rstrip": True}, "one</s> two", AFTER),
        ({"lstrip": True}, "one </s>two", BEFORE),
    ],
)
def test_a_difference_beside_a_special_token_is_found_with_any_text_or_none(cli, change, text, cause):
    a, b = saved("a"), saved("b", **change)
    assert a.encode(text).ids != b.encode(text).ids
    Path("lines.txt").write_text(f"one two\n{text}\n")
    assert shardlens.compare("a", "b", text=text).causes == {cause: 1}
    found = shardlens.compare("a", "b", "lines.txt")
    assert (found.identical, found.causes, found.examples[0].line) == (1, {cause: 1}, 2)

    bare = cli("compare", "a", "b", "--json").json
    [probe] = bare["probes"]
    assert (bare["relation"], bare["lines"], probe["cause"]) == ("identical", 0, cause)
    assert a.encode(probe["text"]).ids != b.encode(probe["text"]).ids
    printed = cli("compare", "a", "b").out
    assert cause in printed.splitlines()[0]
    assert probe["text"] in printed


def test_true_copies_get_no_caveat():
    saved("a"), saved("b")
    found = shardlens.compare("a", "b", text="one</s>two")
    assert (found.identical, found.probes, found.caveat) == (1, (), "")


def test_llamas_model_and_autotokenizer_differ_after_the_end_mark():
    encode, _ = texts.reference("llama2")
    found = shardlens.compare("llama2", "llama2", text="one</s>two", engine_b="transformers")
    [example] = found.examples
    assert (example.cause, list(example.a), example.pieces_b) == (AFTER, encode("two"), ("two",))
    assert shardlens.compare("llama2", "llama2", engine_b="transformers").probes[0].text == "one</s>two"


def test_autotokenizer_drops_smollms_digit_splitter_and_no_text_is_needed_to_see_it():
    texts.reference("smollm2")
    assert "differently" in shardlens.compare("smollm2", "smollm2", engine_b="transformers").answer


@pytest.mark.parametrize(
    ("options", "text", "cause"),
    [
        ({}, "one, two", None),
        ({}, "one ☃", "unknowns"),
        ({"normalizer": normalizers.Lowercase()}, "One", "normalization"),
        ({"normalizer": normalizers.Lowercase()}, "One ☃", "unknowns"),
        ({}, " one", "leading space"),
        ({"scheme": "always"}, "one</s>two", "leading space"),
        ({"normalizer": normalizers.Replace("  ", " ")}, "one  two", "clean-up of spaces"),
    ],
)
def test_a_failed_round_trip_has_its_cause(options, text, cause):
    reference = saved("a", **options)
    back = reference.decode(reference.encode(text).ids, skip_special_tokens=False)
    found = shardlens.compare("a", "a", text=text)
    losses = [(loss.cause, loss.text, loss.decoded) for loss in found.round_trip_causes["a"]]
    assert losses == ([(cause, text, back)] if cause else [])
    assert found.round_trip_losses["a"] == (back != text)


def test_the_configured_clean_up_of_spaces_is_as_transformers_does_it(cli):
    from transformers import PreTrainedTokenizerFast

    saved("a"), saved("b", config={"clean_up_tokenization_spaces": True})
    reference = PreTrainedTokenizerFast.from_pretrained("b")
    back = reference.decode(reference.encode("one , two"))
    loss = {"cause": "clean-up of spaces", "lines": 1, "line": 1, "text": "one , two", "decoded": back, "file": ""}
    assert cli("compare", "a", "b", "--text", "one , two", "--json").json["round_trip_causes"] == {"a": [], "b": [loss]}
    assert 'out  "one, two"' in cli("compare", "a", "b", "--text", "one , two").out


def test_causes_add_up_over_the_parts_of_a_file_and_show_the_place():
    saved("a", normalizer=normalizers.Lowercase())
    filler, long = ["one two " * 100] * 3000, "one " * 50 + "☃" + " two" * 50
    Path("lines.txt").write_text("\n".join(["One", *filler, "", "Two", long]))
    assert len(list(text_files.records_of(text_files.find_inputs(["lines.txt"], (), "utf-8")[0], "utf-8"))) > 1
    changed, unknown = shardlens.compare("a", "a", "lines.txt").round_trip_causes["b"]
    assert [(loss.cause, loss.lines, loss.line) for loss in (changed, unknown)] == [
        ("normalization", 2, 1),
        ("unknowns", 1, 3004),
    ]
    assert ("☃" in unknown.text, "<unk>" in unknown.decoded, len(unknown.text) < 80) == (True, True, True)


def test_the_page_shows_the_caveat_the_test_text_and_the_round_trip():
    saved("a"), saved("b", scheme="always")
    page = Path(__file__).parents[3] / "pages" / "compare.py"
    app = AppTest.from_string("import app; app.main()", default_timeout=90).run().switch_page(page)
    app.query_params.update(a=str(Path("a").absolute()), b=str(Path("b").absolute()), text="one</s>two")
    round_trips, probes = (table.value.to_numpy().tolist() for table in app.run().dataframe)
    assert round_trips == [["B", "leading space", "one</s>two", "one</s> two"]]
    assert probes == [[AFTER, "one</s>two", "(nothing)", "␣"]]
    assert any("sl-warning" in shown.proto.body and AFTER in shown.proto.body for shown in app.get("html"))
