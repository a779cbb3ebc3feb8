"""A healthy dataset for each seed, from the product of the ways in which people make one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support.generated.languages import corpus
from support.generated.layouts import ALL_WRITERS
from support.generated.vocabularies import MAKERS, Vocabulary, vocabulary
from support.shards import joined, rows_of

PACKINGS = ("documents", "cut", "sentences", "packed", "best fit", "padded", "padded by batch", "best fit, padded")
STYLES = ("plain", "plain", "plain", "chat", "chat with system prompt", "turns", "turns, the last open")
MOST_UNKNOWN = 0.02  # with more, the warning is right
LARGE_SOURCES, LARGE_DOCUMENTS = 30, 3000


@dataclass
class Healthy:
    path: Path  # the file with the ids
    choices: dict
    vocabulary: Vocabulary
    documents: list
    sequences: list
    options: dict  # what the user states
    pad: int | None


def _pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def _conversations(bodies, words, style, bos, rng):
    user, assistant, system, newline = words.encode(["user\n", "assistant\n", "system\n", "\n"], rng)
    prompt = joined(bodies[-2:]) if "system" in style else None
    for body in bodies[:-2]:
        cuts = np.linspace(0, len(body), 1 + 2 * int(rng.integers(1, 4))).astype(int)
        turns = [(assistant if n % 2 else user, body[cuts[n] : cuts[n + 1]]) for n in range(len(cuts) - 1)]
        turns = [(system, prompt)] * bool(prompt) + turns
        if style.startswith("turns"):
            ids = joined([*text, words.eos] for _, text in turns)
            yield bos + (ids[:-1] if style.endswith("open") else ids)
        elif words.turn:
            yield joined([words.turn[0], *role, *text, words.turn[1], *newline] for role, text in turns)
        else:
            yield bos + joined([*role, *text, words.eos] for role, text in turns)


def _documents(bodies, words, choices, rng):
    bos = [words.bos] if "BOS" in choices["marks"] else []
    if choices["style"] != "plain":
        return list(_conversations(bodies, words, choices["style"], bos, rng))
    return [bos + body + [words.eos] * ("end" in choices["marks"]) for body in bodies]


def _best_fit(documents, length):
    rows = []
    for piece in (
        document[start : start + length] for document in documents for start in range(0, len(document), length)
    ):
        if row := next((row for row in rows if len(row) + len(piece) <= length and len(piece) < length), None):
            row += piece
        else:
            rows.append(list(piece))
    return rows


def _padded(rows, length, pad, side):
    fills = ([pad] * (length - len(row)) for row in rows)
    return [fill + row if side == "left" else row + fill for row, fill in zip(rows, fills, strict=True)]


def _sequences(documents, choices, pad, rng):
    """And the document table, where it is not one document for each sequence."""
    packing, side = choices["packing"], choices["side"]
    length = -(-int(np.quantile([*map(len, documents)], _pick(rng, [0.5, 0.8, 1]))) // 32) * 32 * _pick(rng, [1, 1, 2])
    cut = [document[:length] for document in documents]
    if packing == "sentences":
        split = [np.array_split(document, 1 + len(document) // 40) for document in documents]
        return [part.tolist() for part in joined(split)], np.cumsum([0, *map(len, split)])
    if packing == "padded by batch":
        batches = [cut[start : start + 8] for start in range(0, len(cut), 8)]
        return joined(_padded(batch, max(map(len, batch)), pad, side) for batch in batches), None
    makers = {
        "documents": lambda: documents,
        "cut": lambda: cut,
        "packed": lambda: rows_of(documents, _pick(rng, [128, 256, 513]), keep_last=rng.random() < 0.3),
        "best fit": lambda: _best_fit(documents, length),
        "padded": lambda: _padded(cut, length, pad, side),
        "best fit, padded": lambda: _padded(_best_fit(documents, length), length, pad, side),
    }
    return makers[packing](), None


def _can_spell(words, bodies):
    return words.unk is None or np.mean(np.array(joined(bodies)) == words.unk) < MOST_UNKNOWN


def _bodies(rng, words, folder):
    """In a language that the vocabulary can spell."""
    while True:
        language = _pick(rng, corpus(folder))
        every = corpus(folder)[language]
        chosen = rng.permutation(len(every))[: _pick(rng, [12, 40, 100, 250])]
        bodies = words.encode([every[number] for number in chosen], rng)
        if _can_spell(words, bodies):
            return language, bodies


def _many_bodies(rng, words, folder):
    """From all the languages that the vocabulary can spell, among some."""
    sources = [*corpus(folder).values()]
    sources = [sources[number] for number in rng.permutation(len(sources))[:LARGE_SOURCES]]
    spelled = [every for every in sources if _can_spell(words, words.encode(every[:10], rng))]
    every = joined(spelled)
    return "mixed", words.encode([every[number] for number in rng.permutation(len(every))[:LARGE_DOCUMENTS]], rng)


def healthy(seed, folder, text_folder=None, layouts=tuple(ALL_WRITERS), large=False):
    rng = np.random.default_rng(seed)
    name, packing = _pick(rng, MAKERS), _pick(rng, PACKINGS)
    words = vocabulary(name, text_folder)
    language, bodies = (_many_bodies if large else _bodies)(rng, words, text_folder)
    pads = {"zero": 0, "end mark": words.eos, "added": words.size, "own": words.pad}
    choices = {
        "vocabulary": name,
        "language": language,
        "style": _pick(rng, STYLES) if words.is_text else "plain",
        "marks": _pick(rng, ["end", "end", "BOS, end", "BOS, end", "BOS"]) if words.bos is not None else "end",
        "packing": packing,
        "side": _pick(rng, ["left", "right"]) if "padded" in packing else None,
        "pad": _pick(rng, [kind for kind in pads if pads[kind] is not None]) if "padded" in packing else None,
        "layout": "megatron" if packing == "sentences" else _pick(rng, layouts),
        "dtype": _pick(rng, ["uint16"] * 4 * (words.size < 65500) + ["int32", "int32", "int64"]),
    }
    documents = _documents(bodies, words, choices, rng)
    sequences, table = _sequences(documents, choices, pads.get(choices["pad"]), rng)
    options = {"tokenizer": words.name} if words.name and rng.random() < 0.5 else {}
    if rng.random() < 0.2 or (options and choices["pad"] == "added"):
        options["vocab_size"] = words.size + (choices["pad"] == "added")
    path = ALL_WRITERS[choices["layout"]](Path(folder), sequences, choices["dtype"], table)
    return Healthy(path, choices, words, documents, sequences, options, pads.get(choices["pad"]))
