"""What a table's columns are for, by the names that trainers give them."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

_USUAL_IDS = ("input_ids", "tokens", "token_ids", "ids")
_PREFERRED_SIDE = "chosen"  # of a pair, the answer that is to be learnt
_SUFFIX = r"_(?:chosen|rejected|j|k)"  # as the trainers of reward models have it
_IDS = re.compile(
    rf"(\w+_)(?:input_ids|token_ids)|((?:prompt|chosen|rejected|completion|response)_)(?:ids|tokens)|input_ids({_SUFFIX})"
)


class Affixes(NamedTuple):
    """Those of the columns that go with some ids, as `chosen_labels` goes with `chosen_input_ids`."""

    prefix: str = ""
    suffix: str = ""

    @staticmethod
    def of(ids: str) -> "Affixes":
        match = _IDS.fullmatch(ids)
        return Affixes(match[1] or match[2] or "", match[3] or "") if match else Affixes()

    def around(self, role: str) -> str:
        return self.prefix + role + self.suffix

    def fit(self, name: str) -> int:
        """How many of a name's characters they are, or -1 where it lacks them."""
        return len("".join(self)) if name.startswith(self.prefix) and name.endswith(self.suffix) else -1


def id_columns(names: Iterable[str]) -> list[str]:
    """Those that are named as ids are. The first is the one to read unless the user names another."""
    names = list(names)
    others = sorted(filter(_IDS.fullmatch, names), key=lambda it: "".join(Affixes.of(it)).strip("_") != _PREFERRED_SIDE)
    return [*[name for name in _USUAL_IDS if name in names][:1], *others]


def belongs_elsewhere(name: str, ids: str, others: Collection[str]) -> bool:
    """Whether a column goes with one of the other columns of ids, rather than with these."""
    return name in others or any(Affixes.of(other).fit(name) > Affixes.of(ids).fit(name) for other in others)


def plays(name: str, *roles: str) -> bool:
    """Whether a column has one of these roles, for any column of ids."""
    return re.sub(f"{_SUFFIX}$", "", name).endswith(roles)


def is_prompt(ids: str) -> bool:
    """Whether a column holds only what comes before an answer."""
    return Affixes.of(ids).prefix.endswith(("prompt_", "query_", "question_"))
