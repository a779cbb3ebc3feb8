"""The tally of two encodings, which Compare and Parity both show."""

import streamlit as st

from pages import _widgets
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
    _widgets.table(
        "examples",
        {
            "line": [example.line for example in examples],
            "cause": [example.cause for example in examples],
            "span under A": ["|".join(example.pieces_a) for example in examples],
            "span under B": ["|".join(example.pieces_b) for example in examples],
            "text": [example.text for example in examples],
        },
    )
