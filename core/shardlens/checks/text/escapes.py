"""Prose that has a string literal's escapes in place of its characters. In code and data, they belong."""

import re
from collections.abc import Callable, Iterator, Sequence

from shardlens.checks.case import Conclusion
from shardlens.checks.text.extent import Extent, Sighting
from shardlens.checks.text.passages import Passage
from shardlens.checks.text.prose import is_prose
from shardlens.findings import finding

_NEWLINES, _CHARACTERS, _BYTES = "newlines", "characters", "bytes"
_CAUSES = {
    _NEWLINES: (
        "\\n in place of line breaks",
        "The text was written with json.dumps or repr, or for a one-line format, and never parsed back.",
        "Parse the text (json.loads, for JSON) or replace the escapes",
    ),
    _CHARACTERS: (
        "escapes such as \\u00e9 or \\xe9 in place of characters",
        "The text was written with json.dumps, ascii or repr, and never parsed back.",
        "Parse the text (json.loads, for JSON) or replace the escapes",
    ),
    _BYTES: (
        "the b'…' of Python's bytes around it",
        "The script called str() on bytes.",
        'Call .decode("utf-8") on the bytes',
    ),
}
_TEX_WORDS = (
    r"(?:u|e|i|eq|eg|ot|otin|otag|abla|ode|mid|leq|geq|orm\w*|onumber|olimits|oindent|obreak|ocite|atural|exists"
    r"|ew(?:line|page|command|theorem|environment|block)|subseteq|earrow|ameref)(?![a-z])"
)
_NEWLINE = re.compile(rf"(?<=\S)\\n(?!{_TEX_WORDS})|\\n(?=[A-Z]|\\n)")  # not one that a sentence mentions
_SURE_NEWLINE = re.compile(r"\\n\\n|\\r\\n|[.!?:。！？।] ?\\n")
_CHARACTER = re.compile(r"\\(?:u(?!00[0-7])[0-9a-fA-F]{4}|x[89a-fA-F][0-9a-fA-F]|U000[0-9a-fA-F]{5})")
_MENTIONED_CHARACTER = re.compile(r"(?<!\S)\\\w{3,9}(?![\w\\])")
_ESCAPES = re.compile(r"(?:\\x[0-9a-fA-F]{2})+|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\[nrt\"'/]")
_CUT_ESCAPE = re.compile(r"^[ux]?[0-9a-f]{1,4}(?=\\)|\\(?:u[0-9a-f]{0,3}|x[0-9a-f]?)?$")  # by a window's edge
_OTHER_BACKSLASH = re.compile(r"\\[^nrtuxU\"'/]")  # as in TeX, troff, regular expressions and paths
_LITERAL = re.compile(r"""(?<![\w\\])[bfru]?(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`+[^`]*`+|(?<=[(=\[])["'].*""")
_WRAPPED = re.compile(r"""\s*(b ?)?(["'])(?=(?:(?!\2)[^\\\n]|\\.)*(?:\2\s*|\\)?$)""")  # all of it is one literal
_RECORD = re.compile(
    r"""(?<!\\)["'] ?: ?(?:["'\[{]|[\d.]+ ?[,}]|true|false|null)|(?<!\\)(?:" ?, ?"|','|\\n["'] ?[,;)\]\n])"""  # JSON
    r"""|\d\d ?: ?\d\d ?: ?\d\d|\b(?:INFO|WARN|WARNING|ERROR|DEBUG)\b"""  # logs
    r"""|^[\w.-]+ ?[=:] ?["']|^[\w.-]+ ?=|^msg(?:id|str)""",  # settings and translations
    re.MULTILINE,
)
_LOOKED_AT = 4000  # characters of a passage
_SHORTEST_LINE, _ESCAPED_LINES = 40, 0.3  # characters, and their share of the passage: a template keeps its own lines
_FEW_OPENINGS, _FEW_RECORDS = 0.05, 0.1  # shares that stray cases don't reach


