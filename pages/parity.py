import streamlit as st

import shardlens
from pages import _comparisons, _inputs, _widgets

_widgets.header(
    "Parity", "Does the Hugging Face conversion of a SentencePiece model encode every line as the model does?"
)
source = _inputs.path("Text", "input", shards_only=False, placeholder="A file with one sample on each line")
model = _inputs.path(
    "Model (optional)",
    "model",
    shards_only=False,
    placeholder="An existing .model; with none, a Unigram model is trained on the text",
)
with st.container(horizontal=True, vertical_alignment="bottom"):
    vocab_size = _inputs.number("Vocabulary size", "vocab_size", 8000, disabled=bool(model), width=180) or 8000
    prefix = _inputs.text("Keep the model and the JSON as", "prefix", "spm_parity")
    overwrite = st.checkbox("Replace existing files")
key = ("parity", source, model, vocab_size, prefix)
if st.button("Run", type="primary", icon=":material/play_arrow:", disabled=not source):
    st.session_state["parity"] = (key, st.session_state.get("parity", (None, 0))[1] + 1)
if st.session_state.get("parity", (None,))[0] != key:
    _widgets.banner("note", "Choose a text file and press Run.")
    st.stop()

found = _widgets.awaited(
    "Training and encoding:",
    st.session_state["parity"],
    lambda progress: shardlens.parity(
        source, model=model or None, vocab_size=vocab_size, model_prefix=prefix, overwrite=overwrite, progress=progress
    ),
)
title = (
    f"{found.different:,} of {found.lines:,} lines are encoded differently"
    if found.different
    else "Every line is identical or an exact tie"
)
_widgets.banner(
    "error" if found.different else "ok",
    title,
    "A is SentencePiece and B is tokenizers. Wrote " + " and ".join(found.files),
)
_comparisons.encodings(found)
