"""`retokenize` carries labels over by their spans of text."""

import numpy as np
import pytest

import shardlens
from support import labelled, texts
from support.generated import tuning
from support.generated.tuning import MASKED
from support.shards import faults, joined
from tokenizers import Tokenizer

PLAIN = {"vocabulary": "gpt2", "style": "prompt", "trained": "answers", "packing": "examples", "count": 40}
PLAIN |= {"layout": "parquet", "record": "labels", "mask": "zeros", "side": "right", "pad": "own", "edges": ()}


def decoded(name, ids):
    return " ".join(Tokenizer.from_file(texts.hub_file(name)).decode(list(ids)).split())


def squeezed(text):
    return "".join(text.lower().split())


def trained_text(name, path, column=None, record="labels"):
    data = shardlens.open_dataset(path, column=column)
    kept = (
        ids[it != (MASKED if "labels" in record else 0)] for ids, it in zip(data, data.columns[record], strict=True)
    )
    tokenizer = Tokenizer.from_file(texts.hub_file(name))
    return [tokenizer.decode(ids.tolist()) for ids in kept]


@pytest.mark.parametrize("layout", labelled.WRITERS)
@pytest.mark.parametrize("packing", ["examples", "padded"])
def test_the_same_text_is_trained_and_the_ids_are_the_targets_own(layout, packing):
    data = tuning.tuned(
        1, ".", **PLAIN | {"layout": layout, "packing": packing, "mask": "zeros" if layout in labelled.TABLES else None}
    )
    path = shardlens.retokenize(data.path, "out", "neox", "gpt2").outputs[0].path
    old, (encode, end_mark) = data.vocabulary.tokenizer, texts.reference("neox")
    assert trained_text("neox", path) == [old.decode(np.array(one.ids)[one.trained].tolist()) for one in data.examples]
    expected = [[*ids, end_mark] for ids in encode([old.decode(one.ids) for one in data.examples])]
    assert [
        row[: len(ids)].tolist() for row, ids in zip(shardlens.open_dataset(path), expected, strict=True)
    ] == expected
    assert faults(shardlens.check(path)) == []


@pytest.mark.parametrize("seed", range(12))
def test_any_structure_stays_healthy_and_trains_as_much_text(seed):
    data = tuning.tuned(seed, ".", vocabulary="smollm2", style="ChatML", layout="parquet", count=40)
    result = shardlens.retokenize(
        data.path, "out", "neox", "smollm2", format="parquet", map_tokens=["1=<|padding|>"], keep_last_row=True
    )
    before, after = (shardlens.open_dataset(path) for path in (data.path, "out"))
    assert [found.code for found in shardlens.check("out").findings if found.severity == "error"] == []
    if data.choices["packing"] != "wrapped":
        assert (list(after.columns), len(after)) == (list(before.columns), len(before)), result.notes
    record = data.choices["record"]
    if not record.startswith("shifted"):
        old, new = ("".join(trained_text(*it, record=record)) for it in (("smollm2", data.path), ("neox", "out")))
        assert squeezed(new) == squeezed(old), data.choices


@pytest.mark.parametrize("target", ["t5", "bert-uncased", "xlmr"])
def test_an_answer_keeps_its_edge_under_a_lossy_tokenizer(target):
    data = tuning.tuned(1, ".", **PLAIN)
    shardlens.retokenize(data.path, "out", target, "gpt2", format="parquet")
    answers = [data.vocabulary.tokenizer.decode(np.array(one.ids)[one.trained].tolist()) for one in data.examples]
    expected = [decoded(target, ids) for ids in texts.reference(target)[0](answers)]
    assert [*map(squeezed, trained_text(target, "out"))] == [*map(squeezed, expected)]


def test_under_sentencepiece_no_space_is_lost_or_gained():
    data = tuning.tuned(1, ".", **PLAIN)
    texts.reference("llama2")
    shardlens.retokenize(data.path, "there", "llama2", "gpt2", format="parquet")
    shardlens.retokenize("there.parquet", "back", "gpt2", format="parquet")
    back = shardlens.open_dataset("back")
    assert {name: [row.tolist() for row in rows] for name, rows in back.columns.items()} == data.columns