def _stands_for(escape: re.Match[str]) -> str:
    """Only as nearly as it takes to tell prose."""
    if escape[0][1] == "x":
        content = bytes.fromhex(escape[0].replace("\\x", ""))
        return content.decode(errors="ignore") or content.decode("cp1252", "replace")
    return "é" if escape[0][1] in "uU" else " "


def _reads_as_prose(text: str) -> bool:
    return is_prose(_ESCAPES.sub(_stands_for, _CUT_ESCAPE.sub("", text)))


def _has_escaped_newlines(line: str) -> bool:
    if len(line) < _SHORTEST_LINE or "\\n" not in line:
        return False
    free = _LITERAL.sub("", line)
    count = len(_NEWLINE.findall(free))
    is_sure = count > 1 or (count == 1 and _SURE_NEWLINE.search(free) is not None)
    return is_sure and count > len(_OTHER_BACKSLASH.findall(line)) and _reads_as_prose(line)


def _has_escaped_characters(text: str) -> bool:
    if not (text.isascii() and _CHARACTER.search(text)):
        return False
    free = "\n".join(_LITERAL.sub("", line) for line in text.split("\n"))
    count, mentions = len(_CHARACTER.findall(free)), len(_MENTIONED_CHARACTER.findall(free))
    return count > max(mentions, len(_OTHER_BACKSLASH.findall(text))) and _reads_as_prose(text)


def _text(passage: Passage) -> str:
    return passage.text[:_LOOKED_AT].replace("\\\\\\\\", "//").replace("\\\\", "\\")  # it may be escaped twice


def _sighting(passage: Passage) -> Sighting | None:
    if not passage.opens and "\\" not in passage.text:
        return None
    text = _text(passage)
    if wrapped := _WRAPPED.match(text) if passage.opens else None:
        text = text[wrapped.end() :].rstrip().removesuffix(wrapped[2])
        if wrapped[1] and " " in text and _reads_as_prose(text):
            return Sighting(passage, 0, _BYTES)
    if "\\" not in text or not ("\\n" in text or _CHARACTER.search(text)) or _RECORD.search(text):
        return None
    lines = [line for line in text.split("\n") if _has_escaped_newlines(line)]
    if lines and sum(map(len, lines)) >= _ESCAPED_LINES * len(text):
        return Sighting(passage, passage.text.find("\\n"), _NEWLINES)
    if _has_escaped_characters(text) and (first := _CHARACTER.search(passage.text)):
        return Sighting(passage, first.start(), _CHARACTERS)
    return None


def _are_inside_records(extent: Extent, passages: Sequence[Passage], openings: Sequence[Passage]) -> bool:
    """A window in the middle of a long JSON string looks like escaped prose. The start of the document does not."""
    records = sum(_RECORD.search(_text(opening)) is not None for opening in openings)
    texts = (_text(passage) for passage in passages if "\\" in passage.text)
    some_end = sum(_RECORD.search(text) is not None for text in texts) >= _FEW_RECORDS * len(extent.sightings)
    if len(openings) > 1 / _FEW_OPENINGS:
        escaped = sum(_sighting(opening) is not None for opening in openings)
        return (some_end or records >= _FEW_OPENINGS * len(openings)) and escaped < extent.share / 3 * len(openings)
    return some_end or 2 * records > len(openings)


def diagnose_escapes(passages: Sequence[Passage], openings: Callable[[], Sequence[Passage]]) -> Iterator[Conclusion]:
    extent = Extent.of(_sighting, passages)
    if not extent.is_systematic or _are_inside_records(extent, passages, openings()):
        return
    what, cause, cure = _CAUSES[extent.kind]
    message = f"The prose has {what} in {extent.amount}, as in “{extent.example}”. {cause}"
    yield Conclusion(finding("escaped-text", message, f"{cure}, and tokenize it again.", **extent.evidence))
