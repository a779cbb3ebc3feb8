"""Labels, loss masks and attention masks, in the layouts and under the templates that people use."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import labelled, texts
from support.generated import tuning, tuning_trials
from support.generated.tuning import MASKED
from support.shards import faults, joined, patch, shared, write_pair

PLAIN = {"vocabulary": "gpt2", "style": "prompt", "trained": "answers", "packing": "examples", "count": 60}
PLAIN |= {"layout": "parquet", "record": "labels", "mask": None, "side": "right", "pad": "own", "stated": True}
CHAT = PLAIN | {"vocabulary": "smollm2", "style": "ChatML", "newline": False}


def columns_of(base=PLAIN, **choices):
    return tuning.tuned(1, ".", **base | choices).columns


def checked(columns, tokenizer="gpt2", **options):
    return shardlens.check(labelled.parquet(".", columns), tokenizer, **options)


def only(report):
    (found,) = (found for found in report.findings if found.severity != "note")
    return found


@pytest.mark.parametrize("seed", range(60))
def test_healthy_fine_tuning_data_gets_no_error_and_no_warning(seed):
    assert tuning_trials.surprises(seed) is None


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("fault", tuning_trials.FAULTS)
def test_each_fault_gives_its_finding_and_no_other(fault, seed):
    assert tuning_trials.surprises(seed, fault) is None


def test_answers_that_the_rows_cut_do_not_hide_the_mark_of_a_template():
    assert tuning_trials.surprises(120127) is None


def test_a_finding_counts_the_examples_shows_one_and_names_the_cause():
    data = tuning.tuned(1, ".", "end mark masked", **PLAIN | {"packing": "padded", "pad": "end mark"})
    found = only(shardlens.check(data.path, "gpt2"))
    ending = data.vocabulary.tokenizer.decode(data.examples[0].ids[-4:], skip_special_tokens=False)
    assert (found.evidence["examples"], found.ranges[0].sequences) == (60, (0, 1))
    assert found.ranges[-1].sequences == (59, 60)
    assert ending in found.message
    assert "the pad token is also the end mark, and the collator masks both" in found.message


@pytest.mark.parametrize(("untrained", "expected"), [(1, []), (2, ["untrained-examples"])])
def test_one_in_a_hundred_examples_may_train_nothing(untrained, expected):
    columns = columns_of(count=150)
    columns["labels"][:untrained] = [[MASKED] * len(row) for row in columns["labels"][:untrained]]
    assert faults(checked(columns)) == expected


def test_the_counts_do_not_depend_on_how_the_rows_are_read(monkeypatch):
    data = tuning.tuned(1, ".", "answers cut off", **PLAIN | {"count": 150, "layout": "neox"})
    monkeypatch.setattr("shardlens.storage.manifest.BLOCK_BYTES", 4096)
    found = only(shardlens.check(data.path, "gpt2"))
    assert found.evidence["examples"] == sum(not any(one.trained) for one in data.examples)


@pytest.mark.parametrize(
    ("vocabulary", "style"), [it for it in dict.fromkeys(tuning.STYLES) if tuning.TEMPLATES[it[1]][3]]
)
def test_trained_prompts_are_noted_under_each_template(vocabulary, style):
    for trained in ("everything", "answers"):
        data = tuning.tuned(1, ".", **CHAT | {"vocabulary": vocabulary, "style": style, "trained": trained})
        report = shardlens.check(data.path, **data.options)
        assert ("prompt-trained" in [found.code for found in report.findings]) == (trained == "everything")
        assert report.verdict == "ok"


def test_an_inverted_mask_is_a_warning():
    columns = columns_of(CHAT)
    rows = zip(columns["input_ids"], columns["labels"], strict=True)
    inverted = [np.where(np.array(labels) == MASKED, ids, MASKED).tolist() for ids, labels in rows]
    assert "inverted" in only(checked(columns | {"labels": inverted}, "smollm2")).message


HEADERS = {  # before the user's text, between it and the answer, and the closing ids; the text's ids start from 1,000
    "LLaMA 3": ([128000, 128006, 882, 128007, 271], [128009, 128006, 78191, 128007, 271], [128009]),
    "Qwen": ([151644, 872, 198], [151645, 198, 151644, 77091, 198], [151645, 198]),
    "Gemma 2": ([2, 106, 1645, 108], [107, 108, 106, 2516, 108], [107, 108]),
    "Gemma 3": ([2, 105, 2364, 107], [106, 107, 105, 4368, 107], [106, 107]),
}


@pytest.mark.parametrize("name", HEADERS)
@pytest.mark.parametrize(
    ("masked", "code"), [("prompt", None), ("nothing", "prompt-trained"), ("mark", "end-mark-untrained")]
)
def test_turns_are_known_from_the_ids_alone(name, masked, code):
    (user, assistant, end), rng, ids, labels = HEADERS[name], np.random.default_rng(0), [], []
    for _ in range(40):
        question, answer = (1000 + rng.zipf(1.3, rng.integers(10, 60)) % 9000 for _ in range(2))
        prompt = [*user, *question.tolist(), *assistant]
        ids.append([*prompt, *answer.tolist(), *end])
        trained = [*answer.tolist(), MASKED if masked == "mark" else end[0], *[MASKED] * (len(end) - 1)]
        labels.append(ids[-1] if masked == "nothing" else [MASKED] * len(prompt) + trained)
    codes = {found.code for found in checked({"input_ids": ids, "labels": labels}, None).findings}
    assert codes - {"tokenizer-unknown"} == {code} - {None}


def test_llama_2s_turns_are_found_with_its_tokenizer_and_without(monkeypatch):
    encode, _ = texts.reference("llama2")
    rng = np.random.default_rng(0)
    exchanges = (
        [f"[INST] {turns[n]} [/INST] {turns[n + 1]} " for n in range(0, len(turns), 2)]
        for turns in tuning.conversations(rng, 40)
    )
    rows = [joined([1, *ids, 2] for ids in encode(one)) for one in exchanges]
    for folder in (shared("tokenizers"), "nowhere"):
        monkeypatch.setenv("SHARDLENS_TOKENIZERS", str(folder))
        assert [found.code for found in checked({"input_ids": rows, "labels": rows}, None).findings] == [
            "prompt-trained"
        ]


@pytest.mark.parametrize("length", [128, 512])
@pytest.mark.parametrize("marks", ["end", "none"])
def test_pretraining_rows_whose_labels_are_the_ids_teach_what_they_should(length, marks):
    stream = joined(row if marks == "end" else row[:-1] for row in texts.documents("gpt2")[:100])
    rows = [stream[start : start + length] for start in range(0, len(stream) - length, length)]
    assert faults(checked({"input_ids": rows, "labels": rows, "attention_mask": [[1] * length] * len(rows)})) == []


def test_answers_that_were_mostly_cut_never_teach_the_end():
    columns = {name: [row[:48] for row in rows] for name, rows in columns_of(CHAT).items()}
    kept = [number for number, row in enumerate(columns["labels"]) if max(row) >= 0 and 2 not in row]
    report = checked({name: [rows[number] for number in kept] for name, rows in columns.items()}, "smollm2")
    assert "cut at 48 tokens" in next(found for found in report.findings if found.code == "end-mark-untrained").message


def test_an_end_mark_that_is_taught_on_the_next_turns_first_token_is_healthy():
    ids, labels = [], []
    for first, second in zip(*[iter(tuning.tuned(1, ".", **PLAIN).examples)] * 2, strict=True):
        both = first[:-1] + second
        ids.append(both.ids)
        labels.append(np.where(both.trained, both.ids, MASKED).tolist())
        labels[-1][len(first) - 1] = 50256
    assert faults(checked({"input_ids": ids, "labels": labels})) == []


def test_labels_that_are_stored_as_shifted_on_purpose_are_healthy():
    columns = columns_of()
    assert (
        faults(
            checked(
                {"input_ids": columns["input_ids"], "shift_labels": [[*row[1:], MASKED] for row in columns["labels"]]}
            )
        )
        == []
    )


def test_a_shift_is_found_in_part_of_the_data_and_where_the_last_label_has_no_id():
    columns = columns_of()
    for row in range(0, 60, 3):
        columns["input_ids"][row], columns["labels"][row] = columns["input_ids"][row][:-1], columns["labels"][row][1:]
    found = only(checked(columns))
    assert (found.code, found.evidence["examples"]) == ("labels-shifted", 20)


def _other_tasks():
    rng, rows = np.random.default_rng(0), [[101, *row[:-1][:99], 102] for row in texts.documents("bert-uncased")[:60]]
    chosen = [rng.random(len(row)) < 0.15 for row in rows]
    hidden = [np.where(mask, 103, row).tolist() for row, mask in zip(rows, chosen, strict=True)]
    summaries = texts.documents("t5")[60:120]
    yield "bert-uncased", rows, [[MASKED, *rng.integers(0, 9, len(row) - 2).tolist(), MASKED] for row in rows]
    yield "bert-uncased", rows, [rng.integers(0, 2, 5).tolist() for _ in rows]
    yield "bert-uncased", hidden, [np.where(mask, row, MASKED).tolist() for row, mask in zip(rows, chosen, strict=True)]
    yield "bert-uncased", hidden, rows
    yield "t5", texts.documents("t5")[:60], summaries
    yield (
        "t5",
        [[*row[:40], 1] for row in texts.documents("t5")[:60]],
        [[*row[:20], 1, *[MASKED] * 20] for row in summaries],
    )


def test_labels_of_other_tasks_are_not_judged_and_the_report_says_so():
    for tokenizer, ids, labels in _other_tasks():
        report = checked({"input_ids": ids, "labels": labels}, tokenizer)
        assert faults(report) == []
        assert any("the values of labels: they seem to be" in line for line in report.shards[0].not_checked)


def test_an_answer_alone_is_no_label_for_a_model_without_an_encoder():
    examples = tuning.tuned(1, ".", **PLAIN).examples
    prompts, answers = ([one[part].ids for one in examples] for part in (slice(20), slice(-20, None)))
    assert faults(checked({"input_ids": prompts, "labels": answers})) == ["labels-mismatch"]


@pytest.mark.parametrize(("name", "code"), [("labels", "labels-mismatch"), ("attention_mask", "mask-mismatch")])
@pytest.mark.parametrize("same_total", [True, False])
def test_a_column_with_other_lengths_than_the_ids(name, code, same_total):
    columns = columns_of(count=150, mask="zeros")
    columns[name][7] = columns[name][7][:-1]
    columns[name][8] += [1] * same_total
    found = only(checked(columns))
    assert (found.code, found.evidence["examples"], found.ranges[0].sequences) == (code, 1 + same_total, (7, 8))


@pytest.mark.parametrize(
    ("value", "severity", "says"),
    [(0, "error", "masked with 0"), (65436, "error", "unsigned"), (-1, "warning", "with -1")],
)
def test_another_value_in_place_of_minus_100(value, severity, says):
    columns = columns_of()
    found = only(
        checked(columns | {"labels": [[value if it == MASKED else it for it in row] for row in columns["labels"]]})
    )
    assert (found.code, found.severity, says in found.message) == ("labels-mismatch", severity, True)


def test_a_mask_that_hides_the_pads_id_amid_the_text():
    columns = columns_of(CHAT, packing="padded", pad="end mark", mask="zeros")
    found = only(checked(columns | {"attention_mask": (np.array(columns["input_ids"]) != 2).tolist()}, "smollm2"))
    assert (found.code, found.evidence["id"]) == ("mask-mismatch", 2)


def test_lengths_that_do_not_add_up():
    columns = columns_of(packing="packed", edges=("seq_lengths",))
    columns["seq_lengths"][3][0] += 5
    found = only(checked(columns))
    assert (found.code, found.ranges[0].sequences) == ("mask-mismatch", (3, 4))


def test_damaged_ids_are_not_blamed_on_their_labels():
    data = tuning.tuned(1, ".", **PLAIN | {"layout": "neox", "trained": "everything"})
    patch(data.path.with_suffix(".bin"), 8192, bytes(4096))
    assert faults(shardlens.check(data.path, "gpt2")) == ["zero-filled"]


@pytest.mark.parametrize(("cut", "expected"), [(0, []), (6, ["untrained-examples"])])
def test_what_follows_minillms_sentinel_is_the_answer(cut, expected):
    examples = tuning.tuned(1, ".", **PLAIN).examples
    rows = [[*one.ids[: (at := one.trained.index(True))], 65535, *one.ids[at:]] for one in examples]
    rows[:cut] = [row[: row.index(65535) + number % 2] for number, row in enumerate(rows[:cut])]
    assert faults(shardlens.check(write_pair("train_0", rows, documents=[0]), "gpt2")) == expected


def test_a_loss_file_without_an_index_is_read_as_a_stream():
    data = tuning.tuned(1, ".", "end mark masked", **PLAIN | {"layout": "datatrove"})
    Path("data.ds.index").unlink()
    assert faults(shardlens.check(data.path, "gpt2")) == ["end-mark-untrained"]


def test_a_template_that_raises_or_reaches_outside_does_not_fail_the_check():
    data = tuning.tuned(1, ".", **CHAT | {"vocabulary": "own", "style": "own", "trained": "everything"})
    shutil.copytree(data.vocabulary.name, "copy")
    endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
    for template in (
        endless,
        "{{ raise_exception('no') }}",
        "{% for",
        "{{ cycler.__init__.__globals__.os.mkdir('made') }}",
    ):
        Path("copy/chat_template.jinja").write_text(template)
        assert shardlens.check(data.path, "copy").findings == ()
    assert not Path("made").exists()


def _pairs():
    examples = tuning.tuned(1, ".", **PLAIN).examples
    prompts = [one.ids[: one.trained.index(True)] for one in examples[:20]] * 3
    answers = [one.ids[one.trained.index(True) :] for one in examples]
    return {
        "prompt_input_ids": prompts,
        "chosen_input_ids": [*map(list, answers[:20])] * 3,
        "rejected_input_ids": answers,
    }


def test_every_column_of_ids_is_checked_unless_one_is_chosen():
    columns = _pairs()
    report = checked(columns)
    assert (faults(report), report.totals["tokens"]) == ([], len(joined(columns["chosen_input_ids"])))
    columns["rejected_input_ids"][5][3] = 70000
    found = only(checked(columns))
    assert (found.code, found.evidence["column"]) == ("id-out-of-range", "rejected_input_ids")
    alone = checked(columns, column="prompt_input_ids")
    assert faults(alone) == []
    assert any("rejected_input_ids" in line for line in alone.shards[0].not_checked)


def test_each_side_of_a_pair_has_its_own_labels():
    chosen, rejected = columns_of(), tuning.tuned(2, ".", "end mark masked", **PLAIN).columns
    columns = {
        f"{side}_{name}": rows
        for side, own in (("chosen", chosen), ("rejected", rejected))
        for name, rows in own.items()
    }
    found = only(checked(columns))
    assert (found.code, found.evidence["column"]) == ("end-mark-untrained", "rejected_input_ids")


@pytest.mark.parametrize(("name", "opening"), [("t5", []), ("opt", [0])])
def test_targets_that_are_much_like_their_source_are_no_mismatch(name, opening):
    encode, end_mark = texts.reference(name)
    clean = [" ".join(text.split()[:40]) for text in texts.prose()[:80]]
    noisy = [text.replace(" the ", " teh ") if number % 2 else text for number, text in enumerate(clean)]
    ids, labels = ([[*opening, *row, end_mark] for row in encode(it)] for it in (noisy, clean))
    report = checked({"input_ids": ids, "labels": labels}, name)
    assert faults(report) == []
    assert any("encoder-decoder" in line for line in report.shards[0].not_checked)


@pytest.mark.parametrize("labels", [[0, 1, 2] * 20, [[0, 1], [1, 1]] * 30])
def test_rows_that_are_to_be_classified_need_no_end_mark(labels):
    assert faults(checked({"input_ids": [row[:-1] for row in columns_of()["input_ids"]], "labels": labels})) == []


def test_examples_that_train_only_their_end_mark():
    ids = columns_of()["input_ids"]
    found = only(checked({"input_ids": ids, "labels": [[MASKED] * (len(row) - 1) + row[-1:] for row in ids]}))
    assert (found.code, found.evidence["examples"]) == ("untrained-examples", 60)


def test_a_mark_that_is_masked_in_some_examples_is_noted():
    columns = columns_of()
    for row in columns["labels"][::3]:
        row[-1] = MASKED
    found = [(it.severity, it.evidence["examples"]) for it in checked(columns).findings if "end-mark" in it.code]
    assert found == [("note", 20)]


def test_a_shift_that_took_the_end_mark_is_one_fault():
    columns = columns_of()
    shifted = {"input_ids": [it[:-1] for it in columns["input_ids"]], "labels": [it[1:] for it in columns["labels"]]}
    assert faults(checked(shifted)) == ["labels-shifted"]


def test_later_prompts_that_are_trained_are_the_ones_quoted():
    ids, labels = (columns_of(CHAT, system=True, count=150)[name] for name in ("input_ids", "labels"))
    firsts = [np.argmax(np.array(row) >= 0) for row in labels]
    labels = [[MASKED] * first + row[first:] for row, first in zip(ids, firsts, strict=True)]
    findings = checked({"input_ids": ids, "labels": labels}, "smollm2").findings
    (message,) = (found.message for found in findings if found.code == "prompt-trained")
    assert "<|im_start|>user" in message.partition("trains")[2]
    assert "only the first prompt was masked" in message
