"""Damage real text in one way, or don't, and see what a check says.

For the figures: python -m support.generated.text_trials FIRST_SEED COUNT [TEXT]
"""

import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import shardlens
from support import text_faults
from support.generated.languages import corpus
from support.generated.layouts import WRITERS
from support.generated.vocabularies import PUBLISHED, vocabulary
from support.shards import joined, padded, rows_of

CODES = ("mojibake", "escaped-text", "spaces-lost", "special-as-text", "truncated-documents")
HEALTHY = ("plain", "lookalike", "odd page", "chunks")
UNSPACED = ("zh", "ja", "th", "km", "lo", "my", "dz", "bo")
INDEXED = ("megatron", "datatrove", "parquet")
SPELLINGS = ("{}</s>", "{}<|endoftext|>", "{} <eos>", "<s>{}</s>", "<|im_start|>user\n{}<|im_end|>\n", "{}<|eot_id|>")
MOST_UNKNOWN, ODD_SHARE = 0.02, 0.03


@dataclass
class Trial:
    kind: str  # a code, or one of HEALTHY
    group: str
    found: list
    about: str

    @property
    def is_right(self):
        return self.found == [self.kind] * (self.kind in CODES)


def _is_prose(language):
    return language.rpartition(".")[2] not in ("code", "math")


def _change(kind, language, rng):
    """Its name, and what it does to a text."""
    if kind == "lookalike":
        name = rng.choice([*text_faults.LOOKALIKES])
        return name, lambda text: text_faults.LOOKALIKES[name](text, rng)
    choices = {
        "mojibake": text_faults.MISREADINGS,
        "escaped-text": text_faults.ESCAPINGS,
        "special-as-text": {spelling: spelling.format for spelling in SPELLINGS},
        "spaces-lost": {} if language.rpartition(".")[2][:2] in UNSPACED else {"no spaces": text_faults.without_spaces},
    }
    choices["odd page"] = {name: change for every in choices.values() for name, change in every.items()}
    return rng.choice([*(choices.get(kind) or {"": str}).items()])


def _rows(kind, documents, words, rng):
    """The sequences, and the layouts that can hold them."""
    pad, is_left = rng.choice([words.eos, words.pad or words.eos]), rng.random() < 0.3
    if kind in ("truncated-documents", "chunks"):
        limit = int(np.quantile([*map(len, documents)], rng.uniform(0.15, 0.8)))
        rows = [row[:limit] for row in documents]
        if kind == "chunks":
            step = rng.choice([limit, limit * 3 // 4])
            rows = [row[at : at + limit] for row in documents for at in range(0, max(len(row) - limit, 0) + step, step)]
            rows = rng.sample(rows, len(rows)) if rng.random() < 0.5 else rows
        return rng.choice([(rows, INDEXED), (padded(rows, pad, limit, is_left), (*INDEXED, "npy", "flat"))])
    longest = max(map(len, documents))
    packings = [(documents, INDEXED), (documents, ("flat", "llmc")), (rows_of(documents, 512), (*INDEXED, "npy"))]
    return rng.choice([*packings, (padded(documents, pad, longest, is_left), INDEXED)])


def _texts(kind, words, rng, folder):
    """Documents, and which of them were changed; None unless the change is plain to see and the words can spell it."""
    language = rng.choice([name for name in corpus(folder) if kind not in CODES or _is_prose(name)])
    every = corpus(folder)[language]
    texts = rng.sample(every, min(len(every), rng.choice([60, 120, 300])))
    texts = [*map(text_faults.typeset, texts)] if language.endswith(("en", ".C")) else texts
    name, change = _change(kind, language, rng)
    share = {"odd page": ODD_SHARE, "lookalike": 1}.get(kind) or rng.choice([1, 1 / 3])
    chosen = set(rng.sample(range(len(texts)), round(share * len(texts))))
    changed = [change(text) if number in chosen else text for number, text in enumerate(texts)]
    if kind in CODES[:3] and sum(map(str.__ne__, texts, changed)) < len(chosen) * 0.7:
        return None
    if kind == "mojibake" and sum(changed[number].isascii() for number in chosen) > len(chosen) * 0.3:
        return None
    bodies = words.encode(changed, None)
    ids = np.array(joined(bodies))
    if np.mean(ids == words.unk) > MOST_UNKNOWN or words.eos in ids:  # Unigram reads </s> as the mark all the same
        return None
    return bodies, chosen, f"{language}, {name!r} in {share:.0%}"


def run(seed, text_folder=None, kind=None):
    rng = random.Random(seed)
    kinds = (*CODES, *HEALTHY, "lookalike")
    kind, made = kind or kinds[seed % len(kinds)], None
    while made is None:
        words = vocabulary(name := rng.choice([*PUBLISHED]), text_folder)
        made = _texts(kind, words, rng, text_folder)
    bodies, chosen, about = made
    bos = [words.bos] if words.bos is not None and rng.random() < 0.5 else []
    unmarked = chosen if kind == "special-as-text" and rng.random() < 0.7 else ()
    documents = [bos + body + [words.eos] * (number not in unmarked) for number, body in enumerate(bodies)]
    rows, layouts = _rows(kind, documents, words, rng)
    layout, quick = rng.choice(layouts), rng.random() < 0.3
    with tempfile.TemporaryDirectory() as folder:
        path = WRITERS[layout](Path(folder), rows, "int32", None)
        report = shardlens.check(path, words.name, quick=quick)
    faults = [found for found in report.findings if found.severity != "note"]
    found = [it.code for it in faults if kind in CODES or it.code in CODES]
    group = "lossy" if name in ("t5", "xlmr", "bert-uncased") else "exact"
    shape = f"{len(rows)} rows of {len(rows[0])}, {len(rows[-1])}"
    return Trial(
        kind, group, found, f"seed {seed}: {name}, {about}, {layout}, {shape}: {[it.message for it in faults]}"
    )


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    trials, right = Counter(), Counter()
    for seed in range(first, first + count):
        trial = run(seed, *sys.argv[3:5])
        trials[trial.kind, trial.group] += 1
        right[trial.kind, trial.group] += trial.is_right
        if not trial.is_right:
            print(trial.kind, trial.found, trial.about, flush=True)
    for key in sorted(trials):
        print(f"{right[key]:5,} of {trials[key]:5,} right: {key[0]}, {key[1]} tokenizers")
