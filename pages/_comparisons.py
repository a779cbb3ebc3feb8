"""The tally of two encodings, which Compare and Parity both show."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import streamlit as st

from pages import _widgets
from pages._widgets import columns_of
from shardlens import Comparison
from shardlens.commands.compare import Example, Loss
from shardlens.wording import short_names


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
    if examples := found.examples:
        causes = "; ".join(f"{cause} {count:,}" for cause, count in found.causes.items())
        st.caption(f"Differences by cause: {causes}")
        _widgets.table(
            "examples",
            _places(examples) | columns_of(examples, "cause") | _spans(examples) | columns_of(examples, "text"),
        )
    round_trips(found, numbered=True)


def _places(found: Sequence[Example | Loss], title: str = "line") -> dict[str, list[Any]]:
    return {"file": short_names([one.file for one in found]), **columns_of(found, line=title)}


def _spans(examples: Sequence[Example]) -> dict[str, list[str]]:
    return {f"span under {side}": [one.spans[place] for one in examples] for place, side in enumerate("AB")}


def _spaced(texts: Iterable[str]) -> list[str]:
    """With the spaces marked that a table would hide: those at an end, and runs."""
    return [re.sub(r"^ +| +$| {2,}", lambda run: "␣" * len(run[0]), text) for text in texts]


def probes(found: Comparison) -> None:
    st.markdown("**Test texts that they encode differently**")
    texts = {"text": _spaced(probe.text for probe in found.probes)}
    _widgets.table("test-texts", columns_of(found.probes, "cause") | texts | _spans(found.probes))


def round_trips(found: Comparison, numbered: bool = False) -> None:
    sides = [side.upper() for side, losses in found.round_trip_causes.items() for _ in losses]
    losses = [loss for losses in found.round_trip_causes.values() for loss in losses]
    if not losses:
        return
    st.markdown("**Changed by encoding and decoding**")
    counts = columns_of(losses, "lines") | _places(losses, "first line") if numbered else {}
    excerpts = {title: _spaced(texts) for title, texts in columns_of(losses, "text", decoded="comes back as").items()}
    _widgets.table("round-trips", {"under": sides} | columns_of(losses, "cause") | counts | excerpts)
