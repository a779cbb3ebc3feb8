"""Train a WordPiece vocabulary."""

import json
from collections.abc import Callable, Iterator, Sequence

from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.tokenizers.vocab.diagnosis import SPECIALS

_LARGEST_SIZE = 10_000_000  # far above any published vocabulary, so more is a typing error


@frozen
class Settings:
    vocab_size: int
    min_frequency: int
    limit_alphabet: int
    lowercase: bool
    strip_accents: bool
    clean_text: bool
    chinese_chars: bool


def train(batches: Callable[[], Iterator[Sequence[str]]], settings: Settings) -> dict[str, str]:
    """The content of each file to write, by name."""
    from tokenizers.implementations import BertWordPieceTokenizer

    size_in_range = len(SPECIALS) < settings.vocab_size <= _LARGEST_SIZE
    if not size_in_range or settings.limit_alphabet < 1 or settings.min_frequency < 0:
        raise ShardlensError(
            "A size is out of range.",
            phrase(
                "{@vocab_size} must be 6 to {largest}, {@limit_alphabet} 1 or more, {@min_frequency} 0 or more.",
                largest=f"{_LARGEST_SIZE:,}",
            ),
        )
    options = {
        "lowercase": settings.lowercase,
        "strip_accents": settings.strip_accents,
        "clean_text": settings.clean_text,
        "handle_chinese_chars": settings.chinese_chars,
    }
    if not any(line.strip() for batch in batches() for line in batch):
        raise ShardlensError("The files hold no text.", "Give files with one sample on each line.")
    tokenizer = BertWordPieceTokenizer(**options)
    limits = (settings.vocab_size, settings.min_frequency, settings.limit_alphabet)
    tokenizer.train_from_iterator(batches(), *limits, special_tokens=list(SPECIALS), show_progress=False)
    ids = tokenizer.get_vocab()
    # Without this file, transformers would lowercase and strip whatever the training did.
    config = {
        "tokenizer_class": "BertTokenizer",
        "do_lower_case": settings.lowercase,
        "strip_accents": settings.strip_accents,
        "tokenize_chinese_chars": settings.chinese_chars,
    }
    return {
        "tokenizer_config.json": json.dumps(config, indent=1),
        "tokenizer.json": BertWordPieceTokenizer(ids, **options).to_str(),
        "vocab.txt": "".join(f"{piece}\n" for piece in sorted(ids, key=ids.get)),
    }
