from dataclasses import replace
from functools import partial

import streamlit as st

from pages import _charts, _comparisons, _forms, _inputs, _results, _state, _widgets
from shardlens.commands.compare import aligned_tokens
from shardlens.commands.registry import COMMANDS
from shardlens.commands.show import Token
from shardlens.hosting.calls import Call

_EXAMPLE = "The  quick brown fox weighs 12,345 g. 敏捷的狐狸"
_MOST_TYPED = 4000  # characters; the text is kept in the URL
_LEVELS = {"identical": "ok", "b-extends-a": "ok", "a-extends-b": "warning"}
_COUNTS = {"shared": "shared pieces", "moved": "of them moved", "only_a": "only in A", "only_b": "only in B"}


def box(ours: list[Token], theirs: list[Token], same: bool) -> str:
    if not same:  # a space may be all that differs
        ours, theirs = ([replace(one, text=one.text.replace(" ", "␣")) for one in side] for side in (ours, theirs))
    rows = "".join(f"<div>{_widgets.token_html(tokens)}</div>" for tokens in (ours, theirs)).replace("\n", "")
    return f'<div class="{"" if same else "sl-differs"}">{rows}</div>'


_widgets.header("Compare", "Can a shard written with A be read with B?")
command, chosen = COMMANDS["compare"], {}
for column, side in zip(st.columns(2), "ab", strict=True):
    with column:
        chosen[side] = _forms.field(command.option(side))
        is_auto = _inputs.switch("As AutoTokenizer loads it", f"auto_{side}")
        chosen[f"engine_{side}"] = "transformers" if is_auto else "reference"
values = _forms.fields(command, **chosen, input=None, text=None)
reading = _results.Reading(call := Call.of(command, values))
found = _results.awaited("Loading the tokenizers", reading.start())
level = _LEVELS.get(found.relation, "error")
_widgets.banner("warning" if found.caveat and level == "ok" else level, found.vocabularies.answer, found.caveat)
_widgets.facts({title: found.vocabulary[name] for name, title in _COUNTS.items()})

view = _inputs.choice(
    "Show", "show", ["Text", "A file or shard", "Vocabulary", "Settings"], label_visibility="collapsed"
)
if view != "A file or shard":
    reading.show_time()
if view == "Text":
    text = _state.get("text", _EXAMPLE)[:_MOST_TYPED]
    text = _state.bound(st.text_area, "Text", "text", text, max_chars=_MOST_TYPED, height=80)
    groups = aligned_tokens(found, text)
    boxes = [box(*group) for group in groups]
    st.html(f'<div class="sl-passage sl-tokens sl-aligned">{"".join(boxes)}</div>')
    above = sum(len(token.ids) for ours, _, _ in groups for token in ours)
    below = sum(len(token.ids) for _, theirs, _ in groups for token in theirs)
    st.caption(
        f"A above ({above:,} tokens), B below ({below:,}). Dashed boxes mark where they cut differently; ␣ is a space."
    )
    _comparisons.round_trips(_results.awaited("Encoding", reading.start(partial(call.run, text=text), text)))
    if found.probes:
        _comparisons.probes(found)
elif view == "A file or shard":
    if source := _forms.field(command.option("input")):
        tallied = _results.read(Call.of(command, {**values, "input": source}), "Encoding")
        _widgets.warnings(tallied.warnings)
        _comparisons.encodings(tallied)
        st.markdown("**Tokens under A and under B**")
        _charts.show(_charts.token_counts(tallied.token_counts, chosen["a"], chosen["b"]), 340)
elif view == "Vocabulary":
    _widgets.table("vocabulary-difference", found.vocabularies.differences(_inputs.text("Pieces that contain", "q")))
else:
    ours, theirs = found.a.facts(), found.b.facts()
    _widgets.table("settings", {"setting": list(ours), "A": list(ours.values()), "B": list(theirs.values())})
