"""Where the lines of a source end, without reading all of it."""

from shardlens.storage.source import Source

_FIRST_LOOK, _LONGEST_LOOK = 1 << 14, 1 << 22  # bytes; a line's end is seldom further than the first


def line_end(source: Source, start: int, longest: int) -> int | None:
    """Just past the next line feed, or the file's end. None where that is more than `longest` bytes on."""
    position, step = start, _FIRST_LOOK
    while position < min(source.size, start + longest):
        if (found := source.read(position, step).tobytes().find(b"\n")) >= 0:
            return position + found + 1
        position, step = position + step, min(2 * step, _LONGEST_LOOK)
    return source.size if position >= source.size else None


def line_number(source: Source, position: int) -> int:
    """Counted from 1."""
    blocks = (source.read(low, min(_LONGEST_LOOK, position - low)) for low in range(0, position, _LONGEST_LOOK))
    return 1 + sum(block.tobytes().count(b"\n") for block in blocks)
