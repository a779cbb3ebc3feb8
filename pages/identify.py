import streamlit as st

import shardlens
from pages import _inputs, _state, _widgets

_SAMPLES = 4  # candidates that get a decoding; each loads a tokenizer
_SAMPLE_CHARACTERS = 140  # as many as fit in a cell

_widgets.header("Identify", "Which tokenizer wrote these ids? Nothing is downloaded to find out.")
from_shard = _inputs.choice("From", "source", ["A shard", "Pasted garbage"], label_visibility="collapsed") == "A shard"
left, right = st.columns([3, 2])
with right:
    printer = None if from_shard else _inputs.tokenizer("The tokenizer that printed it", "printer", "llama2")
    candidates = _inputs.tokenizers("Your own candidates", "candidate", placeholder="Type a folder, a file or a Hub id")
with left:
    hint = "Paste what you saw when you decoded the shard"
    given = _inputs.path() if from_shard else st.text_area("Garbage", height=150, placeholder=hint)
if from_shard:
    _inputs.require_shard(given)
    found = shardlens.identify(given, candidates, dtype=_state.get("dtype") or None, samples=_SAMPLES)
elif given and printer:
    found = shardlens.identify_text(given, printer, candidates, samples=_SAMPLES)
else:
    _widgets.banner("note", "Paste a few hundred tokens' worth, and say which tokenizer printed them.")
    st.stop()

_widgets.banner("ok" if found.tokenizer else "warning", found.headline, "\n".join(found.notes))
if found.text:
    _widgets.plain(found.text, "sl-passage sl-short")
if found.tokenizer and from_shard and st.button("Read it in Decode", type="primary"):
    _state.go("decode", {"path": given, "t": found.tokenizer, "with": found.tokenizer})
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
