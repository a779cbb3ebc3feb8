import streamlit as st

import shardlens
from pages import _inputs, _state, _widgets

_widgets.header("Identify", "Which tokenizer wrote these ids? Nothing is downloaded to find out.")
from_shard = _inputs.choice("From", "source", ["A shard", "Pasted garbage"], label_visibility="collapsed") == "A shard"
left, right = st.columns([3, 2])
with right:
    printer = None if from_shard else _inputs.tokenizer("The tokenizer that printed it", "printer", "llama2")
    candidates = _inputs.tokenizers("Your own candidates", "candidate", placeholder="Type a folder, a file or a Hub id")
with left:
    given = (
        _inputs.path()
        if from_shard
        else st.text_area("Garbage", height=150, placeholder="Paste what you saw when you decoded the shard")
    )
if from_shard:
    _inputs.require_shard(given)
    found = shardlens.identify(given, candidates, dtype=_state.get("dtype") or None, samples=4)
elif given and printer:
    found = shardlens.identify_text(given, printer, candidates, samples=4)
else:
    _widgets.banner("note", "Paste a few hundred tokens' worth, and say which tokenizer printed them.")
    st.stop()

_widgets.banner("ok" if found.tokenizer else "warning", found.headline, "\n".join(found.notes))
if found.text:
    _widgets.plain(found.text, "sl-passage sl-short")
if found.tokenizer and from_shard and st.button("Read it in Decode", type="primary"):
    _state.go("decode", {"path": given, "t": found.tokenizer, "with": found.tokenizer})
st.subheader("Candidates", anchor=False)
ranked = found.candidates
_widgets.table(
    "candidates",
    {
        "tokenizer": [candidate.tokenizer for candidate in ranked],
        "fits": ["✓ yes" if candidate.fits else "no" for candidate in ranked],
        "score": [candidate.score for candidate in ranked],
        "sample, if the tokenizer is on this machine": [
            candidate.text and candidate.text[:140] for candidate in ranked
        ],
    },
)
