import importlib
from pathlib import Path

import numpy as np
import pytest

from shardlens import tokenizers
from shardlens.tokenizers.catalogue import CATALOGUE
from shardlens.tokenizers.identification import scores
from shardlens.tokenizers.identification.profiles import Profile
from support import texts
from support.shards import write_jsonl


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "scripts")
    return importlib.import_module


def test_the_fit_finds_the_coefficients_that_made_the_labels(script):
    rng, truth = np.random.default_rng(0), np.array([3.0, -1.5, 0.5])
    features = rng.normal(size=(20_000, 3))
    labels = rng.logistic(size=20_000) < features @ truth
    assert script("fit_identification").fit(features, labels) == pytest.approx(truth, abs=0.15)


def test_the_script_measures_the_score_that_shardlens_uses(script):
    texts.hub_file("gpt2")
    gpt2, sources = tokenizers.load("gpt2"), {"prose.en": texts.prose()[:30]}
    [(_, runs)] = script("held_out").samples(gpt2, sources, 1)
    trials = script("fit_identification").trials([gpt2], sources, 1)
    measured = trials.features[trials.is_writer] @ list(scores.COEFFICIENTS.values())
    assert measured == pytest.approx([scores.judge(Profile.of_entry(CATALOGUE["gpt2"]), ids).value for ids in runs])


def test_the_fit_repeats_and_never_sees_the_measuring_half(script, capsys):
    texts.hub_file("gpt2")
    Path("held-out").mkdir()

    def fitted(tuning, measuring):
        for name, documents in (("a.en", tuning), ("b.en", measuring)):
            write_jsonl(f"held-out/{name}.jsonl", [{"text": text} for text in documents])
        script("fit_identification").main(Path(), ["gpt2"], 1)
        rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()]
        return [row[-1] for row in rows if row[0].removeprefix("| ") in scores.COEFFICIENTS]

    prose, code = texts.prose()[:30], texts.code()[:30]
    assert fitted(prose, code) == fitted(prose, prose) != fitted(code, code)
