import streamlit as st

from pages import _inputs, _jobs, _widgets
from shardlens.commands.identify import likely_tokenizer

_widgets.header("Retokenize", "The same text and structure, under another tokenizer.")
paths = _inputs.paths("Source", "Add a source; they are read as one stream, in order")
_inputs.require_shard(paths)
left, middle, right = st.columns([1, 1, 2])
with left:
    source = _inputs.tokenizer("From", "from", likely_tokenizer(paths[0]) or "", "As its manifest says")
with middle:
    target = _inputs.tokenizer("To", "to", placeholder="Choose one")
with right:
    output = _inputs.text("Output prefix", "output", placeholder="llama/train_0, or a folder/ for one output each")
with st.expander("Special tokens and other options"):
    mapped = _inputs.text(
        "Special tokens with no counterpart",
        "map",
        placeholder="<|im_start|>=<s> <mask>=",
        help="A=B, separated by spaces. A= drops the token.",
    )
    with st.container(horizontal=True):
        roles = {
            name: _inputs.text(label, name) or None
            for name, label in (
                ("eos", "Source's end mark"),
                ("target_eos", "Target's end mark"),
                ("target_bos", "Target's BOS"),
            )
        }
    keep_last_row, force = (
        _inputs.switch("Keep the last, partial row", "keep_last_row"),
        _inputs.switch("Go on although the source is broken", "force"),
    )
options = {
    "paths": paths,
    "output": output,
    "source": source,
    "target": target,
    "map_tokens": mapped.split() or None,
    "keep_last_row": keep_last_row,
    "force": force,
    **roles,
}
_jobs.finish_form(
    "retokenize",
    options,
    "" if target and output else "Choose the target and name the output to see a preview.",
)
