"""Words that run together, in a script that is written with spaces."""

import re
import string
from collections.abc import Iterator, Sequence
from functools import partial

from shardlens.checks.case import Conclusion
from shardlens.checks.text.extent import Extent, Sighting
from shardlens.checks.text.passages import Passage
from shardlens.checks.text.prose import is_prose
from shardlens.findings import finding

_LATIN = "A-Za-zÀ-ÖØ-öø-\u02af\u1e00-\u1eff"
_SYLLABLES = "\u1200-\u135a\uac00-\ud7a3"  # Ethiopic and Hangul, whose words have half as many characters
_LETTERS = (
    f"{_LATIN}{_SYLLABLES}\u0300-\u052f\u1f00-\u1fff\u200c\u200d"  # accents, Greek, Cyrillic and joiners
    "\u0531-\u0587\u0591-\u05f2\u0620-\u065f\u066e-\u06d3\u06d5"  # Armenian, Hebrew and Arabic
    "\u0900-\u0963\u0970-\u0df3\u10a0-\u10ff"  # Devanagari to Sinhala, and Georgian
)
_LONGEST_WORD = 20  # letters; longer ones are a small part of even German, Finnish or Malayalam
# Compiled on first use: such large classes would slow every check.
_WORD = f"[{_LETTERS}]+"
_LONG_RUN = f"(?<![{_LETTERS}])(?:[{_LETTERS}]{{{_LONGEST_WORD},}}|[{_SYLLABLES}]{{{_LONGEST_WORD // 2},}})"
_SPACE_BETWEEN_WORDS = f"[{_LETTERS}][,.]? (?=[{_LETTERS}])"
_SENTENCE_SIGN = re.compile("[,?!;।،؟።։]|[.](?![a-z])")  # not the dot of a file's or a site's name
_LATIN_LETTER, _VOWEL = f"[{_LATIN}]", r"[aeiouy]|[^\x00-\x7f]"
_SIGN_FOR_SPACE, _FEWEST_SIGNS = re.compile(r"(?<=\S)[▁Ġ](?=\w)"), 4  # as vocabularies spell it
_ASCII_SHAPES = bytes.maketrans(string.ascii_letters.encode(), b"a" * len(string.ascii_letters))
_CAPITAL_INSIDE = re.compile("[a-z][A-Z]")
_LOOKED_AT = 1000  # characters of a passage
_FEWEST_LETTERS, _LETTER_SHARE = 30, 0.6  # Chinese may quote a long identifier
_IN_LONG_RUNS = 0.4  # of the letters; punctuation and line ends still divide the rest
# For each letter; any language has 0.08 or more. A lossy tokenizer turns line ends into spaces.
_MOST_SPACES, _MOST_SPACES_IF_LOSSY = 0.01, 0.035
_FEWEST_DISTINCT = 12  # DNA has four letters
_FEWEST_VOWELS, _FEWEST_ROUND_VOWELS = 0.32, 0.02  # random letters have 23% of vowels, and proteins no O or U
_MOST_CAPITALS = 0.08  # for each letter; German has half as many, and camelCase and base64 more
_LONGEST_LISTED = 45  # letters in a line of a list of words


def _is_language(letters: str) -> bool:
    lower = letters.lower()
    if len(set(lower)) < _FEWEST_DISTINCT:
        return False
    if len(re.findall(_LATIN_LETTER, letters)) < len(letters) / 2:
        return True
    return (
        len(re.findall(_VOWEL, lower)) >= _FEWEST_VOWELS * len(lower)
        and lower.count("o") + lower.count("u") >= _FEWEST_ROUND_VOWELS * len(lower)
        and len(_CAPITAL_INSIDE.findall(letters)) <= _MOST_CAPITALS * len(lower)
    )


def _is_plainly_spaced(text: str, most_spaces: float) -> bool:
    """What the ASCII letters alone show, in a tenth of the time that the patterns take."""
    shapes = text.encode().translate(_ASCII_SHAPES)
    return shapes.count(b"a a") > most_spaces * len(text) or (text.isascii() and b"a" * _LONGEST_WORD not in shapes)


def _sighting(passage: Passage, most_spaces: float) -> Sighting | None:
    text = passage.text[:_LOOKED_AT].strip()
    if " " not in text and len(signs := _SIGN_FOR_SPACE.findall(text)) > _FEWEST_SIGNS:
        return Sighting(passage, passage.text.find(signs[0]), signs[0])
    if _is_plainly_spaced(text, most_spaces) or not (runs := re.findall(_LONG_RUN, text)):
        return None
    letters, joined = len("".join(re.findall(_WORD, text))), "".join(runs)
    runs_together = (
        letters >= max(_FEWEST_LETTERS, _LETTER_SHARE * len(text))
        and len(joined) >= _IN_LONG_RUNS * letters
        and len(re.findall(_SPACE_BETWEEN_WORDS, text)) <= most_spaces * letters
    )
    is_list = letters < _LONGEST_LISTED * len(text.split()) and not _SENTENCE_SIGN.search(text)
    if runs_together and not is_list and _is_language(joined) and is_prose(text):
        return Sighting(passage, passage.text.find(runs[0]))
    return None


def diagnose_lost_spaces(passages: Sequence[Passage], is_lossy: bool) -> Iterator[Conclusion]:
    most_spaces = _MOST_SPACES_IF_LOSSY if is_lossy else _MOST_SPACES
    extent = Extent.of(partial(_sighting, most_spaces=most_spaces), passages)
    if extent.is_systematic:
        cause = (
            f"The pieces of an earlier tokenization were joined, with {extent.kind} for each space."
            if extent.kind
            else "A cleaning step removed the spaces, words were joined with none, or the tokenizer was loaded with a "
            "pre-tokenizer that drops them."
        )
        message = f"The words run together in {extent.amount}, as in “{extent.example}”. {cause}"
        advice = "Encode and decode one sentence to see which step loses them, mend it, and tokenize the text again."
        yield Conclusion(finding("spaces-lost", message, advice, **extent.evidence))
