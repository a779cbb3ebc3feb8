"""Train a SentencePiece model, and build the Hugging Face tokenizer that should agree with it."""

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shardlens.errors import ShardlensError
from shardlens.phrases import Mention, phrase
from shardlens.tokenizers.engine import any_of
from shardlens.tokenizers.sentence_piece import BPE, NORMAL, UNIGRAM, USER_DEFINED, parse_model

_TRAINING_BYTES = 30_000_000  # the trainer holds all it is given in memory, many times over
_LONGEST_LINE = 1 << 16  # bytes: the trainer skips longer lines, by default from 4,192
_HOPELESS = 200  # nats below the lowest score, so that any other split wins


def train(name: str, size: int, parts: Iterable[Sequence[str]], vocab_size: int, threads: int) -> bytes:
    """On the whole of a small file, and on evenly spread lines of a large one."""
    from sentencepiece import SentencePieceTrainer

    every = math.ceil(size / _TRAINING_BYTES)
    lines = [line for part in parts for line in [*filter(None, part)][::every]]
    if not lines:
        raise ShardlensError(f"{name} holds no text.", "Give a file with one sample on each line.")
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=model,
            model_type="unigram",
            vocab_size=vocab_size,
            max_sentence_length=_LONGEST_LINE,
            num_threads=threads,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        problem, fix = (
            f"SentencePiece could not train on {name}: {error}",
            phrase("Check {@vocab_size} and the file."),
        )
        if match := re.search(r"<= (\d+)", str(error)):
            largest = f"the largest size that works is {match[1]}"
            problem = f"{name} is too small for a vocabulary of {vocab_size}; {largest}."
            fix = phrase("Give {size}, or more text.", size=Mention("vocab_size", match[1]))
        elif match := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
            problem = f"The characters of {name} alone need more than {vocab_size} pieces."
            fix = phrase("Give a {@vocab_size} above {size}.", size=match[1])
        raise ShardlensError(problem, fix) from error
    return model.getvalue()


def _normalizers(model: Any) -> Iterator[Any]:
    from tokenizers import Regex, normalizers

    rules = model.normalizer_spec
    if rules.precompiled_charsmap:
        yield normalizers.Precompiled(rules.precompiled_charsmap)
    if rules.remove_extra_whitespaces:
        yield normalizers.Replace(Regex(r"\A +|[ ▁]+\z| +(?= )"), "")
    if rules.add_dummy_prefix:
        yield normalizers.Prepend("▁")
    yield normalizers.Replace(" ", "▁")


def _unigram(model: Any) -> Any:
    from tokenizers import models

    # SentencePiece never matches special tokens or byte pieces in text. Here only a hopeless score prevents it.
    never = min(piece.score for piece in model.pieces) - _HOPELESS
    vocabulary = [(p.piece, p.score if p.type in (NORMAL, USER_DEFINED) else never) for p in model.pieces]
    return models.Unigram(vocabulary, model.trainer_spec.unk_id, model.trainer_spec.byte_fallback)


def _byte_pairs(model: Any) -> Any:
    """SentencePiece merges the pair whose result scores highest, and among equals the leftmost."""
    from tokenizers import models

    ids = {piece.piece: token for token, piece in enumerate(model.pieces)}
    plain = {piece.piece: piece.score for piece in model.pieces if piece.type == NORMAL}
    splits = ((score, text[:cut], text[cut:]) for text, score in plain.items() for cut in range(1, len(text)))
    usable = [(score, left, right) for score, left, right in splits if left in plain and right in plain]
    usable.sort(key=lambda merge: (-merge[0], -len(merge[1]), -len(merge[2])))
    return models.BPE(
        ids,
        [(left, right) for _, left, right in usable],
        unk_token=model.pieces[model.trainer_spec.unk_id].piece,
        fuse_unk=True,
        byte_fallback=model.trainer_spec.byte_fallback,
        ignore_merges=any(piece.type == USER_DEFINED for piece in model.pieces),
    )


def to_tokenizer_json(content: bytes) -> str:
    from tokenizers import Regex, Tokenizer, decoders, normalizers, pre_tokenizers

    model = parse_model(content)
    if model.trainer_spec.model_type not in (UNIGRAM, BPE):
        raise ShardlensError("This SentencePiece model splits by word or by character.", "Give a Unigram or BPE model.")
    tokenizer = Tokenizer(_unigram(model) if model.trainer_spec.model_type == UNIGRAM else _byte_pairs(model))
    tokenizer.normalizer = normalizers.Sequence(list(_normalizers(model)))
    if whole := [piece.piece for piece in model.pieces if piece.type == USER_DEFINED]:
        tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(any_of(whole)), "isolated")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if model.normalizer_spec.add_dummy_prefix:
        steps.append(decoders.Strip(" ", 1))
    tokenizer.decoder = decoders.Sequence(steps)
    return str(tokenizer.to_str())
