"""Tell running text, in any script, from code and data."""

import re

_CODE_SIGNS = re.compile(r"[{}\[\]<>=_$|\\^@\x00-\x08\x0e-\x1e\x7f-\x9f]+|\w[(/]\w| \( \w|\) ?;")
_DIGITS = re.compile(r"\d+")
_MOST_CODE_SIGNS, _MOST_DIGITS = 0.03, 0.15  # of the characters; prose has the odd link, formula or date


def is_prose(text: str) -> bool:
    size = len("".join(text.split()))
    signs, digits = len(_CODE_SIGNS.findall(text)), sum(map(len, _DIGITS.findall(text)))
    return size > 0 and signs <= _MOST_CODE_SIGNS * size and digits <= _MOST_DIGITS * size
