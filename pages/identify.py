from functools import partial

import streamlit as st

import shardlens
from pages import _forms, _inputs, _links, _messages, _results, _state, _widgets
from shardlens.commands.registry import COMMANDS
from shardlens.hosting.calls import Call

_SAMPLES = 4  # candidates that get a decoding; each loads a tokenizer
_SAMPLE_CHARACTERS = 140  # as many as fit in a cell
_HINT = "Paste what you saw when you decoded the shard"

_widgets.header("Identify", "Which tokenizer wrote these ids? Nothing is downloaded to find out.")
command = COMMANDS["identify"]
from_shard = _inputs.choice("From", "source", ["A shard", "Pasted garbage"], label_visibility="collapsed") == "A shard"
if from_shard:
    values = _forms.fields(command, **_forms.source(command, "Shard", "candidates"))
    call = Call.of(command, {**values, "path": _inputs.one_shard(values["path"])})
    found = _results.read(call, "Reading a sample", partial(call.run, samples=_SAMPLES))
else:
    _messages.about.set(command)
    left, right = st.columns([3, 2])
    garbage = left.text_area("Garbage", height=150, placeholder=_HINT, on_change=_state.catch_up)
    with right:
        printer = _inputs.tokenizer("The tokenizer that printed it", "printer", "llama2")
        candidates = _forms.field(command.option("candidates"))
    if not (garbage and printer):
        _widgets.banner("note", "Paste a few hundred tokens' worth, and say which tokenizer printed them.")
        st.stop()
    found = shardlens.identify_text(garbage, printer, candidates, samples=_SAMPLES)

_widgets.banner("ok" if found.tokenizer and not found.warnings else "warning", found.headline)
_widgets.remarks_on(found)
if found.text:
    _widgets.plain(found.text, "sl-passage sl-short")
if found.tokenizer and from_shard and not found.warnings:
    _links.link("Read it in Decode", "decode", {**_links.carried(), "with": found.tokenizer}, primary=True)
st.subheader("Candidates", anchor=False)
columns: dict[str, list[object]] = {
    "tokenizer": [one.tokenizer for one in found.candidates],
    "fits": ["✓ yes" if one.fits else "no" for one in found.candidates],
    "score": [one.score for one in found.candidates],
    "sample, if the tokenizer is on this machine": [
        one.text and one.text[:_SAMPLE_CHARACTERS] for one in found.candidates
    ],
}
_widgets.table("candidates", columns)
