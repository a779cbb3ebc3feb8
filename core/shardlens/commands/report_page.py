"""A check as a page that needs nothing else."""

import html
import json
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from shardlens.checks.report import CheckReport, ShardReport
from shardlens.commands.reports import facts, fault_codes, skipped_summary, tally, verification, worst_first
from shardlens.commands.serialization import to_json
from shardlens.storage.writing import files
from shardlens.wording import count, visible

_STYLE = """:root{color-scheme:light dark}
body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}
h2,p,pre,li{overflow-wrap:anywhere}pre{white-space:pre-wrap;background:#8882;padding:.6rem}
section{border-left:4px solid #888;padding-left:1rem}.error{border-color:#d33}.warning{border-color:#d90}"""


def _list(title: str, lines: Iterable[str], unfolded: bool = False) -> str:
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return f"<details{' open' * unfolded}><summary>{_text(title)}</summary><ul>{items}</ul></details>" if items else ""


def _text(value: object) -> str:
    return html.escape(visible(str(value)))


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
