"""Fine-tuning data for each seed, as people make it: healthy, or with one of the faults that they put into it."""

import json
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from support import texts
from support.labelled import WRITERS
from support.shards import joined
from tokenizers import Tokenizer

MASKED = -100
# What opens a conversation; what comes before and after a turn's text; the mark that closes an answer.
TEMPLATES = {
    "ChatML": ("", "<|im_start|>{role}\n", "<|im_end|>\n", "<|im_end|>"),
    "LLaMA 3": ("<s>", "<|start_header_id|>{role}<|end_header_id|>\n\n", "<|eot_id|>", "<|eot_id|>"),
    "Gemma": ("<s>", "<start_of_turn>{role}\n", "<end_of_turn>\n", "<end_of_turn>"),
    "Mistral": ("<s>", None, None, "</s>"),
    "own": ("<s>", "<|turn|>{role} says: ", "<|done|>", "<|done|>"),
    "prompt": ("", None, None, None),
    "pretraining": ("", None, None, None),
}
OWN_TEMPLATE = "<s>{% for m in messages %}<|turn|>{{ m.role }} says: {{ m.content }}<|done|>{% endfor %}"
SPECIALS = "<|im_start|> <|im_end|> <|start_header_id|> <|end_header_id|> <|eot_id|> <start_of_turn> <end_of_turn>"
STYLES = [
    *[("smollm2", "ChatML")] * 3,
    *((name, style) for name in ("gpt2", "neox", "own") for style in ("prompt", "prompt", "pretraining")),
    *(("own", style) for style in ("ChatML", "LLaMA 3", "Gemma", "Mistral", "own")),
]
PACKINGS = ("examples", "examples", "padded", "padded", "padded by batch", "packed", "packed, padded", "wrapped")
EDGES = ((), ("seq_lengths",), ("position_ids",), ("seq_lengths", "position_ids"), ("numbers", "position_ids"))
RECORDS = ("labels",) * 4 + ("completion_mask", "assistant_masks", "loss_mask", "shifted loss_mask")
SYSTEM_PROMPT = "You continue the manual of a programming language, and keep to its style."


@dataclass(frozen=True)
class Words:
    name: str  # for -t
    tokenizer: Tokenizer
    eos: int
    pad: int

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids


