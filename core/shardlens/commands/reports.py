"""A check as a page that needs nothing else, and tables as CSV that a spreadsheet won't run."""

import csv
import html
import io
import json
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

from shardlens.checks.report import CheckReport, ShardReport
from shardlens.commands.serialization import to_json
from shardlens.storage import files
from shardlens.wording import visible

_STYLE = """:root{color-scheme:light dark}
body{font:15px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}
h2,p,pre{overflow-wrap:anywhere}pre{white-space:pre-wrap;background:#8882;padding:.6rem}
section{border-left:4px solid #888;padding-left:1rem}.error{border-color:#d33}.warning{border-color:#d90}"""


def facts(shard: ShardReport) -> dict[str, str]:
    """What the terminal, the app and the report all show of a shard."""
    counts = {"sequences": shard.sequences, "documents": shard.documents, "tokens": shard.tokens}
    dialect = f" ({shard.dialect})" if shard.dialect and shard.dialect != shard.format else ""
    named = {"format": shard.format + dialect, "dtype": shard.dtype or "unknown"}
    counted = {name: "not recorded" if count is None else f"{count:,}" for name, count in counts.items()}
    return {**named, **counted, "tokenizer": shard.tokenizer or "not identified"}


def _text(value: object) -> str:
    return html.escape(visible(str(value)))


def report_html(report: CheckReport) -> str:
    body = [f"<h1>shardlens check: {report.verdict}</h1><p>shardlens {metadata.version('shardlens')}</p>"]
    for shard in report.shards:
        listed = " · ".join(f"{name}: {_text(value)}" for name, value in facts(shard).items())
        body.append(
            f"<h2>{_text(shard.path)}: {shard.verdict}</h2><p>{_text(shard.error) if shard.error else listed}</p>"
        )
        for found in shard.findings:
            fix = f"<pre>{_text(found.fix)}</pre>" if found.fix else ""
            body.append(
                f'<section class="{found.severity}"><h3>{found.severity}: {found.code}</h3>'
                f"<p>{_text(found.message)}</p>{fix}</section>"
            )
    body.append(f"<details><summary>JSON</summary><pre>{_text(json.dumps(to_json(report), indent=1))}</pre></details>")
    policy = """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">{policy}<title>shardlens check</title>'
        f"<style>{_STYLE}</style>{''.join(body)}</html>"
    )


def save_report(report: CheckReport, path: str, overwrite: bool) -> None:
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        target = target.with_name(target.name + ".html")  # so that it can never replace a shard
    files.require_free([target], [], overwrite)
    files.write_outputs({target: report_html(report).encode()})


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith("\t")
        return f"'{visible(value)}" if is_formula else visible(value)

    out = io.StringIO()
    csv.writer(out).writerows([list(map(cell, row)) for row in (header, *rows)])
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel misreads UTF-8
