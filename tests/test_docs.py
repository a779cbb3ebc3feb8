"""The manual's examples run, and it lists every finding."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from shardlens.findings import SEVERITIES
from support import texts, trainers
from support.generated import tuning
from support.shards import SHARED, joined, patch, write_jsonl, write_pair
from tokenizers import Tokenizer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FINDS_SOMETHING = re.compile(r"shardlens (check data/$|overlap |diff data/train_0 data/train_2)")


@pytest.fixture
def _examples_files(own_tokenizer):
    for name in ("gpt2", "neox", "smollm2"):
        texts.reference(name)
    rows = texts.documents("opt")
    for number in range(3):
        write_pair(f"data/train_{number}", rows[30 * number : 30 * number + 30])
    patch("data/train_1.bin", 9000, b"", 10**7)
    write_pair("web/text", texts.documents("gpt2")[:100])
    trainers.script("--data-path web/text --split 9,1 --train-iters ${STEPS:-20}")
    trainers.neox("model.yml")
    Path("data.yml").write_text("data_path: web/text")
    np.array(joined(rows[:40]), "<u2").tofile("bare.bin")
    chat = {"vocabulary": "smollm2", "style": "ChatML", "packing": "padded", "record": "labels", "count": 40}
    tuning.tuned(0, "chat", layout="arrow", trained="answers", **chat).path.rename("sft")
    Path("model").mkdir()
    Path("model/config.json").write_text('{"vocab_size": 49152, "eos_token_id": 2}')
    Path("garbage.txt").write_text(Tokenizer.from_file(texts.hub_file("gpt2")).decode(joined(rows[:3])))
    Path("my-tokenizer").symlink_to(own_tokenizer[0].parent)
    Path("texts").mkdir()
    Path("texts/poems.txt").write_text("\n".join(texts.OTHER_LANGUAGES))
    Path("sample.txt").write_text("\n".join(texts.prose()[:60]))
    write_jsonl("corpus.jsonl", [{"text": text} for text in texts.prose()[:20]])
    write_jsonl("raw.jsonl", [{"instruction": text[:80], "output": text[80:]} for text in texts.prose()[:20]])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.usefixtures("_examples_files")
def test_the_examples_run_and_the_links_lead_somewhere(cli, page):
    text = page.read_text()
    blocks = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    lines = re.findall(r"(?m)^shardlens (?!app).*", blocks) + re.findall(r"\| `(shardlens [^`]*)` \|", text)
    for line in lines:
        if SHARED.exists() or not re.search("llama2|yuan", line):
            outcome = cli(*shlex.split(line, comments=True)[1:])
            assert outcome.status == bool(FINDS_SOMETHING.match(line)), (line, outcome.err)
    for code in re.findall(r"(?s)```python\n(.*?)```", text):
        exec(code, {})
    assert all((page.parent / link).exists() for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text))


def test_every_finding_is_explained():
    assert set(SEVERITIES) <= set(re.findall(r"`([a-z-]+)`", (ROOT / "docs/findings.md").read_text()))
