"""What `show` and `stats` say of fine-tuning data, against the examples that it was made of."""

import numpy as np
import pytest

import shardlens
from support import labelled
from support.generated import tuning
from support.shards import joined

CHAT = {"vocabulary": "smollm2", "style": "ChatML", "layout": "parquet", "record": "labels", "count": 40}
CHAT |= {"trained": "answers", "system": True, "newline": False, "side": "right", "mask": "zeros", "edges": ()}


@pytest.mark.parametrize("seed", range(25))
def test_the_trained_tokens_and_what_a_maximum_length_cuts_off(seed):
    packing = ["examples", "padded", "padded by batch", "packed", "packed, padded"][seed % 5]
    edges = tuning.EDGES[1 + seed % 4] if "packed" in packing else ()
    layout = labelled.TABLES[seed % len(labelled.TABLES)]
    data = tuning.tuned(seed, ".", packing=packing, edges=edges, layout=layout, mask="zeros", record="labels")
    found = shardlens.stats(data.path, seq_len=70, **data.options).total
    lengths, cut = [*map(len, data.examples)], [sum(one.trained[70:]) for one in data.examples]
    assert found.trained_tokens == sum(sum(one.trained) for one in data.examples)
    assert (found.document_lengths["min"], found.document_lengths["max"]) == (min(lengths), max(lengths))
    assert found.padding_tokens == found.tokens - sum(lengths)
    assert (found.training.trained_tokens_cut, found.training.answers_shortened) == (sum(cut), np.count_nonzero(cut))
    assert found.training.answers_lost == sum(not any(one.trained[:70]) for one in data.examples)


@pytest.mark.parametrize("layout", labelled.WRITERS)
@pytest.mark.parametrize("packing", ["examples", "wrapped"])
def test_each_layout_counts_them(cli, layout, packing):
    data = tuning.tuned(1, ".", **CHAT | {"layout": layout, "packing": packing})
    expected = sum(label >= 0 for label in joined(data.columns["labels"]))
    assert cli("stats", data.path, "--json").json["shards"][0]["trained_tokens"] == expected


def test_data_without_labels_has_no_such_count(healthy):
    found = shardlens.stats(healthy, seq_len=70).total
    assert (found.trained_tokens, found.training.answers_lost) == (None, None)


@pytest.mark.parametrize(
    ("vocabulary", "style"), [it for it in dict.fromkeys(tuning.STYLES) if tuning.TEMPLATES[it[1]][3]]
)
def test_show_gives_each_turn_its_role_and_says_what_is_trained(vocabulary, style):
    data = tuning.tuned(
        1, ".", **CHAT | {"vocabulary": vocabulary, "style": style, "packing": "padded", "system": False}
    )
    shown = shardlens.show(data.path, data.vocabulary.name, seq="0:8").sequences
    for sequence, example in zip(shown, data.examples, strict=False):
        kinds = joined([stretch.kind] * stretch.size for stretch in sequence.stretches)
        assert kinds == [("masked", "trained")[it] for it in example.trained] + ["padding"] * (
            len(kinds) - len(example)
        )
        assert len(kinds) == sequence.length
        assert {stretch.role for stretch in sequence.stretches if stretch.kind == "trained"} == {"assistant"}
        roles = [stretch.role for stretch in sequence.stretches if stretch.opens and stretch.role]
        assert roles == ["user", "assistant"] * (len(roles) // 2)


def test_a_pipe_shows_it_in_words(cli):
    data = tuning.tuned(1, ".", **CHAT | {"packing": "padded"})
    lines = cli("show", data.path).out.splitlines()
    headings = [line.removeprefix("── ").partition(" (")[0] for line in lines if line.startswith("── ")]
    assert headings[:4] == ["system, masked", "user, masked", "assistant, masked", "assistant, trained"]
    assert headings[-1] == "padding"
    assert f"{sum(data.examples[0].trained)} trained" in lines[0]


def test_a_window_keeps_the_role_of_the_turn_that_it_starts_in():
    data = tuning.tuned(1, ".", **CHAT | {"packing": "examples"})
    offset = data.examples[0].trained.index(True) + 1
    (stretch,) = shardlens.show(data.path, offset=offset, max_tokens=2).sequences[0].stretches
    assert (stretch.start, stretch.stop, stretch.kind, stretch.role) == (0, 2, "trained", "assistant")


def test_the_reading_commands_take_another_column(cli):
    rows = tuning.tuned(1, ".", **CHAT | {"packing": "examples"}).columns["input_ids"]
    path = labelled.parquet(".", {"chosen_input_ids": rows[:20], "rejected_input_ids": rows[20:]})
    other = (path, "--column", "rejected_input_ids", "--json")
    assert cli("show", *other).json["sequences"][0]["ids"] == rows[20]
    assert cli("stats", *other).json["total"]["tokens"] == len(joined(rows[20:]))
    assert cli("identify", *other).json["tokenizer"] == "smollm2"
    assert cli("search", path, "<|im_end|>", *other[1:]).json["count"] == joined(rows[20:]).count(2)
    outcome = cli("stats", path, "--column", "reject")
    assert (outcome.status, "rejected_input_ids" in outcome.err) == (2, True)
