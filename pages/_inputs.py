"""Inputs whose values live in the URL."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from pages import _state, _widgets
from shardlens.arguments import TOKENIZER
from shardlens.commands.sources import choose_shard
from shardlens.hosting import server
from shardlens.hosting.pasting import paths_in, unquoted
from shardlens.hosting.samples import SAMPLES, sample_shard
from shardlens.wording import one_line, short_names, without_secrets

DTYPES = ("uint16", "int32", "uint32", "int64", "uint8")
_MOST_FIELDS = 6  # a job may have hundreds of outputs


def text(label: str, name: str, default: str = "", **options: Any) -> str:
    return str(_state.bound(st.text_input, label, name, _state.get(name, default), **options))


def number(label: str, name: str, default: int | None, minimum: int = 1, **options: Any) -> int | None:
    value = max(minimum, _state.number(name)) if _state.get(name) else default
    found: int | None = _state.bound(st.number_input, label, name, value, min_value=minimum, step=1, **options)
    return found


def switch(label: str, name: str, **options: Any) -> bool:
    return bool(_state.bound(st.checkbox, label, name, bool(_state.get(name)), **options))


def choice(label: str, name: str, choices: Sequence[str], **options: Any) -> str:
    value = _state.get(name) if _state.get(name) in choices else choices[0]
    return str(_state.bound(st.segmented_control, label, name, value, options=choices, **options) or choices[0])


def select(label: str, name: str, choices: Sequence[str], **options: Any) -> str | None:
    value = _state.get(name) if _state.get(name) in choices else None
    found: str | None = _state.bound(st.selectbox, label, name, value, options=choices, index=None, **options)
    return found


def _tokenizer_names(chosen: Sequence[str]) -> list[str]:
    for name in chosen:
        _state.recent("tokenizers", name)
    return list(dict.fromkeys([*_state.recent("tokenizers"), *server.tokenizer_names()]))


def tokenizer(label: str = "Tokenizer", name: str = "t", default: str = "", **options: Any) -> str | None:
    value = _state.get(name, default) or None
    options = {"placeholder": "Identify it", "help": TOKENIZER.help, "accept_new_options": True, **options}
    names = _tokenizer_names([value] if value else [])
    found: str | None = _state.bound(st.selectbox, label, name, value, options=names, index=None, **options)
    return found and unquoted(found)


def tokenizers(label: str, name: str, default: Sequence[str] = (), **options: Any) -> list[str]:
    values = list(dict.fromkeys(_state.get_all(name) or default))
    options |= {"options": _tokenizer_names(values), "accept_new_options": True}
    return list(map(unquoted, _state.bound(st.multiselect, label, name, values, **options)))


def _replace(name: str, paths: Sequence[str], **more: object) -> None:
    """What was said of a source goes with it. What was typed before there was one, or of the output, stays."""
    known = _state.get_all(name)
    outdated = (_state.PLACES if list(paths) != known else set()) | (set() if {*known} <= {*paths} else _state.CLAIMS)
    _state.put({**dict.fromkeys(outdated if name == "path" else ()), name: list(paths), **more})


def _choose(name: str, path: str, position: int) -> None:
    _state.catch_up()
    known = _state.get_all(name)
    _replace(name, [*known[:position], *paths_in(path), *known[position + 1 :]])


def _browser(name: str, current: str, position: int, shards_only: bool) -> None:
    key = f"browse {name} {position}"
    found = server.listing(st.session_state.get(key) or current, shards_only)
    _widgets.plain(found.folder, "sl-faint")
    recent = [path for path in _state.recent("paths") if shards_only and path != current]
    places = {
        **{path: f"📁 {os.path.basename(path)}/" for path in found.folders},
        **{path: os.path.basename(path) for path in found.files},
        **{path: f"Recent: {path}" for path in recent if path not in found.files},
    }

    def picked() -> None:
        _state.catch_up()
        path, st.session_state[f"{key} pick"] = st.session_state[f"{key} pick"], None
        if path in found.folders:
            st.session_state[key] = path
        elif path:
            _choose(name, path, position)

    st.selectbox(
        "Open",
        places,
        None,
        lambda path: one_line(places[path]),
        f"{key} pick",
        on_change=picked,
        placeholder=f"{len(found.folders)} folders, {len(found.files)} {'shards' if shards_only else 'files'}",
    )
    with st.container(horizontal=True):
        go_up = partial(st.session_state.update, {key: os.path.dirname(found.folder)})
        _state.button("Up", f"{key} up", go_up, icon=":material/arrow_upward:")
        _state.button("Use this folder", f"{key} use", partial(_choose, name, found.folder, position))


def _path_field(label: str, name: str, position: int, shards_only: bool, placeholder: str) -> None:
    known, key = _state.get_all(name), _state.key_of(f"{name}:{position}")
    st.session_state[key] = current = known[position] if position < len(known) else ""
    hint = placeholder or "A file, prefix, folder, glob or URL"
    st.text_input(label, key=key, placeholder=hint, on_change=lambda: _choose(name, st.session_state[key], position))
    with st.popover("Browse", icon=":material/folder_open:"), st.container(width=420), _widgets.errors():
        _browser(name, unquoted(current), position, shards_only)
    if shards_only:
        _state.recent("paths", current)


def path(label: str, name: str, shards_only: bool = False, placeholder: str = "") -> str:
    """A field with a browser of the server's folders beside it."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        _path_field(label, name, 0, shards_only, placeholder)
    return unquoted(next(iter(_state.get_all(name)), ""))


