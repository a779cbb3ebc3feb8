"""Navigation. Each page is a file in pages/."""

import sys
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from shardlens.hosting import server

sys.path.insert(0, str(Path(__file__).parent))  # the pages share modules, whatever the working folder

_PAGES = {
    "Diagnose": {"check": "health_and_safety", "identify": "fingerprint", "repair": "build"},
    "Explore": {"decode": "translate", "lengths": "bar_chart", "tokens": "tag", "search": "search"},
    "Write": {"retokenize": "swap_horiz", "convert": "sync_alt", "tokenize": "text_fields", "jobs": "schedule"},
    "Tokenizers": {"compare": "compare", "parity": "balance", "vocabulary": "menu_book"},
}


def main() -> None:
    from pages import _state, _widgets

    st.set_page_config(page_icon=str(Path(__file__).parent / "pages" / "icon.svg"), layout="wide")
    groups = {
        group: [
            st.Page(
                Path(__file__).parent / "pages" / f"{name}.py",
                title=name.title(),
                icon=f":material/{icon}:",
                default=name == "check",
            )
            for name, icon in pages.items()
        ]
        for group, pages in _PAGES.items()
    }
    page = st.navigation(groups, expanded=True)
    _state.enter(page.title)
    _widgets.add_styles()
    with _widgets.errors():
        page.run()


app = st.App(
    main,
    middleware=[Middleware(server.UnderBasePath), Middleware(server.KnownHostsOnly), Middleware(server.RequireToken)],
)
