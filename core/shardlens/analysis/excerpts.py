"""A place in a text, with enough around it to be read."""

from typing import NamedTuple

from shardlens.wording import shared_start

_CONTEXT, _LONGEST_MARKED = 100, 1000  # characters


class Excerpt(NamedTuple):
    before: str
    marked: str
    after: str


def excerpt(text: str, start: int, stop: int, context: int = _CONTEXT) -> Excerpt:
    """An ellipsis stands for what is left out."""
    before, marked, after = text[max(start - context, 0) : start], text[start:stop], text[stop : stop + context]
    if len(marked) > _LONGEST_MARKED:
        marked = f"{marked[: _LONGEST_MARKED // 2]} … {marked[-_LONGEST_MARKED // 2 :]}"
    return Excerpt("…" * (start > context) + before, marked, after + "…" * (stop + context < len(text)))


def differing(a: str, b: str) -> tuple[Excerpt, Excerpt]:
    """Each with the stretch marked outside which the two agree."""
    start = len(shared_start([a, b]))
    end = len(shared_start([a[start:][::-1], b[start:][::-1]]))
    return excerpt(a, start, len(a) - end), excerpt(b, start, len(b) - end)
