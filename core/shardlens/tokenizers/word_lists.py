"""Tokenizers that are plain lists: BERT's `vocab.txt`, fairseq's `dict.txt`, GPT-2's two files."""

from pathlib import Path
from typing import Any

from shardlens.tokenizers.huggingface import HuggingFaceEngine
from shardlens.tokenizers.vocab.diagnosis import SPECIALS

_FAIRSEQ_SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")


def _engine(tokenizer: Any, specials: tuple[str, ...]) -> HuggingFaceEngine:
    tokenizer.add_special_tokens([word for word in specials if tokenizer.token_to_id(word) is not None])
    return HuggingFaceEngine(tokenizer.to_str())


def wordpiece(pieces: list[str], lowercase: bool | None) -> HuggingFaceEngine:
    """`vocab.txt` doesn't record lowercasing; unless told, it shows in the absence of capitals."""
    from tokenizers.implementations import BertWordPieceTokenizer

    if lowercase is None:
        lowercase = all(piece == piece.lower() or piece.startswith("[") for piece in pieces)
    vocabulary = {piece: token for token, piece in enumerate(pieces)}
    engine = _engine(BertWordPieceTokenizer(vocabulary, lowercase=lowercase), SPECIALS)
    engine.size = len(pieces)  # a repeated line takes an id without adding a piece
    return engine


def byte_pairs(vocabulary: Path, merges: Path) -> HuggingFaceEngine:
    from tokenizers.implementations import ByteLevelBPETokenizer

    return _engine(ByteLevelBPETokenizer(str(vocabulary), str(merges)), ("<|endoftext|>", *_FAIRSEQ_SPECIALS))


class FairseqDictionary(HuggingFaceEngine):
    """Words that another tool has already split, numbered in the order of `dict.txt`."""

    def __init__(self, lines: list[str]) -> None:
        from tokenizers import Tokenizer, models, pre_tokenizers

        listed = (line.removesuffix(" #fairseq:overwrite").rsplit(None, 1)[0] for line in lines if line.strip())
        self._words = [*_FAIRSEQ_SPECIALS, *listed]
        tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(self._words)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.add_special_tokens(list(_FAIRSEQ_SPECIALS))
        super().__init__(tokenizer.to_str())
        self.size = len(self._words)

    def piece(self, token: int) -> bytes:
        word = self._words[token].encode()
        return word if token in self.specials else b" " + word
