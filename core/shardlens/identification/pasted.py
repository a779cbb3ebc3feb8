"""From pasted garbage back to the ids that were printed."""

import re
from collections.abc import Sequence

import numpy as np

from shardlens.identification import ranking
from shardlens.identification.profiles import Profile
from shardlens.identification.ranking import Ranking
from shardlens.ragged import Array
from shardlens.tokenizers import Tokenizer

_LOST = re.compile("\ufffd+")


def recover_ids(text: str, printer: Tokenizer) -> Array:
    """The ids as far as they can be had; -1 stands where the text lost them.

    Encoding the garbage again merges some neighbours and can't bring back control characters, but
    most ids return. Runs of whitespace are often a terminal's doing, so they count as lost too.
    """
    parts = _LOST.split(text.replace("\r\n", "\n").strip("\n"))
    ids = printer.encode(parts, parse_specials=True).wrap([], [-1]).values[:-1].astype(np.int64)
    blank = np.array([token < 0 or not printer.pieces[token].strip() for token in ids.tolist()], bool)
    long = np.array([token >= 0 and len(printer.pieces[token]) > 2 for token in ids.tolist()], bool)
    return np.where(blank & long, -1, ids)


def rank(ids: Array, printer: Tokenizer, candidates: Sequence[Profile]) -> Ranking:
    """Encoding again leaves only the printer's own splits, so its own fingerprint gains an edge that
    it has not earned; and pairs with blank pieces fit any tokenizer that shares them."""
    telling = np.array([-1 if token < 0 or not printer.pieces[token].strip() else token for token in ids.tolist()], int)
    return ranking.rank(telling[:8192], candidates)
