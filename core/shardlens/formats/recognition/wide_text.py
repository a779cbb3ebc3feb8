"""Tell UTF-16 and UTF-32 text from ids of the same width."""

import unicodedata

import numpy as np

from shardlens.shards.ragged import Array

_BLANKS = (0x09, 0x0A, 0x0C, 0x0D, 0x1B)  # the control characters that text has
# Space and line end, and what stands for them in the scripts that have no space.
_SEPARATORS = (0x20, 0x0A, 0x3000, 0x3001, 0x3002, 0xFF0C, 0x0F0B, 0x104B, 0x1361, 0x17D4)
_MARKS_OF_BYTES = range(256, 261)  # where byte-level tokenizers put theirs
_ASTRAL_TEXT = range(0x10000, 0x32400)  # emoji and rare ideographs, many of them newer than Python's tables
_CASES = (str.islower, str.isupper)
_LAST_CONTROL = 0x1F
_FEWEST_SEPARATORS = 0.002  # a share; some languages have one for each sentence only
_MOST_STRAYS = 0.001  # a share, of private and unassigned characters
_MOST_CLASHES = 0.1  # a share of the neighbouring letters; ids clash in a quarter of them or more
_EAST_ASIAN = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH", "FULLWIDTH", "IDEOGRAPHIC", "BOPOMOFO")  # written together


def _is_stray(code: int) -> bool:
    if code in _ASTRAL_TEXT or code in _BLANKS:
        return False
    return code > 0x10FFFF or unicodedata.category(chr(code)) in ("Cc", "Co", "Cn")


def _script(code: int) -> str:
    """Empty for what is no letter."""
    if code > 0x10FFFF or not chr(code).isalpha():
        return ""
    first_word = unicodedata.name(chr(code), "CJK").replace("-", " ").split()[0]
    return "CJK" if first_word in _EAST_ASIAN else first_word


def _are_bytes(codes: Array) -> bool:
    """Whether these are the bytes of UTF-8 text with marks after them, and not the characters of a Latin script."""
    if codes.max() >= _MARKS_OF_BYTES.stop:
        return False
    text = codes[codes < _MARKS_OF_BYTES.start].astype(np.uint8).tobytes().decode(errors="ignore")
    return bool(codes.max() in _MARKS_OF_BYTES or len(text.encode()) - len(text) > np.sum(codes > 0x7F) / 4)


def _clashes(codes: Array, values: list[int], places: Array) -> float:
    """The share of neighbouring letters that change the script, or put a capital after a small letter."""
    scripts = np.array([_script(code) for code in values])[places]
    small, capital = (np.array([code <= 0x10FFFF and test(chr(code)) for code in values])[places] for test in _CASES)
    beyond_ascii = codes > 0x7F
    neighbours = (scripts[:-1] != "") & (scripts[1:] != "") & (beyond_ascii[:-1] | beyond_ascii[1:])
    other_script = (scripts[:-1] != scripts[1:]) & beyond_ascii[:-1] & beyond_ascii[1:]
    return float(np.sum(neighbours & (other_script | (small[:-1] & capital[1:]))) / max(neighbours.sum(), 1))


def _is_text(codes: Array, has_mark: bool) -> bool:
    if not len(codes) or not (has_mark or np.isin(codes, _SEPARATORS).mean() >= _FEWEST_SEPARATORS):
        return False
    if not has_mark and (np.any((codes <= _LAST_CONTROL) & ~np.isin(codes, _BLANKS)) or _are_bytes(codes)):
        return False
    found, places = np.unique(codes, return_inverse=True)
    values = found.tolist()
    strays = np.array([_is_stray(code) for code in values])[places]
    return bool(strays.mean() <= _MOST_STRAYS and _clashes(codes, values, places) <= _MOST_CLASHES)


def encoding_of(content: Array) -> str | None:
    """The name of the encoding, if these bytes from the start of a file and beyond are text in one."""
    for width in (4, 2):
        for order in "<>":
            codes = content[: len(content) // width * width].view(f"{order}u{width}").astype(np.int64)
            if _is_text(codes, has_mark=len(codes) > 0 and codes[0] == 0xFEFF):
                return f"UTF-{8 * width}"
    return None
