import streamlit as st

import shardlens
from pages import _charts, _comparisons, _inputs, _state, _widgets
from shardlens.commands.compare import aligned_tokens
from shardlens.commands.show import Token
from shardlens.hosting import server

_EXAMPLE = "The  quick brown fox weighs 12,345 g. 敏捷的狐狸"


def box(ours: list[Token], theirs: list[Token], same: bool) -> str:
    rows = "".join(f"<div>{_widgets.token_html(tokens)}</div>" for tokens in (ours, theirs)).replace("\n", "")
    return f'<div class="{"" if same else "sl-differs"}">{rows}</div>'


_widgets.header("Compare", "Can a shard written with A be read with B?")
names, engines = {}, {}
for column, side, default in zip(st.columns(2), "ab", ("opt", "llama2"), strict=True):
    with column:
        names[side] = _inputs.tokenizer(side.upper(), side, default) or default
        engines[f"engine_{side}"] = (
            "transformers" if _inputs.switch("As AutoTokenizer loads it", f"auto_{side}") else "reference"
        )
a, b, key = names["a"], names["b"], ("compare", *names.values(), *engines.values())
found = _widgets.awaited(
    "Loading the tokenizers",
    key,
    lambda progress: shardlens.compare(a, b, engine_a=engines["engine_a"], engine_b=engines["engine_b"]),
)
_widgets.banner(
    {"identical": "ok", "b-extends-a": "ok", "a-extends-b": "warning"}.get(found.relation, "error"),
    found.answer,
)
counts = found.vocabulary
_widgets.facts(
    {
        "shared pieces": counts["shared"],
        "of them moved": counts["moved"],
        "only in A": counts["only_a"],
        "only in B": counts["only_b"],
    }
)

view = _inputs.choice(
    "Show", "show", ["Text", "A file or shard", "Vocabulary", "Settings"], label_visibility="collapsed"
)
if view == "Text":
    text = _state.bound(st.text_area, "Text", "text", _state.get("text", _EXAMPLE)[:4000], max_chars=4000, height=80)
    groups = aligned_tokens(found, text)
    boxes = [box(*group) for group in groups]
    st.html(f'<div class="sl-passage sl-tokens sl-aligned">{"".join(boxes)}</div>')
    sizes = [
        sum(len(t.ids) for ours, _, _ in groups for t in ours),
        sum(len(t.ids) for _, theirs, _ in groups for t in theirs),
    ]
    st.caption(f"A above ({sizes[0]:,} tokens), B below ({sizes[1]:,}). Dashed boxes mark where they cut differently.")
elif view == "A file or shard":
    if source := _inputs.path("Each line of a text file, or each document of a shard", "input", shards_only=False):
        tallied = _widgets.awaited(
            "Encoding:",
            (key, source, server.stamp([source])),
            lambda progress: shardlens.compare(
                a, b, source, engine_a=engines["engine_a"], engine_b=engines["engine_b"], progress=progress
            ),
        )
        _comparisons.encodings(tallied)
        _charts.show(_charts.token_counts(tallied.token_counts, a, b), 340)
elif view == "Vocabulary":
    _widgets.table("vocabulary-difference", found.vocabularies.differences(_inputs.text("Pieces that contain", "q")))
else:
    ours, theirs = found.a.facts(), found.b.facts()
    _widgets.table("settings", {"setting": list(ours), "A": list(ours.values()), "B": list(theirs.values())})
