"""A check as a page that needs nothing else, and tables as CSV that a spreadsheet won't run."""

import csv
import html
import io
import json
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from shardlens.checks.report import CheckReport, ShardReport
from shardlens.commands.serialization import to_json
from shardlens.shards.layout import UNKNOWN
from shardlens.storage import file_name
from shardlens.storage.writing import files
from shardlens.wording import count, visible

_MOST_NAMED, _MOST_OMISSIONS = 3, 6  # so that a summary of many shards stays a few lines
_GRAVITY = ("broken", "unreadable", "warning", "ok")
_STYLE = """:root{color-scheme:light dark}
body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}
h2,p,pre,li{overflow-wrap:anywhere}pre{white-space:pre-wrap;background:#8882;padding:.6rem}
section{border-left:4px solid #888;padding-left:1rem}.error{border-color:#d33}.warning{border-color:#d90}"""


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


def _list(title: str, lines: Iterable[str], unfolded: bool = False) -> str:
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return f"<details{' open' * unfolded}><summary>{_text(title)}</summary><ul>{items}</ul></details>" if items else ""


def _text(value: object) -> str:
    return html.escape(visible(str(value)))


def worst_first(shards: Iterable[ShardReport]) -> list[ShardReport]:
    return sorted(shards, key=lambda shard: _GRAVITY.index(shard.verdict))


def fault_codes(shard: ShardReport) -> str:
    return ", ".join(found.code for found in shard.findings if found.severity != "note")


def tally(report: CheckReport) -> str:
    """How many shards got each verdict."""
    words = "{broken:,} broken, {warning:,} with warnings, {ok:,} healthy"
    words += ", {unreadable:,} with no verdict" if report.totals["unreadable"] else ""
    return f"{count(len(report.shards), 'shard')}: {words.format(**report.totals)}"


def _facts_line(shard: ShardReport) -> str:
    return shard.error or " · ".join(f"{name}: {value}" for name, value in facts(shard).items())


def _shard_html(shard: ShardReport) -> Iterator[str]:
    yield f"<h2>{_text(shard.path)}: {shard.verdict}</h2><p>{_text(_facts_line(shard))}</p>"
    for found in shard.findings:
        fix = f"<pre>{_text(found.fix)}</pre>" if found.fix else ""
        yield (
            f'<section class="{found.severity}"><h3>{found.severity}: {found.code}</h3>'
            f"<p>{_text(found.message)}</p>{fix}</section>"
        )
    yield _list("Published hashes", (line for _, line in verification([shard])), unfolded=True)
    yield _list("Not checked", shard.not_checked, unfolded=True)


def _shards_html(report: CheckReport) -> Iterator[str]:
    """Of several, those with faults come first, and the healthy ones are folded away."""
    if len(report.shards) == 1:
        yield from _shard_html(report.shards[0])
        return
    faulty = [shard for shard in worst_first(report.shards) if shard.verdict != "ok"]
    healthy = [shard for shard in report.shards if shard.verdict == "ok"]
    yield f"<p>{tally(report)}.</p>"
    yield _list("Faults", (f"{it.path}: {fault_codes(it) or 'no verdict'}" for it in faulty), unfolded=True)
    yield from (part for shard in faulty for part in _shard_html(shard))
    if healthy:
        inner = "".join(part for shard in healthy for part in _shard_html(shard))
        yield f"<details><summary>{count(len(healthy), 'healthy shard')}</summary>{inner}</details>"


def report_html(report: CheckReport, checked: float | None = None) -> str:
    """`checked` is the time of the check, if that is not now."""
    when = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(checked))
    from importlib import metadata

    body = [f"<h1>shardlens check: {report.verdict}</h1><p>shardlens {metadata.version('shardlens')}, {when}</p>"]
    body += _shards_html(report)
    skipped = (f"{item.path}: {item.reason}" for item in report.skipped)
    body.append(_list(skipped_summary(report), skipped, any(item.may_hold_ids for item in report.skipped)))
    body.append(f"<details><summary>JSON</summary><pre>{_text(json.dumps(to_json(report), indent=1))}</pre></details>")
    policy = """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">{policy}<title>shardlens check</title>'
        f"<style>{_STYLE}</style>{''.join(body)}</html>"
    )


def report_place(path: str, overwrite: bool) -> Path:
    """Where the report will go. Asked before the check, so that no scan is wasted."""
    target = Path(os.path.expanduser(path))
    if target.suffix.lower() not in (".html", ".htm"):
        target = Path(f"{target}.html")  # so that it can never replace a shard
    files.require_free([target], [], overwrite)
    files.require_writable(target)
    return target


def save_report(report: CheckReport, target: Path, overwrite: bool) -> None:
    files.write_outputs({target: report_html(report).encode()}, overwrite)


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith("\t")
        return f"'{visible(value)}" if is_formula else visible(value)

    out = io.StringIO()
    csv.writer(out).writerows([list(map(cell, row)) for row in (header, *rows)])
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads UTF-8
