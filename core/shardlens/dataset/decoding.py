"""From ids to text: exactly, for files; and token by token, for people."""

import codecs
from collections import Counter

import numpy as np

from shardlens.dataset.conventions import Conventions
from shardlens.frozen import frozen
from shardlens.shards.batch import Batch
from shardlens.shards.ragged import Array, Ragged, are_among, occurrences
from shardlens.tokenizers import Tokenizer

RESPONSE = "⟦response⟧"  # stands for MiniLLM's sentinel
_LONGEST_BROKEN_RUN = 16  # ids; no real character is split across so many
_CONTINUATION = bytes(range(0x80, 0xC0))


def as_text(content: bytes, counts: Counter[str]) -> str:
    """A character cut at either end is dropped, and stray bytes inside become U+FFFD. Both are counted."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        whole = content.lstrip(_CONTINUATION)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        text = decoder.decode(whole)
        counts["characters_cut_at_edges"] += (len(whole) < len(content)) + bool(decoder.getstate()[0])
        counts["invalid_characters_replaced"] += text.count("\ufffd") - whole.count("\ufffd".encode())
        return text


def is_text_pad(pad: int, tokenizer: Tokenizer, conventions: Conventions) -> bool:
    """Whether the id that pads these rows is an ordinary token anywhere else in them."""
    is_mark = pad in tokenizer.engine.specials or pad in (conventions.eos, conventions.bos)
    return pad == conventions.pad and 0 <= pad < tokenizer.size and not is_mark


def is_in_text(batch: Batch, tokenizer: Tokenizer, conventions: Conventions, counts: Counter[str]) -> Array:
    """False for BOS, end marks, padding, sentinels and the ids that the tokenizer lacks."""
    roles, ids, conventions = tokenizer.roles, batch.ids, conventions.for_batch(batch, tokenizer)
    pads = [
        pad for pad in (roles.pad, conventions.pad) if pad is not None and not is_text_pad(pad, tokenizer, conventions)
    ]
    marks = {roles.bos, conventions.bos, conventions.eos, conventions.sentinel, *pads}
    boundary = are_among(ids, tuple(mark for mark in marks if mark is not None))
    if conventions.padding:
        boundary |= conventions.padding.positions(batch, conventions.eos)
    outside = ((ids < 0) | (ids >= tokenizer.size)) & ~boundary
    counts["ids_outside_the_vocabulary_dropped"] += int(np.count_nonzero(outside))
    counts["unknown_tokens_in_source"] += occurrences(ids, roles.unk)
    return np.asarray(~boundary & ~outside)


def document_texts(batch: Batch, tokenizer: Tokenizer, conventions: Conventions, counts: Counter[str]) -> list[str]:
    """Without BOS, end marks, padding, sentinels and images. Other special tokens are spelled out."""
    if batch.modes is not None:
        batch = batch.keep_sequences(batch.modes == 0)
    is_text = is_in_text(batch, tokenizer, conventions, counts)
    documents = Ragged(batch.ids, np.append(0, batch.document_ends)).keep(is_text)
    contents = tokenizer.decode_bytes(documents)
    if tokenizer.engine.library == "sentencepiece" and tokenizer.engine.adds_space:
        # What follows a special token was encoded as a text of its own, with a space put in front.
        specials = np.unique(documents.values[tokenizer.is_special[documents.values]])
        for token in set(specials.tolist()) - {tokenizer.roles.unk}:
            contents = [
                content.replace(tokenizer.pieces[token] + b" ", tokenizer.pieces[token]) for content in contents
            ]
    return [as_text(content, counts) for content in contents]


def marked_text(ids: Array, tokenizer: Tokenizer, sentinel: int | None = None) -> str:
    """An id that the tokenizer lacks reads ⟦id⟧, and a stray byte \\xNN."""
    places = np.flatnonzero((ids < 0) | (ids >= tokenizer.size))
    known = np.ones(len(ids), bool)
    known[places] = False
    spans = Ragged(ids, np.concatenate([[0], places, [len(ids)]])).keep(known)
    marks = [RESPONSE if token == sentinel else tokenizer.spelling(token) for token in ids[places].tolist()]
    pieces = tokenizer.decode_bytes(spans, strip_space=False)
    if tokenizer.engine.adds_space:
        pieces[0] = pieces[0].removeprefix(b" ")
    return "".join(
        piece.decode(errors="backslashreplace") + mark for piece, mark in zip(pieces, [*marks, ""], strict=True)
    )


@frozen
class Token:
    """The ids that make up whole characters, so one id unless a character is split across several."""

    ids: tuple[int, ...]
    text: str
    kind: str  # "text", "special", "sentinel", "missing" or "broken"
    position: int
    masked: bool = False


def tokens_of(
    ids: Array, tokenizer: Tokenizer, sentinel: int | None = None, masked: Array | None = None
) -> list[Token]:
    """`marked_text`, token by token, for one screenful."""
    tokens: list[Token] = []
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    values, first, text = ids.tolist(), 0, ""

    def close(stop: int, kind: str) -> None:
        nonlocal first, text
        shown = (
            (text + decoder.decode(b"", final=True)).encode(errors="surrogateescape").decode(errors="backslashreplace")
        )
        hidden = masked is not None and bool(masked[first:stop].any())
        if stop > first:
            tokens.append(Token(tuple(values[first:stop]), shown, kind if shown == text else "broken", first, hidden))
        first, text = stop, ""

    for position, token in enumerate(values):
        if token == sentinel or not 0 <= token < tokenizer.size or token in tokenizer.specials:
            close(position, "text")
            text = RESPONSE if token == sentinel else tokenizer.spelling(token)
            kind = "special" if token in tokenizer.specials else "missing"
            close(position + 1, "sentinel" if token == sentinel else kind)
            continue
        piece = tokenizer.engine.piece(token)
        text += decoder.decode(piece.removeprefix(b" ") if position == 0 and tokenizer.engine.adds_space else piece)
        if not decoder.getstate()[0] or position - first > _LONGEST_BROKEN_RUN:
            close(position + 1, "text")
    close(len(values), "text")
    return tokens
