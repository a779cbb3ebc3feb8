"""The cause of a spike stands out in its batch, and the spike on its curve."""

from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens import ShardlensError
from shardlens.hosting import curves
from support import texts
from support.shards import joined, write_pair
from support.trainers import script

PROSE = " ".join(texts.prose()[:12])


def encoded(text, name="gpt2"):
    return texts.encoded(name, [text])[0][:-1]


BAD = {
    "zeros": ("filler", lambda: [0] * 500),
    "newlines": ("filler", lambda: [198] * 500),
    "32-bit ids": ("filler", lambda: [half for token in encoded(PROSE)[:250] for half in (token, 0)]),
    "untrained rows": ("damage", lambda: [token if n % 3 else 50300 for n, token in enumerate(encoded(PROSE)[:500])]),
    "a loop": ("repetition", lambda: encoded(" Buy cheap watches now!" * 100)),
    "random ids": ("damage", lambda: np.random.default_rng(0).integers(50257, size=500).tolist()),
    "another tokenizer": ("damage", lambda: encoded(PROSE, "neox")[:500]),
    "one id too high": ("damage", lambda: [*encoded(PROSE)[:9], 60000, 50256]),
    "garbled": ("damage", lambda: encoded(PROSE.replace("e", "é").encode().decode("cp1252", "replace"))[:500]),
    "Georgian": (
        "rare-script",
        lambda: encoded(" ".join(map("".join, np.random.default_rng(0).choice(list("აბგდევზთიკლმნოპრსტუ"), (30, 5))))),
    ),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_document_comes_first_and_little_else_is_marked(name):
    (kind, make), documents = BAD[name], texts.documents("gpt2")
    write_pair("a", [make(), *documents])
    batch = (len(joined(documents)) + len(make()) - 1) // 128
    config = script(f"--data-path a --split 100 --seq-length 128 --global-batch-size {batch} --train-iters 1")
    ranked = [sample for _, sample in shardlens.step(config, 1).steps[0].unusual_first]
    assert (0 in ranked[0].documents, ranked[0].unusual[0].kind) == (True, kind)
    assert sum(bool(sample.unusual) and 0 not in sample.documents for sample in ranked) <= 0.02 * batch


def test_the_terminal_lists_the_unusual_ones_last_and_keeps_text_as_text(cli):
    write_pair("a", [encoded(" \x1b[31m red!" * 400), *texts.documents("gpt2")[:3]])
    config = script("--data-path a --split 100 --seq-length 64 --global-batch-size 16 --train-iters 1")
    for flags in ((), ("--full",), ("--unusual",)):
        out = cli("step", config, 1, *flags).out
        assert ("\x1b" in out, "\\x1b[31m red!" in out, "repetition: " in out) == (False, True, True)
    assert "repeats" in cli("step", config, 1).out.splitlines()[-1]


LOSSES = [3 - step / 200 + (step == 40) + np.sin(step) / 100 for step in range(1, 101)]
CURVES = {
    "Megatron": (
        "> initializing\n validation loss at iteration 7 | lm loss value: 9.9E+00 |",
        " [2026-01-01 10:00:00] iteration {:8}/  500 | consumed samples: 8 | lm loss: {:.6E} | loss scale: 1.0 |",
    ),
    "NeoX": ("", "host1:  samples/sec: 9.1 | iteration {:8}/  500 | learning rate: 1E-4 | lm_loss: {:.6E} |"),
    "plain": ("iteration,loss", "{},{}"),
    "TensorBoard": ("Wall time,Step,Value", "1.7e9,{},{}"),
    "W&B": ('"Step","r - lm loss validation","r - lm loss","r - lm loss__MIN"', '"{}","","{}","0"'),
    "tabs": ("\nLOSS SCALE\tSTEP\tTRAIN_LOSS", "1\t{}\t{}"),
}


@pytest.mark.parametrize("saved", [("", "\n"), ("\ufeff", "\r\n\r\n")])
@pytest.mark.parametrize("name", CURVES)
def test_a_curve_is_read_with_its_spike(name, saved):
    head, line = CURVES[name]
    Path("losses").write_bytes(
        (saved[0] + saved[1].join([head, *(line.format(*it) for it in enumerate(LOSSES, 1))])).encode()
    )
    curve = curves.read("losses")
    assert curve.losses.tolist() == pytest.approx(LOSSES)
    assert curve.iterations[curve.spikes].tolist() == [40]
    assert 39 in curve.thinned(7)


def test_a_restart_a_decimal_comma_and_a_loss_that_is_no_number():
    Path("losses").write_text("step;loss\n1;3,5\n2;9\n3;nan\n2;3,25\n")
    curve = curves.read("losses")
    assert (curve.capped.tolist(), curve.spikes.tolist()) == ([3.5, 3.25, 3.5], [2])


@pytest.mark.parametrize(
    "content", [b"", b"\0\xff" * 99, b"step,loss\n1,high\n", b"step,loss\ninf,1\n", "step,loss\n1,2".encode("utf-16")]
)
def test_what_is_no_curve_is_refused(content):
    Path("losses").write_bytes(content)
    with pytest.raises(ShardlensError, match="losses has"):
        curves.read("losses")


def test_an_excerpt_starts_where_the_sample_turns_odd(cli):
    write_pair("a", [[*encoded(PROSE)[:700], *encoded("!") * 200, *encoded(PROSE)[700:1200]]])
    config = script("--data-path a --split 100 --seq-length 1024 --global-batch-size 1 --train-iters 1")
    assert shardlens.step(config, 1).steps[0].samples[0].unusual[0].offset == 700
    assert "!" * 100 in cli("step", config, 1).out
