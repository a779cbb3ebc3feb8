from functools import partial

import streamlit as st

import shardlens
from pages import _inputs, _state, _widgets
from shardlens import wording
from shardlens.commands.search import Match, parse_ids
from shardlens.hosting import server

_LIMIT = 100  # matches listed; each is a row of widgets


def show_match(match: Match, number: int) -> None:
    before, found, after = (_widgets.escaped(wording.one_line(part)) for part in match.parts)
    name = _widgets.escaped(wording.short_names([match.path])[0])
    where = f"{name}, sequence {match.sequence:,}, offset {match.offset:,}"
    line, button = st.columns([8, 1], vertical_alignment="center")
    line.html(
        f'<div class="sl-faint">{where}</div><div class="sl-plain sl-match" '
        f'dir="auto">{before}<mark>{found}</mark>{after}</div>'
    )
    if button.button("Decode", f"open {number}", width="stretch"):
        _state.decode_at(match.path, match.sequence, match.offset, {"t": tokenizer})


_widgets.header("Search", "Find a text, however it was tokenized, or a run of ids.")
left, right = st.columns([3, 1])
with left:
    path = _inputs.path("Shard or folder")
with right:
    tokenizer = _inputs.tokenizer()
_inputs.require_shard(path)
with st.container(horizontal=True, vertical_alignment="bottom"):
    query = _inputs.text("Find", "q", placeholder="A word or a passage; letter case counts")
    by_ids = _inputs.choice("As", "as", ["Text", "Ids"], label_visibility="collapsed") == "Ids"
if not query:
    _widgets.banner(
        "note", "Type what to find and press Enter.", "Every token is read, so there is no index to build first."
    )
    st.stop()

wanted = parse_ids(query) if by_ids else query
key = ("search", path, query, by_ids, tokenizer, server.stamp([path]))
arrived: list[Match] = []
summary, results, drawn = st.container(), st.container(), list[Match]()


def draw(matches: list[Match]) -> None:
    with results:
        for match in matches[len(drawn) :]:
            show_match(match, len(drawn))
            drawn.append(match)


with summary:
    search = partial(shardlens.search, path, wanted, tokenizer, limit=_LIMIT, on_match=arrived.append)
    found = _widgets.awaited("Searching:", key, search, lambda: draw(arrived))
    listed = f"The first {_LIMIT} are listed. " if found.count > _LIMIT else ""
    _widgets.banner("ok" if found.count else "note", f"{found.count:,} found", listed + " ".join(found.notes))
    if found.matches:
        _widgets.download_csv("matches", _widgets.columns_of(found.matches, "path", "sequence", "offset", "context"))
draw(list(found.matches))
