"""The library's messages in a page's words: controls for options, and pages for commands."""

from contextvars import ContextVar

import streamlit as st

from pages import _links
from shardlens import phrases
from shardlens.commands.registry import COMMANDS
from shardlens.commands.running import RUN_OPTIONS
from shardlens.options import Command
from shardlens.phrases import Action, Mention

FOLD = "More options"
about: ContextVar[Command | None] = ContextVar("about", default=None)  # the command whose messages are being shown


def _control(mention: Mention) -> str:
    own = about.get()
    if option := own and own.meant_by(mention):
        is_here = own.name.split()[0] in _links.PAGES[st.session_state["page"]].commands
        where = f" under {FOLD}" * option.advanced if is_here else f" on {_page(own.name)}"
    elif option := next((option for option in RUN_OPTIONS if option.name == mention.option), None):
        where = ""
    else:
        other = next(command for command in COMMANDS.values() if command.meant_by(mention))
        option, where = other.meant_by(mention), f" on {_page(other.name)}"
    name = f"“{option.title if option else mention.option}”{where}"
    return f"tick {name}" if mention.turn_on else f"{mention.value} in {name}" if mention.value else name


def _page(command: str) -> str:
    return f"the {(_links.page_of(command) or command).title()} page"


def said(text: str) -> str:
    """A command with a path gets a link below the message."""
    actions = phrases.actions_in(text)

    def step(action: Action) -> str:
        if not action.path:
            return _page(action.command)
        return (
            f"press “{_links.label_of(action)}” below."
            if action in actions[:1]
            else "a link appears when the first is done."
        )

    return phrases.worded(text, _control, step)


def offer(text: str, primary: bool) -> None:
    if actions := phrases.actions_in(text):
        _links.to_action(actions[0], actions[1:], primary)
