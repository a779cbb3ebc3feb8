"""Text that was read in the wrong encoding. The proof is that undoing the mistake gives sensible characters."""

import codecs
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, partial

from shardlens.checks.case import Conclusion
from shardlens.checks.text.extent import Extent, Sighting
from shardlens.checks.text.passages import Passage
from shardlens.findings import finding

_WESTERN = "Windows-1252 or Latin-1"
# Where several undo the damage equally well, the first is named.
_CODECS = {
    _WESTERN: "cp1252",
    "Mac Roman": "mac_roman",
    "CP437": "cp437",
    "Windows-1251": "cp1251",
    "Windows-1250": "cp1250",
    "CP850": "cp850",
    "CP866": "cp866",
    "KOI8-R": "koi8_r",
    "Windows-1253": "cp1253",
    "Windows-1256": "cp1256",
    "GBK": "gb18030",
    "Shift-JIS": "cp932",
    "CP949": "cp949",
    "Big5": "cp950",
}
_REPLACED, _LEGACY, _WIDE = "replaced", "legacy", "wide"
_WIDE_WORD = re.compile("(?:[A-Za-z ]\0){12}")  # UTF-16 has a zero byte beside each of these
_REPLACEMENT = "\ufffd"
_JUDGED = 64  # characters of a passage, after its runs of ASCII are shortened
_LOOKED_AT = 2048  # characters from the first that is not ASCII
_MOSTLY = 0.55  # of what is not ASCII; a wrong codec loses some bytes for good, and sound text fits by chance in places
_ASCII_RUN = re.compile(r"(?<=[\x00-\x7f])[\x00-\x7f]+")  # its first may be the second byte of a character
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_CUT_PUNCTUATION = re.compile(rb"\xe2\x80(?![\x80-\xbf])")  # the last byte of a quote or dash is often dropped
_STANDS_ALONE = (
    "\x80-\u017f\u0192\u01a0-\u01b0\u0218-\u021b\u0259\u02bb\u02bc\u02c6\u02dc\u1ea0-\u1ef9"  # Latin
    "\u2000-\u27bf\ufb00-\ufb04\ufe0f\ufeff\ufffd\U0001f300-\U0001faff"  # punctuation, signs and emoji
)
_COME_IN_WORDS = (
    "\u0370-\u03ff",  # Greek
    "\u0400-\u04ff",  # Cyrillic
    "\u0530-\u058f",  # Armenian
    "\u0590-\u05ff",  # Hebrew
    "\u0600-\u06ff",  # Arabic
    *(f"{chr(first)}-{chr(first + 0x7F)}" for first in range(0x900, 0xF00, 0x80)),  # Devanagari to Lao
    "\u0f00-\u139f\u1780-\u17ff",  # Tibetan to Ethiopic, and Khmer
    "\u3000-\u30ff\u3740-\u377f\u4e00-\u9fff\uff00-\uff5e",  # Chinese and Japanese; U+3740 is kana with a byte replaced
    "\uac00-\ud7a3",  # Hangul
)
# Another alphabet's bytes as Latin-1: whole words of accented letters, which no language has.
_ACCENTED_WORD, _FEWEST_ACCENTED = re.compile("[\xa1-\xff]{4,}"), 10
_WINDOWS_PUNCTUATION = re.compile("[\x85\x91-\x97]")  # as Latin-1, its quotes and dashes are control characters


@cache
def _sensible() -> re.Pattern[str]:
    return re.compile("|".join([f"[{_STANDS_ALONE}]+", *(f"[{script}]{{2,}}" for script in _COME_IN_WORDS)]))


@cache
def _western_bytes() -> dict[int, int]:
    """Both at once, since readers fill the gaps of Windows-1252 from Latin-1, or with U+FFFD."""
    windows = {ord(bytes([byte]).decode("cp1252", "replace")): byte for byte in range(0x80, 0xA0)}
    return {**{byte: byte for byte in range(0x100)}, **windows}


