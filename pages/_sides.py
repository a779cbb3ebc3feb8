"""Two texts side by side."""

from typing import NamedTuple

import streamlit as st

from pages._widgets import escaped


class Side(NamedTuple):
    title: str
    parts: tuple[str, str, str]


def _html(side: Side, middle_is_shared: bool) -> str:
    before, middle, after = map(escaped, side.parts)
    if middle_is_shared:
        text = f"{before}<mark>{middle}</mark>{after}"
    else:
        text = f'<mark class="sl-same">{before}</mark><span class="sl-unshared">{middle}</span>'
        text += f'<mark class="sl-same">{after}</mark>'
    return f'<div><div class="sl-plain sl-faint">{escaped(side.title)}</div><div class="sl-passage">{text}</div></div>'


def show(left: Side, right: Side, middle_is_shared: bool = True) -> None:
    """What the two share is marked."""
    st.html(f'<div class="sl-sides">{_html(left, middle_is_shared)}{_html(right, middle_is_shared)}</div>')
