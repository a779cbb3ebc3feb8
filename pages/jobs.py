import streamlit as st

import shardlens
from pages import _forms, _jobs, _state, _widgets
from shardlens.commands.registry import COMMANDS
from shardlens.wording import count

_CARDS = 10  # on a page; all are redrawn every second while one is at work

_widgets.header("Jobs", "Each runs in a process of its own, so you can close the browser or restart the app.")
folder = _forms.fields(COMMANDS["jobs"])["folder"]
every = shardlens.list_jobs(folder)
pages = -(-len(every) // _CARDS)
page = min(max(_state.number("page", 1), 1), max(pages, 1))
if not every:
    hint = "Start one from Repair, Retokenize, Convert or Tokenize, or from the command line."
    _widgets.banner("note", "No jobs in this folder." if folder else "No jobs yet.", hint)
else:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"{count(len(every), 'job')}, the newest first")
        if pages > 1:
            _state.bound(lambda _, **options: st.pagination(pages, **options), "", "page", page)
        if done := [job for job in every if job.status == "done"]:
            _jobs.removal("Remove all that are done", done, "remove done")
_jobs.live_cards(lambda: shardlens.list_jobs(folder)[(page - 1) * _CARDS : page * _CARDS])
