"""Is this `vocab.txt` what BERT's own loader expects: one WordPiece per line, in id order?"""

import codecs
import json
import re
from collections import defaultdict
from pathlib import Path

from shardlens import wording
from shardlens.errors import ShardlensError, system_errors
from shardlens.findings import Finding, finding
from shardlens.frozen import frozen
from shardlens.phrases import Action, phrase
from shardlens.storage import pointers

SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_LARGEST_FILE = 256_000_000  # the largest published tokenizers are under 40 MB
SENTENCEPIECE_START = re.compile(rb"\n.\n", re.DOTALL)  # protobuf: the first piece's tag and length, its text's tag
_SCORE_TAG, _FIRST_PIECE_BYTES = b"\x15", 40  # the tag of the score that follows, which no text holds
_SHOWN_LINES, _REPORTED_LINES = 8, 1000  # line numbers in a message, and in its evidence
_SPARE_IDS = 1000  # ids may have gaps, but numbers far above the count of pieces are no ids
_BYTE_LEVEL_SHARE, _SENTENCEPIECE_SHARE = 0.02, 0.1  # of pieces that start with Ġ or ▁; WordPiece may have a few
_SCORED = re.compile(r"(.+?)[\t ]+-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")


@frozen
class Vocabulary:
    pieces: list[str]  # by id; empty where an id has no piece
    findings: list[Finding]
    sentencepiece: bool = False  # ▁ starts a word, where WordPiece marks the continuation


def read_limited(path: Path) -> bytes:
    with system_errors():
        if path.stat().st_size > _LARGEST_FILE:
            message = f"{path} is over {wording.size(_LARGEST_FILE)}, too large for a tokenizer or vocabulary."
            raise ShardlensError(message, "Check that it is the file you meant.")
        return path.read_bytes()


def lines_of(text: str) -> list[str]:
    """As BERT's loader cuts them; `splitlines` would also cut at U+2028. Blank lines at the end move no id."""
    text = text.rstrip(" \t\r\n")
    return re.split(r"\r\n|\r|\n", text) if text else []


def _listed(numbers: list[int]) -> str:
    shown = ", ".join(f"{number:,}" for number in numbers[:_SHOWN_LINES])
    return f"{shown}, …" if len(numbers) > _SHOWN_LINES else shown


def _json_pieces(text: str) -> tuple[list[str], str] | None:
    """The pieces by id and the model's type, where the text is a tokenizer's JSON or a map of ids."""
    try:
        content = json.loads(text)
        model = content["model"] if isinstance(content.get("model"), dict) else {"vocab": content}
        listed = model["vocab"]
        ids = {piece: i for i, (piece, _) in enumerate(listed)} if isinstance(listed, list) else dict(listed)
        if listed is not content:
            ids |= {token["content"]: token["id"] for token in content.get("added_tokens") or ()}
        if not ids or not 0 <= min(ids.values()) <= max(ids.values()) < 2 * len(ids) + _SPARE_IDS:
            return None
        by_id = {token: piece for piece, token in ids.items()}
        pieces = [by_id.get(token, "") for token in range(max(by_id) + 1)]
        if isinstance(listed, list):
            return pieces, model.get("type") or "Unigram"
        return pieces, model.get("type") or ("BPE" if "merges" in model else "")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _wrong_kind(path: Path, kind: str) -> Vocabulary:
    reason = "no list of pieces can make BERT split text as it does"
    message = f"{path.name} is {kind}, not a WordPiece vocabulary; {reason}."
    advice = phrase("Load it with the tokenizer it belongs to, or train a WordPiece vocabulary with {$vocab train}.")
    return Vocabulary([], [finding("vocab-wrong-kind", message, advice, kind=kind)])


def _often_start_with(mark: str, pieces: list[str], share: float) -> bool:
    return sum(piece.startswith(mark) for piece in pieces) > max(1, share * len(pieces))


