"""Bash's arithmetic, on whole numbers of 64 bits."""

import operator
import re
from collections.abc import Callable

from shardlens.training.shell import limits
from shardlens.training.shell.state import Shell
from shardlens.training.shell.syntax import NAME
from shardlens.training.shell.values import Array, Undecided

_STEP = r"(?<=[\w\]])(?:\+\+|--)(?!\s*[\w(])|(?:\+\+|--)(?=\s*[A-Za-z_]|\s*(?:[),]|$))"  # unlike in 1--1
_TOKEN = re.compile(rf"{NAME}(?:\[[^\]]*\])?|[0-9][\w#]*|{_STEP}|\*\*|&&|\|\||<<=?|>>=?|[-+*/%&|^<>=!]=?|\S")
_ASSIGNING = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=")
_ASSIGNED = re.compile(rf"({NAME})(\[[^\]]*\])?\s*(?:{_ASSIGNING.pattern}(?!=)|\+\+|--)|(?:\+\+|--)\s*({NAME})")
_LEVELS = (",", "=", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %", "**")
_RANK = {sign: rank for rank, signs in enumerate(_LEVELS) for sign in signs.split()}
_MODULUS = 1 << 64


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "%": lambda left, right: left - _divide(left, right) * right,
    "**": lambda left, right: pow(left, right, _MODULUS) if right >= 0 else _divide(1, 0),
    "<<": lambda left, right: left << (right % 64),
    ">>": lambda left, right: left >> (right % 64),
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
    ",": lambda _, right: right,
}


def _wrapped(number: int) -> int:
    return (number + _MODULUS // 2) % _MODULUS - _MODULUS // 2


class _Unset(Undecided):
    """The expression names a variable that nothing sets."""


def evaluate(shell: Shell, text: str, spelled: str = "") -> int:
    """Without a result, what it assigns becomes unknown. Only names in `spelled` are told: others were values."""
    try:
        return _Reader(shell, text, 0).result()
    except _Unset as unset:
        is_spelled = unset.doubt.name in re.findall(NAME, spelled)
        doubt = unset.doubt if is_spelled else shell.doubt("arithmetic", "which meets a word that is not a number")
    except Undecided as undecided:
        doubt = undecided.doubt
    except (ValueError, IndexError, ZeroDivisionError):
        doubt = shell.doubt("arithmetic", "which bash would refuse")
    for name, index, stepped in _ASSIGNED.findall(text):
        shell.taint(name or stepped, doubt, is_array=bool(index))
    raise Undecided(doubt)


def key_of(shell: Shell, array: Array, index: str) -> int | str:
    if array.is_keyed:
        shell.unknowns.known(index + "".join(map(str, array.items)) if index not in array.items else index)
        return index
    number = evaluate(shell, index)
    if array.may_shift:  # what follows an unknown number of elements has no known index
        shell.spend(len(array.items) // 100)
        for key, value in array.items.items():
            if "\0" in value and (number < 0 or int(key) <= number) and shell.unknowns.is_open(value):
                shell.unknowns.known(value)
    return number + array.end if number < 0 else number


class _Reader:
    def __init__(self, shell: Shell, text: str, depth: int) -> None:
        self.shell, self.depth = shell, depth
        self.tokens: list[str] = ["", *reversed(_TOKEN.findall(shell.unknowns.known(text)))]
        self.counts_up = not re.search("[*/]", text)
        shell.spend(len(self.tokens) // 10)

    def result(self) -> int:
        value = self.expression(0, True) if self.tokens[-1] else 0
        self.expect("")
        return value

    def expect(self, token: str) -> None:
        if self.tokens.pop() != token:
            raise ValueError

    def expression(self, lowest: int, is_live: bool) -> int:
        self.depth += 1
        if self.depth > limits.MAX_DEPTH:
            raise limits.too_deep(self.shell.place)
        left = self.operand(is_live)
        while (rank := _RANK.get(sign := self.tokens[-1], -1)) >= lowest:
            self.tokens.pop()
            if sign == "?":
                chosen = self.expression(0, is_live and left != 0)
                self.expect(":")
                other = self.expression(rank, is_live and left == 0)
                left = chosen if left else other
            elif sign == "=":
                raise ValueError
            else:
                is_skipped = sign == ("||" if left else "&&")
                right = self.expression(rank + (sign != "**"), is_live and not is_skipped)
                left = _wrapped(_BINARY[sign](left, right)) if is_live else 0
        self.depth -= 1
        return left

    def operand(self, is_live: bool) -> int:
        token = self.tokens.pop()
        if token == "(":
            value = self.expression(0, is_live)
            self.expect(")")
            return value
        if token in ("++", "--") and re.match(NAME, self.tokens[-1]):
            return self.update(self.tokens.pop(), token[0], 1, is_live)
        if token in ("+", "-", "!", "~"):
            value = self.expression(len(_LEVELS), is_live)
            return {"-": -value, "!": int(not value), "~": ~value}.get(token, value)
        if not re.match(NAME, token):
            base, _, digits = token.rpartition("#")
            return _wrapped(
                int(digits, int(base or (16 if token[:2] in ("0x", "0X") else 8 if token[:1] == "0" else 10)))
            )
        if self.tokens[-1] in ("++", "--"):
            sign = self.tokens.pop()[0]
            return self.update(token, sign, 1, is_live) - int(sign + "1")
        if _ASSIGNING.fullmatch(self.tokens[-1]):
            return self.update(token, self.tokens.pop()[:-1], self.expression(_RANK["="], is_live), is_live)
        return self.variable(token, self.counts_up and token == self.shell.appending) if is_live else 0

    def variable(self, token: str, starts_at_zero: bool) -> int:
        shell, (name, _, index) = self.shell, token.rstrip("]").partition("[")
        array = shell.array(name) if index else None
        text = array.items.get(key_of(shell, array, index), "") if array else shell.text(name)
        if text is None and not starts_at_zero:
            raise _Unset(shell.missing(name))
        if re.fullmatch("[1-9][0-9]{0,17}", text or ""):
            return int(text or 0)
        return _Reader(shell, text or "", self.depth).result()

    def update(self, token: str, sign: str, value: int, is_live: bool) -> int:
        if not is_live:
            return 0
        if "[" in token:
            raise Undecided(self.shell.doubt("arithmetic on an array"))
        value = _wrapped(_BINARY[sign](self.variable(token, sign in "+-"), value)) if sign else value
        self.shell.put(token, str(value))
        return value
