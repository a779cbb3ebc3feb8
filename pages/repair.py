import streamlit as st

from pages import _inputs, _jobs, _widgets

_widgets.header("Repair", "Write what can be saved as a new, healthy shard. The original is not touched.")
left, right = st.columns([3, 1])
with left:
    path = _inputs.path()
with right:
    tokenizer = _inputs.tokenizer()
_inputs.require_shard(path)
left, right = st.columns([3, 1])
with left:
    output = _inputs.text("Output prefix", "output", placeholder="repaired/train_0")
with right:
    vocab_size = _inputs.number("Vocabulary size (optional)", "vocab_size", None)
labels = {
    "drop_doubled": "Drop doubled marks",
    "drop_filler": "Drop filler",
    "drop_duplicates": "Drop duplicates",
    "drop_empty": "Drop empty sequences",
}
with st.container(horizontal=True, gap="medium"):
    drops = {name: _inputs.switch(label, name) for name, label in labels.items()}
options = {"paths": [path], "output": output, "tokenizer": tokenizer, "vocab_size": vocab_size, **drops}
_jobs.finish_form("repair", options, "" if output else "Name the output to see the plan.")
