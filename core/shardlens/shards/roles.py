"""What a table's columns are for, by the names that trainers give them."""

import re
from collections.abc import Iterable

_USUAL_IDS = ("input_ids", "tokens", "token_ids", "ids")
_PREFERRED_SIDE = "chosen_"  # of a pair, the answer that is to be learnt
_IDS = re.compile(r"(\w+_)(?:input_ids|token_ids)|((?:prompt|chosen|rejected|completion|response)_)(?:ids|tokens)")


def id_columns(names: Iterable[str]) -> list[str]:
    """Those that are named as ids are. The first is the one to read unless the user names another."""
    names = list(names)
    others = sorted(filter(_IDS.fullmatch, names), key=lambda name: not name.startswith(_PREFERRED_SIDE))
    return [*[name for name in _USUAL_IDS if name in names][:1], *others]


def prefix_of(ids: str) -> str:
    """What the columns that go with these ids start with, as `chosen_labels` goes with `chosen_input_ids`."""
    match = _IDS.fullmatch(ids)
    return (match[1] or match[2]) if match else ""


def is_prompt(ids: str) -> bool:
    """Whether a column holds only what comes before an answer."""
    return prefix_of(ids).endswith(("prompt_", "query_", "question_"))