def paths(label: str, name: str = "path", shards_only: bool = True, placeholder: str = "", more: str = "") -> list[str]:
    """A field for each path, and a button for one more. Emptying a field takes it away."""
    known, key = _state.get_all(name), _state.key_of(f"{name}:one more")
    if len(known) > _MOST_FIELDS:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            st.text_input(label, f"{known[0]} and {len(known) - 1:,} more", disabled=True)
            _state.button("Clear", then=partial(_replace, name, []))
        return list(map(unquoted, known))

    def one_more() -> None:
        st.session_state[key] = _state.get_all(name)

    fields = len(known) + (not known or st.session_state.get(key) == known)
    for position in range(fields):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            _path_field(f"{label} {position + 1}" if position else label, name, position, shards_only, placeholder)
            if position == len(known) - 1 == fields - 1:
                _state.button("Add", f"{key} add", one_more, help=more or None, type="tertiary", icon=":material/add:")
    return list(map(unquoted, known))


def one_shard(paths: Sequence[str], with_sequel: bool = False) -> Sequence[str]:
    """The paths that open it. Where there are several, a field picks one."""
    found = choose_shard(paths, _state.get("shard"))
    if found.shards:
        names = dict(zip(found.shards, short_names(list(map(without_secrets, found.shards))), strict=True))
        options: dict[str, Any] = {"options": found.shards, "format_func": lambda shard: one_line(names[shard])}
        options |= {"index": None, "placeholder": "All of them, as one"} if found.is_series else {}
        label, places = f"One of its {len(names):,} shards", ("seq", "offset", "mark", "marked")
        _state.bound(st.selectbox, label, "shard", found.chosen, places, width=420, **options)
    return [*found.paths, *(found.sequel if with_sequel else ())]


def require_shard(chosen: object) -> None:
    """With nothing chosen, offer the samples and end the page."""
    if chosen:
        return
    st.subheader("No shard at hand? Try a sample", anchor=False)
    for column, (name, (meaning, claimed)) in zip(st.columns(len(SAMPLES)), SAMPLES.items(), strict=True):
        with column.container(border=True, height="stretch"):
            if _state.button(name.replace("-", " ").capitalize(), width="stretch"):
                _replace("path", [sample_shard(name)], **dict.fromkeys(_state.CLAIMS) | {"t": claimed})
                st.rerun()
            st.caption(meaning)
    st.stop()
