"""Fine-tuning data, turn by turn: what is trained, what is masked, and what only pads."""

from collections.abc import Iterator, Sequence

import streamlit as st

from pages import _widgets
from shardlens.commands.show import Stretch, Token
from shardlens.commands.shown import ShownSequence

_SHOWN_PADS = 3


def _stretch(stretch: Stretch, tokens: Sequence[Token], coloured: bool, marked: range) -> str:
    own = [token for token in tokens if stretch.start <= token.position < stretch.stop]
    is_folded = stretch.is_padding and len(own) > _SHOWN_PADS and len({token.ids for token in own}) == 1
    content = _widgets.passage_html(own[:1] if is_folded else own, coloured, marked)
    return f'<i data-kind="{stretch.kind}">{content}{f" × {len(own):,}" * is_folded}</i>'


def _turns(stretches: Sequence[Stretch]) -> Iterator[Sequence[Stretch]]:
    starts = [number for number, stretch in enumerate(stretches) if stretch.opens]
    return (stretches[start:stop] for start, stop in zip(starts, [*starts[1:], len(stretches)], strict=True))


def show(sequence: ShownSequence, tokens: Sequence[Token], coloured: bool, marked: range) -> None:
    legend = "".join(
        f'<span>{count:,} <i data-kind="{kind}">{kind}</i></span>' for kind, count in sequence.token_counts.items()
    )
    blocks = []
    for turn in _turns(sequence.stretches):
        title = "padding" if turn[0].is_padding else turn[0].role
        heading = f'<div class="sl-role">{_widgets.escaped(title)}</div>' if title else ""
        content = "".join(_stretch(stretch, tokens, coloured, marked) for stretch in turn)
        blocks.append(f'<div class="sl-turn">{heading}{content}</div>')
    passage = f'<div class="sl-passage{" sl-tokens" * coloured}">{"".join(blocks)}</div>'
    st.html(f'<div class="sl-legend"><span>Tokens:</span>{legend}</div>{passage}')
