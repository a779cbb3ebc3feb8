"""Is this `vocab.txt` what BERT's own loader expects: one WordPiece per line, in id order?"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from shardlens import wording
from shardlens.errors import ShardlensError, system_errors
from shardlens.findings import Action, Finding, finding

SPECIALS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
LARGEST_FILE = 256_000_000  # the largest published tokenizers are under 40 MB
_SCORED = re.compile(r"(.+?)[\t ]+-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")


@dataclass(frozen=True)
class Vocabulary:
    pieces: list[str]  # by id; empty where an id has no piece
    findings: list[Finding]
    sentencepiece: bool = False  # ▁ starts a word, where WordPiece marks the continuation


def read_limited(path: Path) -> bytes:
    with system_errors():
        if path.stat().st_size > LARGEST_FILE:
            raise ShardlensError(
                f"{path} is over {wording.size(LARGEST_FILE)}, too large for a tokenizer or vocabulary.",
                "Check that it is the file you meant.",
            )
        return path.read_bytes()


def lines_of(text: str) -> list[str]:
    """As BERT's loader cuts them; `splitlines` would also cut at U+2028. Blank lines at the end move no id."""
    text = text.rstrip(" \t\r\n")
    return re.split(r"\r\n|\r|\n", text) if text else []


def _listed(numbers: list[int]) -> str:
    return ", ".join(f"{number:,}" for number in numbers[:8]) + (", …" if len(numbers) > 8 else "")


def _json_pieces(text: str) -> tuple[list[str], str] | None:
    """The pieces by id and the model's type, where the text is a tokenizer's JSON or a map of ids."""
    try:
        content = json.loads(text)
        model = content["model"] if isinstance(content.get("model"), dict) else {"vocab": content}
        listed = model["vocab"]
        ids = {piece: i for i, (piece, _) in enumerate(listed)} if isinstance(listed, list) else dict(listed)
        if listed is not content:
            ids |= {token["content"]: token["id"] for token in content.get("added_tokens") or ()}
        if not ids or not 0 <= min(ids.values()) <= max(ids.values()) < 2 * len(ids) + 1000:
            return None
        by_id = {token: piece for piece, token in ids.items()}
        kind = model.get("type") or ("Unigram" if isinstance(listed, list) else "BPE" if "merges" in model else "")
        return [by_id.get(token, "") for token in range(max(by_id) + 1)], kind
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _wrong_kind(path: Path, kind: str) -> Finding:
    return finding(
        "vocab-wrong-kind",
        f"{path.name} is {kind}, not a WordPiece vocabulary; no list of pieces can make BERT split text as it does.",
        "Load it with the tokenizer it belongs to, or train a WordPiece vocabulary: shardlens vocab train",
        kind=kind,
    )


def _is_byte_level(pieces: list[str]) -> bool:
    return sum(piece.startswith("Ġ") for piece in pieces) > max(1, len(pieces) / 50)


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
        found.append(finding("vocab-blank-line", message, "Fill them, keeping every id:", repair, lines=blank[:1000]))
    if repeated := {piece: numbers for piece, numbers in lines.items() if len(numbers) > 1}:
        piece, numbers = next(iter(repeated.items()))
        message = (
            f"{path.name} repeats {wording.count(len(repeated), 'piece')}, such as '{piece}' on lines "
            f"{_listed(numbers)}. BERT's loader keeps the last and then counts too few ids."
        )
        every = sorted(number for numbers in repeated.values() for number in numbers)
        advice = "Put placeholders on the earlier lines:"
        found.append(finding("vocab-duplicate", message, advice, repair, lines=every[:1000]))
    return found


def diagnose(path: Path) -> Vocabulary:
    content = read_limited(path)
    repair = Action("vocab repair", str(path), {"output": str(path.parent / "repaired" / "vocab.txt")})
    if re.match(rb"\n.\n", content, re.DOTALL) and b"\x15" in content[:40]:
        return Vocabulary([], [_wrong_kind(path, "a binary SentencePiece model")])
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ShardlensError(f"{path}, line {line:,}, is not UTF-8.", "Save the file as UTF-8.") from error

    if parsed := _json_pieces(text):
        pieces, kind = parsed
        if _is_byte_level(pieces) or kind in ("BPE", "Unigram"):
            what = "byte-level BPE" if _is_byte_level(pieces) else f"a {kind} model"
            return Vocabulary([], [_wrong_kind(path, what)])
        message = (
            f"{path.name} is a tokenizer saved as JSON, with {len(pieces):,} pieces. BERT's loader takes each "
            "line of it for one piece, and fails with KeyError: '[UNK]' although the text holds [UNK]."
        )
        advice = "Write one piece per line (next time, use save_model() and not save()):"
        return Vocabulary(pieces, [finding("vocab-is-json", message, advice, repair, lines=[1], pieces=len(pieces))])
    if re.match(r'\s*\{\s*"[^"\n]*"\s*:', text):
        message = f"{path.name} is JSON, and not even a whole tokenizer: it is cut short or holds no vocabulary."
        return Vocabulary(
            [], [finding("vocab-is-json", message, "Save the tokenizer again with save_model().", lines=[1])]
        )

    pieces = lines_of(text)
    scored = [_SCORED.fullmatch(line.strip()) for line in pieces]
    if _is_byte_level(pieces):
        return Vocabulary([], [_wrong_kind(path, "byte-level BPE")])
    if sum(map(bool, scored)) > len(pieces) / 2:
        first = next(number for number, match in enumerate(scored, 1) if match)
        message = (
            f"{path.name} has a score after each piece (from line {first}), as SentencePiece's .vocab does. "
            "BERT's loader takes piece and score together for the piece, so no word ever matches."
        )
        bare = [match[1] if match else line for match, line in zip(scored, pieces, strict=True)]
        found = finding("vocab-has-scores", message, "Rewrite the pieces as WordPiece:", repair, lines=[first])
        return Vocabulary(bare, [found], any(piece.startswith("▁") for piece in bare))
    if sum(piece.startswith("▁") for piece in pieces) > max(1, len(pieces) / 10):
        found = _wrong_kind(path, "a list of SentencePiece pieces")
        return Vocabulary([], [found])

    findings = _line_findings(path, pieces, repair)
    if content.startswith(b"\xef\xbb\xbf") and pieces:
        first_piece = pieces[0].strip()
        code = "vocab-missing-special" if first_piece in SPECIALS else "vocab-bom"
        message = (
            f"{path.name} starts with a byte-order mark (BOM), so BERT's loader can't find '{first_piece}' on line 1."
        )
        findings.append(finding(code, message, "Write it without the mark:", repair, lines=[1], bom=True))
    return Vocabulary(pieces, findings)


def require_usable(path: Path) -> None:
    """Stop with the diagnosis where a file given as a tokenizer is a broken `vocab.txt`."""
    for found in diagnose(path).findings:
        if found.severity == "error" and not found.evidence.get("bom"):
            raise ShardlensError(f"{found.code}: {found.message}", found.fix)
