"""Navigation. Each page is a file in pages/, listed in pages/_links.py."""

import sys
from pathlib import Path

import streamlit as st
from starlette.middleware import Middleware

from shardlens.hosting import server

sys.path.insert(0, str(Path(__file__).parent))  # the pages share modules, whatever the working folder


def main() -> None:
    from pages import _links, _messages, _state, _widgets

    st.set_page_config(page_icon=str(Path(__file__).parent / "pages" / "icon.svg"), layout="wide")
    pages = [st.Page(_links.file_of(name), title=name.title(), default=name == "check") for name in _links.PAGES]
    page = st.navigation(pages, position="hidden")
    _state.enter(page.title.lower())
    _messages.about.set(None)
    _widgets.add_styles()
    _links.sidebar(page.title.lower())
    with _widgets.errors():
        page.run()


app = st.App(
    main,
    middleware=[Middleware(server.UnderBasePath), Middleware(server.KnownHostsOnly), Middleware(server.RequireToken)],
)
