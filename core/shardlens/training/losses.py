"""A loss curve, from a table or from a trainer's log, and its spikes."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

from shardlens import storage, wording
from shardlens.errors import ShardlensError
from shardlens.shards.ragged import Array

_LARGEST_FILE, _LONGEST_LINE = 1 << 32, 1 << 20  # bytes, and characters
_LOG_LINE = re.compile(
    r"iteration\s+(\d{1,12})\s*/\s*\d+.*?\blm[ _]loss: *([-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf))", re.I
)
_NAN_LINE = re.compile(r"iteration\s+(\d{1,12})\s*/\s*\d+.*?nan iterations: *[1-9]")  # Megatron then prints no loss
_ITERATION = re.compile(r"(?i)(?:^|[\W_])(iteration|iter|step)s?$")
_LOSS = tuple(
    map(
        re.compile,
        (r"(?i)^(?!.*(val|test|eval|scal|__m)).*lm[ _-]loss", r"(?i)^(?!.*(val|test|scal|__m)).*loss", r"(?i)^value$"),
    )
)
_HEADER_LINES = 20  # that may come before a table's header, or be blank
_NEIGHBOURS, _SPIKE_DEVIATIONS, _SPIKE_SHARE = 21, 8, 0.03  # points; median deviations above them; and of the loss
_MOST_SPIKES = 50
_GIVE = (
    "Give Megatron-LM's or GPT-NeoX's log, or a CSV file with a column called step or iteration and one called loss."
)


@dataclass(frozen=True, eq=False)
class Curve:
    iterations: Array  # ascending
    losses: Array

    @property
    def interval(self) -> int:
        """Between points, as a rule. A log's loss is the mean since the point before."""
        return int(np.median(np.diff(self.iterations))) if len(self.iterations) > 1 else 1

    @cached_property
    def capped(self) -> Array:
        """With the highest loss in place of those that are no numbers."""
        is_finite = np.isfinite(self.losses)
        return np.where(is_finite, self.losses, self.losses[is_finite].max(initial=0))

    @cached_property
    def spikes(self) -> Array:
        """The points at which the loss leaps or is no number, the highest first."""
        import pandas as pd

        losses = pd.Series(self.losses).where(np.isfinite(self.losses))
        excess = (losses - (level := losses.rolling(_NEIGHBOURS, 1, True).median())).to_numpy()
        noise = losses.diff().abs().rolling(4 * _NEIGHBOURS, 1, True).median()
        is_high = excess > np.maximum(_SPIKE_DEVIATIONS * noise, _SPIKE_SHARE * level.abs())
        is_high = (np.asarray(is_high) & (np.diff(losses.ffill(), prepend=np.inf) > 0)) | losses.isna().to_numpy()
        onsets = np.flatnonzero(is_high & ~np.append(False, is_high[:-1]))
        return onsets[np.argsort(-np.nan_to_num(excess[onsets], nan=np.inf))][:_MOST_SPIKES]

    def thinned(self, most: int) -> Array:
        """Some points to draw: the highest of each stretch, so that no spike is lost."""
        size = -(-len(self.losses) // most)
        padded = np.pad(self.capped, (0, -len(self.losses) % size), constant_values=-np.inf)
        return np.asarray(padded.reshape(-1, size).argmax(axis=1) + np.arange(0, len(padded), size))


def _of_log(lines: Iterable[str]) -> Iterator[tuple[int, float]]:
    for line in (line for line in lines if "iteration" in line):
        if found := _LOG_LINE.search(line):
            yield int(found[1]), _number(found[2])
        elif found := _NAN_LINE.search(line):
            yield int(found[1]), np.nan


def _number(text: str) -> float:
    return float(text.replace(",", "."))  # a spreadsheet that separates with semicolons writes a decimal comma


def _columns(line: str) -> tuple[str, int, int] | None:
    """If it is a table's header: its separator, and the columns of the iteration and the loss."""
    separator = max(",;\t", key=line.count)
    names = [name.strip() for name in next(csv.reader([line], delimiter=separator), [])]
    steps = [place for place, name in enumerate(names) if _ITERATION.search(name)]
    losses = [
        place for pattern in _LOSS for place, name in enumerate(names) if pattern.search(name) and place not in steps
    ]
    return (separator, steps[0], losses[0]) if steps and losses and "|" not in line else None


def _of_table(lines: Iterable[str], separator: str, step: int, loss: int) -> Iterator[tuple[int, float]]:
    for row in csv.reader(lines, delimiter=separator):
        if len(row) > max(step, loss) and row[step].strip() and row[loss].strip():
            yield np.int64(_number(row[step])).item(), _number(row[loss])


def _points(text: io.TextIOBase) -> Iterator[tuple[int, float]]:
    lines = iter(lambda: text.readline(_LONGEST_LINE), "")
    head = list(islice(lines, _HEADER_LINES))
    for number, line in enumerate(head):
        if len(line) < csv.field_size_limit() and (columns := _columns(line)):
            return _of_table(chain(head[number + 1 :], lines), *columns)
    return _of_log(chain(head, lines))


def read(path: str) -> Curve:
    """Where a run was restarted, the later value of an iteration holds."""
    if storage.is_url(path) or (file := storage.require(path)).size > _LARGEST_FILE:
        raise ShardlensError(f"A loss curve is read from a local file of up to {wording.size(_LARGEST_FILE)}.", _GIVE)
    with open(storage.absolute(file.name), encoding="utf-8-sig", errors="replace") as text:
        try:
            points = dict(_points(text))
        except (ValueError, OverflowError, csv.Error) as error:
            raise ShardlensError(f"{path} has a value that is no number: {error}.", "Correct that row.") from error
    if not points:
        raise ShardlensError(f"{path} has no losses that can be read.", f"{_GIVE} Save it as UTF-8.")
    iterations = sorted(points)
    return Curve(np.array(iterations), np.array([points[iteration] for iteration in iterations]))
