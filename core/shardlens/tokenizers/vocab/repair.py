"""Turn what can become a real `vocab.txt` into one. No existing id moves."""

import re
from itertools import count
from pathlib import Path

from shardlens.errors import ShardlensError
from shardlens.tokenizers.vocab.diagnosis import SPECIALS, diagnose


def _as_wordpiece(piece: str) -> str:
    if piece.startswith("▁"):
        return piece[1:]
    return piece if piece in SPECIALS or re.fullmatch("(?s)<.+>", piece) else f"##{piece}"


def repaired_pieces(path: Path) -> tuple[list[str], list[str]]:
    """The pieces in id order, and what was changed."""
    vocabulary = diagnose(path)
    if not vocabulary.pieces:
        reason = vocabulary.findings[0]
        raise ShardlensError(f"This can't be repaired ({reason.code}): {reason.message}", reason.advice)
    changes = [f"Mended {code}." for code in dict.fromkeys(found.code for found in vocabulary.findings)]
    pieces = [piece.strip(" \t\r") for piece in vocabulary.pieces]
    if vocabulary.sentencepiece:
        pieces = list(map(_as_wordpiece, pieces))
        changes.append("Rewrote ▁ and its absence as WordPiece marks them. WordPiece splits some words differently.")
    last = {piece: token for token, piece in enumerate(pieces)}  # the id that BERT's loader gives a repeated piece
    spare = (name for number in count() if (name := f"[unused{number}]") not in last)
    vacant = [token for token, piece in enumerate(pieces) if not piece or "\n" in piece or last[piece] != token]
    for token in vacant:
        pieces[token] = next(spare)
    if vacant:
        changes.append(f"Put [unusedN] placeholders on {len(vacant):,} blank or repeated lines.")
    if missing := [special for special in SPECIALS if special not in last]:
        changes.append(f"Appended {', '.join(missing)}.")
    return pieces + missing, changes
