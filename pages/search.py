from functools import partial

import streamlit as st

from pages import _forms, _inputs, _links, _lists, _results, _widgets
from shardlens import wording
from shardlens.commands.registry import COMMANDS
from shardlens.commands.search import Match, as_pattern, parse_ids
from shardlens.hosting.calls import Call

_MOST_DRAWN = 200  # matches; each is a row of elements, and the download has them all


def show_match(match: Match) -> None:
    before, found, after = (_widgets.escaped(wording.one_line(part)) for part in match.parts)
    name = _widgets.escaped(wording.short_names([match.path])[0])
    where = f"{name}, sequence {match.sequence:,}, offset {match.offset:,}"
    line, end = st.columns([8, 1], vertical_alignment="center")
    line.html(
        f'<div class="sl-faint">{where}</div><div class="sl-plain sl-match" '
        f'dir="auto">{before}<mark>{found}</mark>{after}</div>'
    )
    with end:
        place = _links.to_decode(match.path, match.sequence, match.offset, match.tokens)
        _links.link("Decode", "decode", {**place, "with": match.tokenizer})


def draw(matches: list[Match]) -> None:
    with results:
        for match in matches[len(drawn) : _MOST_DRAWN]:
            show_match(match)
            drawn.append(match)


_widgets.header("Search", "Find a text, however it was tokenized; a regular expression; or a run of ids.")
command = COMMANDS["search"]
source = _forms.source(command, "Shard or folder")
with st.container(horizontal=True, vertical_alignment="bottom"):
    query = _inputs.text("Find", "q", placeholder="A word or a passage")
    by_ids = _inputs.choice("As", "as", ["Text", "Ids"], label_visibility="collapsed") == "Ids"
call = Call.of(command, _forms.fields(command, **source, **_lists.UNSAVED))
if not query:
    hint = "Every token is read, so there is no index to build first."
    _widgets.banner("note", "Type what to find and press Enter.", hint)
    st.stop()

arrived, drawn, reading = list[Match](), list[Match](), _results.Reading(call)
wanted = parse_ids(query) if by_ids else query
task = reading.start(partial(call.run, query=wanted, on_match=arrived.append), query, by_ids)
reading.show_time("Search again")
summary, results = st.container(), st.container()
with summary:
    found = _results.awaited("Searching", task, lambda: draw(arrived))
    listed = min(len(found.matches), _MOST_DRAWN)
    level = "warning" if found.warnings else "ok" if found.count else "note"
    _widgets.banner(level, f"{found.count:,} found", f"The first {listed:,} are listed." * (found.count > listed))
    _widgets.remarks_on(found)
    if found.count:
        with st.container(horizontal=True, vertical_alignment="center"):
            if not by_ids:
                pattern = as_pattern(query, call.values["regex"], call.values["ignore_case"])
                _lists.to_select(call, {"drop_matching": pattern})
            columns = _widgets.columns_of(found.matches, "path", "sequence", "offset", "context")
            _widgets.download_csv("matches", columns)
draw(list(found.matches))
if found.count:
    with summary:
        _lists.saving(call, query=wanted if isinstance(wanted, str) else tuple(wanted))
