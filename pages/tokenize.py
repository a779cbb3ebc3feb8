from typing import Any

import streamlit as st

from pages import _inputs, _jobs, _widgets

_INPUTS = {
    "megatron": "JSON lines (also .gz or .zst) or Parquet: a file, folder or glob",
    "minillm": "A text file with a document on each line",
    "minillm-dolly": "JSON lines with instruction, input and output",
    "yuan": "A folder of .txt files, with a sample on each line",
    "delphi": "A Hugging Face dataset's name, or local files",
}

_widgets.header("Tokenize", "Build shards from text, byte for byte as the upstream script would.")
recipe = _inputs.choice("Recipe", "recipe", list(_INPUTS))
source = _inputs.path("Input", "input", shards_only=False, placeholder=_INPUTS[recipe])
left, middle, right = st.columns([3, 2, 1])
with left:
    output = _inputs.text("Output prefix" if recipe == "megatron" else "Output folder", "output")
with middle:
    tokenizer = (
        _inputs.tokenizer(name="yuan_t", default="yuan2")
        if recipe == "yuan"
        else _inputs.tokenizer(placeholder="Choose one")
    )
with right:
    options: dict[str, Any] = {
        "inputs": [source],
        "output": output,
        "tokenizer": tokenizer,
        "encoding": _inputs.text("Encoding", "encoding", "utf-8"),
    }

hub_token = None
with st.container(horizontal=True, vertical_alignment="bottom"):
    if recipe == "megatron":
        options["json_keys"] = tuple(_inputs.text("JSON keys", "json_keys", "text").replace(",", " ").split())
        options["append_eod"] = _inputs.switch("Append the end mark", "append_eod")
        options["special_tokens"] = not _inputs.switch("Leave out the tokenizer's own marks", "no_specials")
    elif recipe == "minillm":
        options["max_length"] = _inputs.number("Row length", "max_length", 512)
        options["dev_num"] = _inputs.number("Validation rows", "dev_num", 0, 0)
        options["train_num"] = _inputs.number("Training rows", "train_num", None, placeholder="All")
    elif recipe == "minillm-dolly":
        options["dev_num"] = _inputs.number("Validation samples", "dev_num", 0, 0)
        options["max_prompt_length"] = _inputs.number("Longest prompt", "max_prompt_length", 256)
        options["template_file"] = _inputs.text("Template file (optional)", "template_file") or None
        options["only_prompt"] = _inputs.switch("Prompts only", "only_prompt")
    elif recipe == "yuan":
        options["data_idx"] = _inputs.text("Files", "data_idx", placeholder="All; or 0, or 0-42", width=240) or None
    else:
        options["seq_len"] = _inputs.number("Row length", "seq_len", 512, 3)
        options["column"] = _inputs.text("Column", "column", placeholder="The only one") or None
        options["splits"] = tuple(_inputs.text("Splits", "splits", placeholder="All").replace(",", " ").split())
        options["push_to_hub"] = _inputs.text("Upload to (optional)", "push_to_hub", placeholder="you/dataset") or None
        hub_token = st.text_input(
            "Hub token",
            type="password",
            placeholder="Your login's",
            help="Passed to the job, and never stored.",
        )
    options["skip_bad_lines"] = _inputs.switch("Skip bad lines", "skip_bad_lines")
missing = (
    "" if source and output and tokenizer else "Give the input, the output and the tokenizer to see the first samples."
)
_jobs.finish_form(f"tokenize {recipe}", options, missing, hub_token)