@cache
def words(name):
    if name != "own":
        tokenizer = Tokenizer.from_file(texts.hub_file(name))
        return Words(name, tokenizer, texts.HUB[name][1], {"gpt2": 0, "neox": 1, "smollm2": 0}[name])
    folder = Path(tempfile.mkdtemp())
    texts.train_byte_pairs(folder / "tokenizer.json", texts.prose()[100:] + texts.code())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens([*SPECIALS.split(), "<|done|>", "<pad>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "chat_template": OWN_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return Words(str(folder), tokenizer, 1, tokenizer.token_to_id("<pad>"))


@dataclass(frozen=True)
class Example:
    ids: list
    trained: list

    def __add__(self, other):
        return Example(self.ids + other.ids, self.trained + other.trained)

    def __getitem__(self, part):
        return Example(self.ids[part], self.trained[part])

    def __len__(self):
        return len(self.ids)


def _piece(ids, trained):
    return Example(list(ids), [trained] * len(ids))


def example(vocabulary, style, turns, trained="answers", system=False, newline=False):
    """`turns` are the user's and the assistant's texts in turn."""
    opening, before, after, closer = TEMPLATES[style]
    encode, everything = vocabulary.encode, trained == "everything" or style == "pretraining"
    if style in ("prompt", "pretraining"):
        prompt = f"### Instruction:\n{turns[0]}\n\n### Response:\n" if style == "prompt" else turns[0] + " "
        return _piece(encode(prompt), everything) + _piece([*encode(turns[1]), vocabulary.eos], True)
    found = _piece(encode(opening), everything)
    for number, text in [(-1, SYSTEM_PROMPT)] * (system and before is not None) + [*enumerate(turns)]:
        role = "system" if number < 0 else ("user", "model" if style == "Gemma" else "assistant")[number % 2]
        is_answer = number > 0 and number % 2 == 1
        counts = everything or (is_answer and (trained == "answers" or number == len(turns) - 1))
        if before is None:
            found += _piece(encode(f" {text}</s>" if is_answer else f"[INST] {text} [/INST]"), counts)
        else:
            found += _piece(encode(before.format(role=role)), everything) + _piece(encode(text + closer), counts)
            found += _piece(encode(after.removeprefix(closer)), everything or (counts and newline))
    return found


def conversations(rng, count, most_exchanges=3):
    for number in rng.permutation(len(texts.prose()))[:count]:
        parts = np.array_split(texts.prose()[number].split()[:240], 2 * rng.integers(1, most_exchanges + 1))
        yield [" ".join(part) or "Go on." for part in parts]


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _packed(examples, length):
    rows = []
    for one in sorted(examples, key=len, reverse=True):
        row = next((row for row in rows if sum(map(len, row)) + len(one) <= length), None)
        rows.append([one]) if row is None else row.append(one)
    return rows


def _rows(examples, packing):
    """The examples of each row, and its length."""
    longest = -(-max(map(len, examples)) // 32) * 32
    if packing == "wrapped":
        stream = sum(examples[1:], examples[0])
        return [([stream[start : start + 128]], 128) for start in range(0, len(stream) - 127, 128)]
    if packing.startswith("packed"):
        return [(row, 2 * longest if "padded" in packing else 0) for row in _packed(examples, 2 * longest)]
    batches = [max(map(len, examples[start : start + 8])) for start in range(0, len(examples), 8)]
    lengths = {
        "examples": [0] * len(examples),
        "padded": [longest] * len(examples),
        "padded by batch": np.repeat(batches, 8),
    }
    return [([one], int(length)) for one, length in zip(examples, lengths[packing], strict=False)]


def table(examples, choices, pad):
    """Columns of lists, with `labels` for the record of what is trained."""
    columns = {name: [] for name in ("input_ids", "labels", "attention_mask", "position_ids", "seq_lengths")}
    for row, length in _rows(examples, choices["packing"]):
        whole, sizes = sum(row[1:], row[0]), [*map(len, row)]
        numbers = joined(
            [number if "numbers" in choices["edges"] else 1] * size for number, size in enumerate(sizes, 1)
        )
        values = {
            "input_ids": (whole.ids, pad),
            "labels": (
                [token if counts else MASKED for token, counts in zip(whole.ids, whole.trained, strict=True)],
                MASKED,
            ),
            "attention_mask": (numbers, int(choices["mask"] == "ones")),
            "position_ids": (joined(map(range, sizes)), 0),
        }
        for name, (own, filler) in values.items():
            fill = [filler] * max(length - len(whole), 0)
            columns[name].append(fill + own if choices["side"] == "left" else own + fill)
        columns["seq_lengths"].append(sizes)
    kept = {"input_ids", "labels", *choices["edges"], *["attention_mask"] * bool(choices["mask"])}
    return {name: rows for name, rows in columns.items() if name in kept}


def _recorded(columns, record):
    if record == "labels":
        return columns
    masks = [[int(label != MASKED) for label in row] for row in columns["labels"]]
    masks = [[*row[1:], 0] for row in masks] if record == "shifted loss_mask" else masks
    return {name: rows for name, rows in columns.items() if name != "labels"} | {record.split()[-1]: masks}


@dataclass
class Tuned:
    path: Path
    choices: dict
    options: dict
    examples: list
    columns: dict
    vocabulary: Words
    closer: int
    pad: int


def _choices(rng, fixed):
    name, style = _pick(rng, STYLES)
    packing = fixed.get("packing") or _pick(rng, PACKINGS)
    layout = fixed.get("layout") or _pick(rng, [*WRITERS])
    is_table, is_packed = layout not in ("neox", "datatrove"), packing.startswith("packed")
    edges = _pick(rng, EDGES) if is_packed and is_table else ()
    return (
        {
            "vocabulary": name,
            "style": style,
            "trained": _pick(rng, ["answers", "answers", "last answer", "everything"]),
            "system": rng.random() < 0.4,
            "newline": rng.random() < 0.3,
            "packing": packing,
            "edges": edges,
            "pad": _pick(rng, ["end mark", "own"]),
            "side": "left" if not is_packed and rng.random() < 0.25 else "right",
            "mask": "zeros"
            if "numbers" in edges
            else _pick(rng, ["zeros", "zeros", None, "ones" * is_packed])
            if is_table
            else None,
            "record": _pick(rng, RECORDS),
            "layout": layout,
            "count": _pick(rng, [20, 60, 150]),
            "stated": fixed.get("vocabulary", name) == "own" or rng.random() < 0.5,
        }
        | fixed
        | ({} if is_table else {"record": "labels"})
    )


def tuned(seed, folder, fault=None, **fixed):
    """A fault changes the examples, or else the columns."""
    rng = np.random.default_rng(seed)
    choices = _choices(rng, fixed)
    vocabulary, how = words(choices["vocabulary"]), {key: choices[key] for key in ("trained", "system", "newline")}
    closer = TEMPLATES[choices["style"]][3]
    closer = vocabulary.encode(closer)[0] if closer else vocabulary.eos
    pad = closer if choices["pad"] == "end mark" else vocabulary.pad
    examples = [example(vocabulary, choices["style"], turns, **how) for turns in conversations(rng, choices["count"])]
    options = {"tokenizer": vocabulary.name} if choices["stated"] else {}
    data = Tuned(Path(folder), choices, options, examples, {}, vocabulary, closer, pad)
    if fault in OF_EXAMPLES:
        data = replace(data, examples=OF_EXAMPLES[fault](data, rng))
    data.columns = table(data.examples, choices, pad)
    columns = OF_COLUMNS[fault](data, rng) if fault in OF_COLUMNS else data.columns
    return replace(
        data, columns=columns, path=WRITERS[choices["layout"]](Path(folder), _recorded(columns, choices["record"]))
    )


def _cut_before_the_answer(data, rng):
    chosen = set(rng.permutation(len(data.examples))[: max(2, len(data.examples) // 12)].tolist())
    return [one[: one.trained.index(True)] if n in chosen else one for n, one in enumerate(data.examples)]


def _without_the_mark(data, rng):
    kept = ([place for place, token in enumerate(one.ids) if token != data.closer] for one in data.examples)
    return [
        Example([one.ids[place] for place in places], [one.trained[place] for place in places])
        for one, places in zip(data.examples, kept, strict=True)
    ]


def _relabelled(change):
    def fault(data, rng):
        rows = zip(data.columns["input_ids"], data.columns["labels"], strict=True)
        return data.columns | {
            "labels": [change(data, np.array(ids), np.array(labels)).tolist() for ids, labels in rows]
        }

    return fault


def _with_padding_trained(data, rng):
    hidden = table(data.examples, data.choices | {"mask": "zeros"}, data.pad)["attention_mask"]
    rows = zip(data.columns["input_ids"], data.columns["labels"], hidden, strict=True)
    return data.columns | {"labels": [np.where(mask, labels, ids).tolist() for ids, labels, mask in rows]}


def _with_some_labels_changed(data, rng):
    labels = [list(row) for row in data.columns["labels"]]
    for row in [row for row in labels if max(row[:-1]) >= 0][::9]:
        place = next(place for place, label in enumerate(row) if label >= 0)
        row[place] = row[place] + 7
    return data.columns | {"labels": labels}


def _with_text_hidden(data, rng):
    return data.columns | {"attention_mask": [row[::-1] for row in data.columns["attention_mask"]]}


def _with_other_positions(data, rng):
    lengths = [
        sizes[::-1] for sizes in table(data.examples, data.choices | {"edges": ["seq_lengths"]}, 0)["seq_lengths"]
    ]
    rows = zip(lengths, data.columns["input_ids"], strict=True)
    return data.columns | {
        "position_ids": [(joined(map(range, sizes)) + [0] * len(ids))[: len(ids)] for sizes, ids in rows]
    }


OF_EXAMPLES = {"answers cut off": _cut_before_the_answer, "no end mark": _without_the_mark}
OF_COLUMNS = {
    "all masked": _relabelled(lambda data, ids, labels: np.full_like(labels, MASKED)),
    "end mark masked": _relabelled(lambda data, ids, labels: np.where(ids == data.closer, MASKED, labels)),
    "shifted": _relabelled(lambda data, ids, labels: np.append(labels[1:], MASKED)),
    "padding trained": _with_padding_trained,
    "labels changed": _with_some_labels_changed,
    "text hidden": _with_text_hidden,
    "other positions": _with_other_positions,
}
