import streamlit as st

from pages import _inputs, _jobs, _widgets

_widgets.header("Convert", "The same ids in another layout, merged or split; or the documents as text.")
paths = _inputs.paths("Source", "Merge with another")
_inputs.require_shard(paths)
layout = _inputs.choice("Write as", "format", ["megatron", "flat", "llmc", "datatrove", "parquet", "text"])
columns = st.columns([2, 1, 1, 1])
with columns[0]:
    output = _inputs.text(
        "Output",
        "output",
        placeholder="train.jsonl or train.parquet"
        if layout == "text"
        else "out/train, or a folder/ for one output each",
    )
with columns[1]:
    options: dict[str, object] = {"paths": paths, "output": output, "tokenizer": _inputs.tokenizer()}
if layout != "text":
    with columns[2]:
        dtype = _inputs.dtype("Dtype", "to_dtype", "The source's")
    with columns[3]:
        options |= {
            "format": layout,
            "dtype": dtype,
            "max_tokens": _inputs.number("Split at (tokens)", "max_tokens", None),
        }
force = _inputs.switch("Go on although a source is broken, or from another tokenizer", "force")
_jobs.finish_form(
    "export" if layout == "text" else "convert",
    {**options, "force": force},
    "" if output else "Name the output to see a preview.",
)