def test_packed_rows_are_packed_again_with_their_labels():
    data = tuning.tuned(1, ".", **PLAIN | {"packing": "wrapped", "layout": "arrow"})
    shardlens.retokenize(data.path, "out", "neox", "gpt2")
    after = shardlens.open_dataset("out")
    assert {len(row) for row in [*after, *after.columns["labels"]]} == {128}
    old, new = "".join(trained_text("gpt2", data.path)), "".join(trained_text("neox", "out"))
    assert old.startswith(new)
    assert len(new) > 0.95 * len(old)


def test_shifted_labels_stay_shifted():
    data = tuning.tuned(1, ".", "shifted", **PLAIN)
    shardlens.retokenize(data.path, "out", "neox", "gpt2", format="parquet")
    assert faults(shardlens.check("out")) == ["labels-shifted"]


def test_every_column_of_a_pair_is_retokenized_and_its_text_columns_stay():
    sides = {side: tuning.tuned(seed, ".", **PLAIN).columns for seed, side in enumerate(("chosen", "rejected"))}
    columns = {f"{side}_{name}": rows for side, own in sides.items() for name, rows in own.items()}
    path = labelled.arrow(
        ".", columns | {"title": [*map(str, range(40))], "word_ids": sides["chosen"]["attention_mask"]}
    )
    result = shardlens.retokenize(path, "out", "neox", "gpt2")
    for side in sides:
        place = {"column": f"{side}_input_ids", "record": f"{side}_labels"}
        assert trained_text("neox", "out", **place) == trained_text("gpt2", path, **place)
    assert next(note for note in result.notes if "left out" in note).endswith(": word_ids.")

    import datasets

    loaded = datasets.load_from_disk("out")
    assert (list(loaded["title"]), set(joined(loaded["rejected_attention_mask"]))) == ([*map(str, range(40))], {1})


def test_what_went_by_the_old_tokens_is_left_out_or_named():
    columns = tuning.tuned(1, ".", **PLAIN).columns
    offsets = [[[place, place + 1] for place in range(len(row))] for row in columns["input_ids"]]
    path = labelled.parquet(".", columns | {"offset_mapping": offsets, "prompt_len": [9] * 40, "year": [2020] * 40})
    notes = shardlens.retokenize(path, "out", "neox", "gpt2", format="parquet").notes
    assert [note.rpartition(": ")[2] for note in notes if "These columns" in note] == ["offset_mapping.", "prompt_len."]


def test_padding_with_the_unknown_token_stays_where_the_target_has_none():
    data = tuning.tuned(1, ".", **PLAIN | {"packing": "padded"})
    texts.reference("llama2")
    shardlens.retokenize(data.path, "there", "llama2", "gpt2", format="parquet", map_tokens=["0=<unk>"])
    shardlens.retokenize("there.parquet", "back", "gpt2", format="parquet")
    assert [*map(len, shardlens.open_dataset("back"))] == [*map(len, shardlens.open_dataset("there"))]


def test_classes_are_kept_and_labels_of_other_tasks_are_not_dropped_unasked():
    import pyarrow.parquet as pq

    ids, classes = tuning.tuned(1, ".", **PLAIN).columns["input_ids"], [[0, 1], [1, 1]] * 20
    path = labelled.parquet(".", {"input_ids": ids, "labels": classes})
    shardlens.retokenize(path, "out", "neox", "gpt2", format="parquet")
    assert pq.read_table("out.parquet")["labels"].to_pylist() == classes
    labelled.parquet(".", {"input_ids": ids, "labels": [[token % 5 for token in row] for row in ids]})
    with pytest.raises(shardlens.ShardlensError, match="can't be carried over"):
        shardlens.retokenize(path, "tagged", "neox", "gpt2", format="parquet")
