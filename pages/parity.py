from functools import partial

import streamlit as st

import shardlens
from pages import _comparisons, _forms, _widgets
from shardlens.commands.registry import COMMANDS

_widgets.header(
    "Parity", "Does the Hugging Face conversion of a SentencePiece model encode every line as the model does?"
)
command = COMMANDS["parity"]
values = _forms.fields(command, workers=None)
key = ("parity", *values.values())
if st.button("Run", type="primary", icon=":material/play_arrow:", disabled=bool(_forms.lacking(command, values))):
    st.session_state["parity"] = (key, st.session_state.get("parity", (None, 0))[1] + 1)
if st.session_state.get("parity", (None,))[0] != key:
    _widgets.banner("note", "Choose a text file and press Run.")
    st.stop()

found = _widgets.awaited(
    "Training and encoding:", st.session_state["parity"], partial(shardlens.parity, **command.values(values))
)
detail = "A is SentencePiece and B is tokenizers. Wrote " + " and ".join(found.files)
if found.different:
    _widgets.banner("error", f"{found.different:,} of {found.lines:,} lines are encoded differently", detail)
else:
    _widgets.banner("ok", "Every line is identical or an exact tie", detail)
_comparisons.encodings(found)
