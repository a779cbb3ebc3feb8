"""A tokenizer.json is read without its library until it has to encode, and ids become bytes without a loop."""

import json
from pathlib import Path

import numpy as np
import pytest

import shardlens
from shardlens import ShardlensError, tokenizers
from shardlens.shards.ragged import Ragged
from support import texts
from support.shards import write_jsonl
from tokenizers import Tokenizer


@pytest.mark.parametrize("name", ["gpt2", "neox", "llama2", "t5", "bert-uncased"])
def test_rows_decode_to_their_pieces_joined(name):
    texts.reference(name)
    tokenizer, rng = tokenizers.load(name), np.random.default_rng(0)
    pieces = [tokenizer.engine.piece(token) for token in range(tokenizer.size)]
    ids = np.concatenate([rng.permutation(len(pieces)), rng.integers(len(pieces), size=100_000)])
    rows = Ragged(ids, np.sort([0, 0, 1 << 16, *rng.integers(len(ids), size=200), len(ids), len(ids)]))
    assert tokenizer.pieces == pieces
    assert tokenizer.decode_bytes(rows, strip_space=False) == [b"".join(pieces[it] for it in row) for row in rows]


def test_added_tokens_get_the_ids_that_the_library_gives_them():
    content = json.loads(Path(texts.hub_file("gpt2")).read_text())
    usual = content["added_tokens"][0]
    stated = [(60_000, "<a>"), (7, "<b>"), (50_300, "the"), (50_258, "<a>"), (50_259, ""), (50_257, "<c>")]
    content["added_tokens"] += [{**usual, "id": token, "content": spelling} for token, spelling in stated]
    Path("odd.json").write_text(json.dumps(content))
    ours, theirs = tokenizers.load("odd.json"), Tokenizer.from_file("odd.json")
    assert ours.engine.specials == {token: it.content for token, it in theirs.get_added_tokens_decoder().items()}
    assert ours.size == theirs.get_vocab_size()


def test_added_tokens_after_a_vocabulary_with_a_gap():
    content = json.loads(Path(texts.hub_file("gpt2")).read_text())
    content["model"]["vocab"]["<|endoftext|>"] = 50_300
    content["added_tokens"] += [{**content["added_tokens"][0], "id": 50_301, "content": "<f>"}]
    Path("gap.json").write_text(json.dumps(content))
    assert tokenizers.load("gap.json").token_id("<f>") == Tokenizer.from_file("gap.json").token_to_id("<f>")


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content["model"]["merges"].append("no suchpiecehere"),
        lambda content: content["model"]["merges"].append(["a", "b"]),
        lambda content: content["model"].update(merges=None),
        lambda content: content["model"].update(merges=[[0, 1]]),
        lambda content: content["model"]["vocab"].update(the="1"),
        lambda content: content["model"]["vocab"].update(the=-1),
        lambda content: content["added_tokens"][0].pop("normalized"),
    ],
)
def test_a_damaged_file_is_a_clear_error(damage):
    damage(content := json.loads(Path(texts.hub_file("gpt2")).read_text()))
    Path("damaged.json").write_text(json.dumps(content))
    write_jsonl("in.jsonl", [{"text": "the rain"}])
    with pytest.raises(ShardlensError, match=r"damaged\.json could not be read as a tokenizer"):
        shardlens.tokenize("megatron", "in.jsonl", "out", "damaged.json")
    assert not list(Path().glob("out*"))
