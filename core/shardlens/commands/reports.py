"""What every front end says of a check, and tables as CSV that a spreadsheet won't run."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from shardlens.checks.report import CheckReport, ShardReport
from shardlens.shards.layout import UNKNOWN
from shardlens.storage import file_name
from shardlens.wording import count, visible

_MOST_NAMED, _MOST_OMISSIONS = 3, 6  # so that a summary of many shards stays a few lines
_GRAVITY = ("broken", "unreadable", "warning", "ok")


def facts(shard: ShardReport) -> dict[str, str]:
    """What the terminal, the app and the report all show of a shard."""
    if shard.dtype is None and shard.format == UNKNOWN.name:
        return {}
    counts = {"sequences": shard.sequences, "documents": shard.documents, "tokens": shard.tokens}
    dialect = f" ({shard.dialect})" if shard.dialect and shard.dialect != shard.format else ""
    named = {"format": shard.format + dialect, "dtype": shard.dtype or "unknown"}
    counted = {name: "not recorded" if number is None else f"{number:,}" for name, number in counts.items()}
    return {**named, **counted, "tokenizer": shard.tokenizer or "not identified"}


def verification(shards: Sequence[ShardReport]) -> list[tuple[bool, str]]:
    """Which files match the hashes of each source, and which differ. Many are counted instead of named."""
    groups = defaultdict(list)
    for result in (result for shard in shards for result in shard.checksums):
        groups[result.matches, result.algorithm].append(result)
    lines = []
    for (matches, algorithm), results in sorted(groups.items()):
        names = list({result.file: file_name(result.file) for result in results}.values())
        sources = _some(list(dict.fromkeys(result.source for result in results)), "list")
        verb = ("matches", "match") if matches else ("differs from", "differ from")
        lines.append((matches, f"{_some(names, 'file')} {verb[len(names) > 1]} the {algorithm} in {sources}"))
    return lines


def _some(names: Sequence[str], noun: str) -> str:
    return " and ".join(names) if len(names) <= _MOST_NAMED else count(len(names), noun)


def omissions(shards: Sequence[ShardReport]) -> list[str]:
    """What was not checked, once for all the shards that it holds for."""
    lines = Counter(line for shard in shards for line in shard.not_checked if facts(shard) or len(shards) == 1)
    shown = lines.most_common(_MOST_OMISSIONS if len(shards) > 1 else None)
    more = [f"{len(lines) - len(shown):,} more, which the JSON lists"] if len(shown) < len(lines) else []
    return [line if number == len(shards) else f"{line} ({count(number, 'shard')})" for line, number in shown] + more


def skipped_summary(report: CheckReport) -> str:
    folders, data = sum(item.is_folder for item in report.skipped), sum(item.may_hold_ids for item in report.skipped)
    numbers = {"file": len(report.skipped) - folders, "subfolder": folders}
    counted = " and ".join(count(number, noun) for noun, number in numbers.items() if number)
    return f"Skipped {counted}" + (f", of which {data:,} may hold training data." if data else ".")


def worst_first(shards: Iterable[ShardReport]) -> list[ShardReport]:
    return sorted(shards, key=lambda shard: _GRAVITY.index(shard.verdict))


def fault_codes(shard: ShardReport) -> str:
    return ", ".join(found.code for found in shard.findings if found.severity != "note")


def tally(report: CheckReport) -> str:
    """How many shards got each verdict."""
    words = "{broken:,} broken, {warning:,} with warnings, {ok:,} healthy"
    words += ", {unreadable:,} with no verdict" if report.totals["unreadable"] else ""
    return f"{count(len(report.shards), 'shard')}: {words.format(**report.totals)}"


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith("\t")
        return f"'{visible(value)}" if is_formula else visible(value)

    out = io.StringIO()
    csv.writer(out).writerows([list(map(cell, row)) for row in (header, *rows)])
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads UTF-8