@cache
def _normalized_signs() -> list[tuple[str, str]]:
    """What NFKC, as in T5 and XLM-R, makes of the signs that garbled text is full of."""
    return [(unicodedata.normalize("NFKC", sign), sign) for sign in "¼½¾™¨¯´¸˜µ"]


def _undone(text: str, encoding: str) -> str:
    if encoding == _WESTERN:
        content = codecs.charmap_encode(text, "replace", _western_bytes())[0]
    else:
        content = text.encode(_CODECS[encoding], "replace")
    return _CUT_PUNCTUATION.sub("’".encode(), content).decode(errors="ignore")


def _fit(text: str, encoding: str) -> float:
    """The share of the characters beyond ASCII that are sensible ones in UTF-8, read in this encoding."""
    undone = _undone(text, encoding)
    if undone.isascii() or not (sensible := "".join(_sensible().findall(undone))):
        return 0
    unusual = "".join(_NOT_ASCII.findall(text))
    lost = unusual.count(_REPLACEMENT) * (encoding != _WESTERN)  # bytes that the codec had no character for
    stored = len(unusual.replace(_REPLACEMENT, "?").encode(_CODECS[encoding], "replace"))
    return min((len(sensible.encode()) + lost) / stored, 1) if 2 * lost <= len(unusual) else 0


def _damage(text: str) -> str | None:
    """The encoding that UTF-8 was read in, or another kind of damage."""
    fits = {encoding: _fit(text, encoding) for encoding in _CODECS}
    if fits[best := max(fits, key=fits.__getitem__)] >= _MOSTLY:
        is_twice = _fit(_undone(text, best), best) >= _MOSTLY
        return best + ", twice over" * is_twice
    most = _MOSTLY * len(_NOT_ASCII.findall(text))
    if text.count(_REPLACEMENT) >= most:
        return _REPLACED
    accented = "".join(_ACCENTED_WORD.findall(text))
    is_accented = len(accented) >= most and len(set(accented)) >= _FEWEST_ACCENTED
    return _LEGACY if is_accented or len(_WINDOWS_PUNCTUATION.findall(text)) >= most else None


def _sighting(passage: Passage, is_normalized: bool) -> Sighting | None:
    if "\0" in passage.text and (wide := _WIDE_WORD.search(passage.text)):
        return Sighting(passage, wide.start(), _WIDE)
    if passage.text.isascii() or not (first := _NOT_ASCII.search(passage.text)):
        return None
    text = passage.text[first.start() : first.start() + _LOOKED_AT]
    for normalized, sign in _normalized_signs() if is_normalized else ():
        text = text.replace(normalized, sign) if f"€{normalized}" in text or not normalized.isascii() else text
    kind = _damage(_ASCII_RUN.sub("", text)[:_JUDGED])
    return Sighting(passage, first.start(), kind) if kind else None


def is_garbled(text: str) -> bool:
    return _sighting(Passage(text, 0, False, False), is_normalized=False) is not None


def diagnose_mojibake(passages: Sequence[Passage], is_normalized: bool) -> Iterator[Conclusion]:
    extent = Extent.of(partial(_sighting, is_normalized=is_normalized), passages, is_inflated=True)
    if not extent.is_systematic:
        return
    if extent.kind == _REPLACED:
        cause = 'Text in an older encoding was read as UTF-8 with errors="replace", and those characters are lost.'
    elif extent.kind == _WIDE:
        cause = "UTF-16, as Windows programs write it, was read a byte at a time."
    elif extent.kind == _LEGACY:
        cause = "Text in an older encoding, such as Windows-1251 or GBK, was read as Latin-1 or Windows-1252."
    else:
        cause = f"UTF-8 was read as {extent.kind}, as when a file is opened with no encoding named."
    is_utf8 = extent.kind not in (_REPLACED, _LEGACY, _WIDE)
    how = 'with encoding="utf-8"' if is_utf8 else "in the encoding that they were written in"
    message = f"The characters are garbled in {extent.amount}, as in “{extent.example}”. {cause}"
    advice = f"Read the original files {how}, and tokenize them again."
    yield Conclusion(finding("mojibake", message, advice, read_as=extent.kind if is_utf8 else None, **extent.evidence))
