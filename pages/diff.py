import streamlit as st

from pages import _forms, _inputs, _results, _sides, _state, _widgets
from shardlens import Diff, wording
from shardlens.commands.diff import Quoted
from shardlens.commands.registry import COMMANDS

_TITLES = {
    "same-ids": "The same ids",
    "same-documents": "The same documents",
    "same-text": "The same text",
    "different": "Different",
}


def place(name: str, quoted: Quoted) -> str:
    return f"{name}: document {quoted.document:,} of {wording.short_names([quoted.path.rstrip('/')])[0]}"


_widgets.header("Diff", "Is this rebuild the same as the last one? Layouts and tokenizers may differ.")
command = COMMANDS["diff"]
values = _forms.source(command, "A")
left, right = st.columns([3, 1])
with left:
    values["b"] = _inputs.paths("B", _state.name_of(command.option("b")))
with right:
    values["other_tokenizer"] = _forms.field(command.option("other_tokenizer"))
found: Diff = _results.read(_forms.completed(command, _forms.fields(command, **values), "compare"), "Comparing")
is_same = found.relation != "different"
_widgets.banner("ok" if is_same and not found.warnings else "warning", _TITLES[found.relation], found.summary)
_widgets.remarks_on(found)
sides = {"A": (found.a, found.only_a), "B": (found.b, found.only_b)}
for column, (name, (side, only)) in zip(st.columns(2), sides.items(), strict=True):
    with column:
        counts = {"Sequences": side.sequences, "Documents": side.documents, "Tokens": side.tokens}
        known = {title: value for title, value in counts.items() if value is not None}
        _widgets.facts({name: side.tokenizer or "Unknown ids", **known, **({} if is_same else {"Only here": only})})
if first := found.first_difference:
    st.subheader(f"The first difference is at document {first.document:,}", anchor=False)
    shown = (
        _sides.Side(place(name, it), it.parts) if it else _sides.Side(f"{name} has ended", ("", "", ""))
        for name, it in (("A", first.a), ("B", first.b))
    )
    _sides.show(next(shown), next(shown), middle_is_shared=False)
if found.only_a or found.only_b:
    st.subheader("Only in one of them", anchor=False)
    for column, (name, (side, _)) in zip(st.columns(2), sides.items(), strict=True):
        with column:
            _widgets.notes([f"{name} has none."] * (not side.examples))
            for example in side.examples:
                _widgets.notes([place(name, example)])
                _widgets.plain(example.text, "sl-passage")
