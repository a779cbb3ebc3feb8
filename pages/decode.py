import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import streamlit as st

from pages import _forms, _inputs, _results, _state, _turns, _widgets
from shardlens.commands.identify import likely_tokenizer, usual_readers
from shardlens.commands.registry import COMMANDS
from shardlens.commands.show import readable_sequences
from shardlens.commands.shown import MOST_COLOURED, Decoding, ShownSequence
from shardlens.hosting.calls import Call

_WITHIN_A_SEQUENCE = ("offset", "mark", "marked")


def move_button(label: str, changes: dict[str, object], **options: Any) -> None:
    _state.button(label, then=partial(_state.put, changes), **options)


def to_sequence(number: int) -> dict[str, object]:
    return {"seq": number, **dict.fromkeys(_WITHIN_A_SEQUENCE)}


def show_side(paths: Sequence[str], tokenizer: str | None, dtype: str | None, title: str) -> ShownSequence | None:
    with _widgets.errors():
        claims = {"dtype": dtype, "column": call.values["column"] if paths == call.values["path"] else None}
        shown = call.run(path=paths, tokenizer=tokenizer or (), max_tokens=window, with_tokens=True, **claims)
        sequence: ShownSequence = shown.sequences[0]
        if sequence.decodings and sequence.is_text:
            show_decoding(sequence, sequence.decodings[0], title, is_marked=paths == call.values["path"])
        else:
            _widgets.plain(" ".join(map(str, sequence.ids)), "sl-passage")
        _widgets.notes(shown.notes if sequence.is_text else ["This sequence holds an image or other data, not text."])
        return sequence
    return None


def show_decoding(sequence: ShownSequence, decoding: Decoding, title: str, is_marked: bool) -> None:
    level, words = ("ok", "reads as language") if decoding.reads_as_language else ("error", "token soup")
    if decoding.reads_as_language is None:
        level, words = "note", "can't tell"
    st.html(f"<b>{_widgets.escaped(title + decoding.tokenizer)}</b> &nbsp;{_widgets.badge(level, words)}")
    cut, first = sequence.response_at, _state.number("mark") - sequence.offset
    marked = range(first, first + _state.number("marked") * is_marked)
    if cut is None and sequence.token_counts:
        _turns.show(sequence, decoding.tokens, coloured, marked)
        return
    if cut is None:
        _widgets.passage(decoding.tokens, coloured, marked)
        return
    for name, tokens in (
        ("Instruction", [t for t in decoding.tokens if t.position < cut]),
        ("Response", [t for t in decoding.tokens if t.position > cut]),
    ):
        st.caption(name)
        _widgets.passage(tokens, coloured, marked)


def show_place(sequence: ShownSequence) -> None:
    low, high = sequence.reach
    start, stop = sequence.offset, sequence.offset + len(sequence.ids)
    part = "" if (start, stop) == (0, sequence.length) else f", showing {start:,} to {stop:,}"
    if start < 0:
        part = f", showing {stop - start:,} from {-start:,} before it"
    place = f"Sequence {index:,} of {count:,} readable: {sequence.length:,} tokens{part}."
    st.caption(f"{place} Hover over a token for its id.", width="content")
    if (start, stop) != (low, high):
        move_button("Earlier tokens", {"offset": max(low, start - window)}, type="tertiary", disabled=start <= low)
        move_button("Later tokens", {"offset": stop}, type="tertiary", disabled=stop >= high)


_widgets.header("Decode", "Read a sequence under several tokenizers, or two shards side by side.")
command = COMMANDS["show"]
left, right = st.columns([3, 2])
with left:
    given = _inputs.paths("Shard", more="Where each file of a pair is signed, the other's URL")
_inputs.require_shard(given)
paths = _inputs.one_shard(given, with_sequel=bool(_state.get("read_on")))
with right:
    stated = _state.get("t"), _state.get("dtype")
    names = _inputs.tokenizers(command.option("tokenizer").title, "with", usual_readers(paths, *stated))
index, read_on = max(_state.number("seq"), 0), bool(_state.get("read_on"))
offset = _state.number("offset") if read_on else max(_state.number("offset"), 0)
values = _forms.fields(command, path=paths, tokenizer=names, seq=index, offset=offset, read_on=read_on)
with st.expander("A second shard", expanded=bool(_state.get("other")), type="compact"):
    left, right = st.columns([3, 2])
    with left:
        other = _inputs.path("Second shard", "other", shards_only=True)
    with right:
        other_tokenizer = _inputs.tokenizer("Its tokenizer", "other_t")
call = Call.of(command, values)
_results.Reading(call).show_time()

paths, dtype, window = call.values["path"], call.values["dtype"], min(call.values["max_tokens"], MOST_COLOURED)
count = readable_sequences(paths, dtype, call.values["column"])
sides = [(paths, name, dtype, "") for name in call.values["tokenizer"]]
if other:
    first = names[0] if _state.get("with") else likely_tokenizer(paths, *stated)
    sides = [(paths, first, dtype, "First shard, "), ([other], other_tokenizer, None, "Second shard, ")]
with st.container(horizontal=True, vertical_alignment="bottom"):
    move_button("Previous", to_sequence(min(index, count) - 1), icon=":material/chevron_left:", disabled=index <= 0)
    _inputs.number(command.option("seq").title, "seq", 0, 0, resets=_WITHIN_A_SEQUENCE, width=160)
    onward = {"icon": ":material/chevron_right:", "icon_position": "right", "disabled": index + 1 >= count}
    move_button("Next", to_sequence(index + 1), **onward)
    at_random = st.container(width="content")
    _forms.field(command.option("offset"), width=160)
    st.space("stretch")
    coloured = _inputs.choice("View", "view", ["Tokens", "Text"], label_visibility="collapsed") == "Tokens"
with st.container(horizontal=True, vertical_alignment="center"):
    place, shown = st.container(horizontal=True, vertical_alignment="center"), []
    _forms.field(command.option("read_on"))
for column, side in zip(st.columns(len(sides)), sides, strict=True):
    with column:
        shown.append(show_side(*side))
if sequence := next((found for found, side in zip(shown, sides, strict=True) if found and side[0] == paths), None):
    with place:
        show_place(sequence)
with at_random:
    within = {"offset": random.randrange(sequence.length)} if count == 1 and sequence and sequence.length else {}
    move_button("Random", to_sequence(random.randrange(max(count, 1))) | within, icon=":material/shuffle:")