def _line_findings(path: Path, pieces: list[str], repair: Action) -> list[Finding]:
    found = []
    lines: dict[str, list[int]] = defaultdict(list)
    for number, piece in enumerate(pieces, 1):
        lines[piece.strip()].append(number)
    if missing := [special for special in SPECIALS if special not in lines]:
        message = f"{path.name} has no line for {', '.join(missing)}, so loaders fail with KeyError: '{missing[0]}'."
        found.append(finding("vocab-missing-special", message, "Append them:", repair, missing=missing))
    if blank := lines.pop("", None):
        message = (
            f"{path.name} has {wording.count(len(blank), 'blank line')} (line {_listed(blank)}). Some loaders "
            "give a blank line an id and others skip it, so the ids after it differ between them."
        )
        advice = "Fill them, keeping every id:"
        found.append(finding("vocab-blank-line", message, advice, repair, lines=blank[:_REPORTED_LINES]))
    if repeated := {piece: numbers for piece, numbers in lines.items() if len(numbers) > 1}:
        piece, numbers = next(iter(repeated.items()))
        message = (
            f"{path.name} repeats {wording.count(len(repeated), 'piece')}, such as '{piece}' on lines "
            f"{_listed(numbers)}. BERT's loader keeps the last and then counts too few ids."
        )
        every = sorted(number for numbers in repeated.values() for number in numbers)
        advice = "Put placeholders on the earlier lines:"
        found.append(finding("vocab-duplicate", message, advice, repair, lines=every[:_REPORTED_LINES]))
    return found


def diagnose(path: Path) -> Vocabulary:
    content = read_limited(path)
    if pointer := pointers.recognise(path.name, len(content), content):
        return Vocabulary([], [pointer])
    repair = Action("vocab repair", str(path), {"output": str(path.parent / "repaired" / "vocab.txt")})
    if SENTENCEPIECE_START.match(content) and _SCORE_TAG in content[:_FIRST_PIECE_BYTES]:
        return _wrong_kind(path, "a binary SentencePiece model")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ShardlensError(f"{path}, line {line:,}, is not UTF-8.", "Save the file as UTF-8.") from error

    parsed = _json_pieces(text)
    if not parsed and re.match(r'\s*\{\s*"[^"\n]*"\s*:', text):
        message = f"{path.name} is JSON, and not even a whole tokenizer: it is cut short or holds no vocabulary."
        advice = "Save the tokenizer again with save_model()."
        return Vocabulary([], [finding("vocab-is-json", message, advice, lines=[1])])
    pieces, kind = parsed or (lines_of(text), "")
    if _often_start_with("Ġ", pieces, _BYTE_LEVEL_SHARE):
        return _wrong_kind(path, "byte-level BPE")
    if kind in ("BPE", "Unigram"):
        return _wrong_kind(path, f"a {kind} model")
    if parsed:
        message = (
            f"{path.name} is a tokenizer saved as JSON, with {len(pieces):,} pieces. BERT's loader takes each "
            "line of it for one piece, and fails with KeyError: '[UNK]' although the text holds [UNK]."
        )
        advice = "Write one piece per line (next time, use save_model() and not save()):"
        return Vocabulary(pieces, [finding("vocab-is-json", message, advice, repair, lines=[1], pieces=len(pieces))])

    scored = [_SCORED.fullmatch(line.strip()) for line in pieces]
    if sum(map(bool, scored)) > len(pieces) / 2:
        first = next(number for number, match in enumerate(scored, 1) if match)
        message = (
            f"{path.name} has a score after each piece (from line {first}), as SentencePiece's .vocab does. "
            "BERT's loader takes piece and score together for the piece, so no word ever matches."
        )
        bare = [match[1] if match else line for match, line in zip(scored, pieces, strict=True)]
        found = finding("vocab-has-scores", message, "Rewrite the pieces as WordPiece:", repair, lines=[first])
        return Vocabulary(bare, [found], any(piece.startswith("▁") for piece in bare))
    if _often_start_with("▁", pieces, _SENTENCEPIECE_SHARE):
        return _wrong_kind(path, "a list of SentencePiece pieces")

    findings = _line_findings(path, pieces, repair)
    if content.startswith(codecs.BOM_UTF8) and pieces:
        piece = pieces[0].strip()
        code = "vocab-missing-special" if piece in SPECIALS else "vocab-bom"
        message = f"{path.name} starts with a byte-order mark (BOM), so BERT's loader can't find '{piece}' on line 1."
        findings.append(finding(code, message, "Write it without the mark:", repair, lines=[1], bom=True))
    return Vocabulary(pieces, findings)
