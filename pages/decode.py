import random
from typing import Any

import streamlit as st

import shardlens
from pages import _inputs, _state, _widgets
from shardlens.commands.identify import likely_tokenizer
from shardlens.commands.show import Decoding, ShownSequence, extent

_WINDOW = 2000  # tokens on screen; a browser slows down well before a million


def move(sequence: int, offset: int = 0) -> None:
    _state.put({"seq": sequence, "offset": offset})


def move_button(label: str, sequence: int, offset: int = 0, **options: Any) -> None:
    st.button(label, on_click=move, args=(sequence, offset), **options)


def show_side(path: str, tokenizer: str | None, dtype: str | None, title: str) -> None:
    with _widgets.errors():
        shown = shardlens.show(
            path, tokenizer or (), seq=index, offset=offset, max_tokens=_WINDOW, dtype=dtype, with_tokens=True
        )
        sequence = shown.sequences[0]
        if sequence.decodings and sequence.is_text:
            show_decoding(sequence, sequence.decodings[0], title)
        else:
            _widgets.plain(" ".join(map(str, sequence.ids)), "sl-passage")
        _widgets.notes(shown.notes if sequence.is_text else ["This sequence holds an image or other data, not text."])


def show_decoding(sequence: ShownSequence, decoding: Decoding, title: str) -> None:
    level, words = ("ok", "reads as language") if decoding.reads_as_language else ("error", "token soup")
    if decoding.reads_as_language is None:
        level, words = "note", "can't tell"
    st.html(f"<b>{_widgets.escaped(title + decoding.tokenizer)}</b> &nbsp;{_widgets.badge(level, words)}")
    cut = sequence.response_at
    if cut is None:
        _widgets.passage(decoding.tokens, coloured)
        return
    for name, tokens in (
        ("Instruction", [t for t in decoding.tokens if t.position < cut]),
        ("Response", [t for t in decoding.tokens if t.position > cut]),
    ):
        st.caption(name)
        _widgets.passage(tokens, coloured)


_widgets.header("Decode", "Read a sequence under several tokenizers, or two shards side by side.")
left, right = st.columns([3, 2])
with left:
    path = _inputs.path()
_inputs.require_shard(path)
with right:
    usual = [name for name in dict.fromkeys([likely_tokenizer(path), _state.get("t")]) if name]
    default = (
        ["opt", "llama2"] if set(usual) <= {"opt", "llama2"} else list(dict.fromkeys([*usual, "opt", "llama2"]))[:2]
    )
    names = _inputs.tokenizers("Tokenizers", "with", default)
with st.expander("A second shard, or another dtype", expanded=bool(_state.get("other") or _state.get("dtype"))):
    left, middle, right = st.columns([4, 2, 2])
    with left:
        other = _inputs.path("Second shard", "other")
    with middle:
        other_tokenizer = _inputs.tokenizer("Its tokenizer", "other_t")
    with right:
        dtype = _inputs.select("Read the first shard's ids as", "dtype", _inputs.DTYPES, placeholder="As declared")

count, length = extent(path, _state.number("seq"), dtype)
index, offset = _state.number("seq"), _state.number("offset")
with st.container(horizontal=True, vertical_alignment="bottom"):
    move_button("Previous", min(index, count) - 1, icon=":material/chevron_left:", disabled=index <= 0)
    _inputs.number("Go to sequence", "seq", 0, 0, resets=["offset"], width=170)
    move_button("Next", index + 1, icon=":material/chevron_right:", icon_position="right", disabled=index + 1 >= count)
    st.button(
        "Random",
        icon=":material/shuffle:",
        on_click=lambda: move(random.randrange(count)) if count > 1 else move(0, random.randrange(max(length, 1))),
    )
    st.space("stretch")
    coloured = _inputs.choice("View", "view", ["Tokens", "Text"], label_visibility="collapsed") == "Tokens"
with st.container(horizontal=True, vertical_alignment="center"):
    is_cut = length > _WINDOW or offset > 0
    window = f", showing {offset:,} to {min(offset + _WINDOW, length):,}" if is_cut else ""
    place = f"Sequence {index:,} of {count:,} readable: {length:,} tokens{window}."
    st.caption(f"{place} Hover over a token for its id.", width="content")
    if is_cut:
        move_button("Earlier tokens", index, max(0, offset - _WINDOW), type="tertiary", disabled=offset == 0)
        move_button("Later tokens", index, offset + _WINDOW, type="tertiary", disabled=offset + _WINDOW >= length)

sides: list[tuple[str, str | None, str | None, str]] = [(path, name, dtype, "") for name in names]
if other:
    sides = [
        (path, names[0] if st.query_params.get_all("with") else _state.get("t"), dtype, "First shard, "),
        (other, other_tokenizer, None, "Second shard, "),
    ]
for column, side in zip(st.columns(len(sides)), sides, strict=True):
    with column:
        show_side(*side)
