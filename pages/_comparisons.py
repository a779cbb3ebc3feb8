"""The tally of two encodings, which Compare and Parity both show."""

import streamlit as st

from pages import _widgets
from pages._widgets import columns_of
from shardlens import Comparison


def encodings(found: Comparison) -> None:
    _widgets.facts(
        {
            "lines": found.lines,
            "identical": found.identical,
            "ambiguous": found.ambiguous,
            "different": found.different,
            "tokens per byte (A, B)": "{a}, {b}".format(**found.tokens_per_byte),
            "round-trip losses (A, B)": "{a:,}, {b:,}".format(**found.round_trip_losses),
        }
    )
    if not found.examples:
        return
    st.caption("Differences by cause: " + "; ".join(f"{cause} {count:,}" for cause, count in found.causes.items()))
    examples = found.examples
    spans = {
        "span under A": ["|".join(one.pieces_a) for one in examples],
        "span under B": ["|".join(one.pieces_b) for one in examples],
    }
    _widgets.table("examples", columns_of(examples, "line", "cause") | spans | columns_of(examples, "text"))
