"""Compare what a repair kept with the original. A difference is excused only where sound data could look the same."""

import numpy as np

from support.generated import damage as faults
from support.generated.vocabularies import PUBLISHED
from support.shards import joined

WRONG = "wrong sequence kept"
VALID_IDS_CHANGED = "valid ids changed"
VALID_IDS_MOVED = "valid ids lost or added, with no record"
CUT_ELSEWHERE = "another index of the same total, which no mark refutes"
ANY_VOCABULARY, MOST_ADDED, SHORTEST_HOLE = 1 << 21, 1024, 256


def _marks(dataset):
    words = dataset.vocabulary
    return [mark for mark in (words.eos, words.bos, *(words.turn or ())) if mark is not None]


def _is_plain(dataset):
    return (dataset.choices["packing"], dataset.choices["style"]) == ("documents", "plain")


def _texts(dataset, ids):
    """Each document or turn, without its marks and padding."""
    ids, marks = np.asarray(ids), _marks(dataset)
    pieces = (piece[~np.isin(piece, marks)] for piece in np.split(ids, np.flatnonzero(np.isin(ids, marks))))
    unpadded = ((piece, np.flatnonzero(piece != dataset.pad)) for piece in pieces)
    return {tuple(piece[text[0] : text[-1] + 1].tolist()) for piece, text in unpadded if len(text)}


def _known_size(dataset):
    """A tokenizer that is only identified may have had tokens added."""
    if dataset.options:
        return dataset.options.get("vocab_size") or dataset.vocabulary.size + 1
    return dataset.vocabulary.size + MOST_ADDED if dataset.choices["vocabulary"] in PUBLISHED else ANY_VOCABULARY


def _with_valid_changes(dataset, damaged):
    """The ids after the faults that move none, with -1 for those that the vocabulary lacks, and for holes."""
    ids, original = damaged.in_place.astype(np.int64), np.array(joined(dataset.sequences))
    if dataset.pad != 0 and dataset.choices["vocabulary"] not in ("speech units", "nucleotides"):  # 0 comes in runs
        runs = np.flatnonzero(np.diff(ids == 0, prepend=False, append=False)).reshape(-1, 2)
        for start, stop in runs[np.diff(runs).ravel() * damaged.in_place.itemsize >= SHORTEST_HOLE]:
            ids[start:stop] -= original[start:stop] != 0
    return np.where((ids >= 0) & (ids < _known_size(dataset)), ids, -1)


def _are_stored_so(dataset, damaged, pieces):
    """Valid ids that the damaged file holds in this very order: the repair neither joined nor garbled them."""
    is_in_step = all(shift == int(shift) for shift in damaged.shifts)
    size = _known_size(dataset) if is_in_step else dataset.vocabulary.size + 1
    dtypes = {damaged.in_place.dtype, damaged.in_place.dtype.newbyteorder()}
    return all(
        0 <= min(piece) <= max(piece) < size
        and any(np.array(piece, dtype).tobytes() in damaged.stored for dtype in dtypes)
        for piece in pieces
    )


def _judged_by_marks(dataset, damaged, others):
    texts = {text for row in others for text in _texts(dataset, row)} - _texts(dataset, joined(dataset.sequences))
    if not texts:
        return "right"
    if not (texts := texts - _texts(dataset, _with_valid_changes(dataset, damaged))):
        return VALID_IDS_CHANGED
    has_no_size = dataset.choices["layout"] not in ("llmc", "npy")  # which alone have it in a header
    is_unrecorded = has_no_size or (
        damaged.lost_bytes + damaged.repeated_bytes >= 0 and any(damaged.shifts)
    )  # then it looks sound, or cut
    was_resized = damaged.lost_bytes or any(damaged.shifts)
    return VALID_IDS_MOVED if was_resized and is_unrecorded and _are_stored_so(dataset, damaged, texts) else WRONG


def _could_end_anywhere(dataset, row):
    """As a piece of a document may, or a full row of documents that were cut to one length."""
    if dataset.choices["packing"] == "sentences":
        return not np.isin(row, _marks(dataset)).any()
    is_full = dataset.choices["packing"] != "documents" and len(row) == max(map(len, dataset.sequences))
    return is_full and not any(row[start : start + 8] == (dataset.pad,) * 8 for start in range(len(row)))


def _judged_by_index(dataset, damaged, others):
    choices = dataset.choices
    changed = np.split(_with_valid_changes(dataset, damaged), np.cumsum([*map(len, dataset.sequences)])[:-1])
    if not (others := others - {tuple(row.tolist()) for row in changed}):
        return VALID_IDS_CHANGED
    if choices["layout"] == "datatrove" and faults.index_bit_flipped in damaged.faults and len(others) <= 2:
        return VALID_IDS_CHANGED  # its index records each boundary only once
    is_unmarked = choices["packing"] == "packed" or ("open" in choices["style"] and "BOS" not in choices["marks"])
    is_unmarked = is_unmarked or all(_could_end_anywhere(dataset, row) for row in others)
    by_whole_rows = any(shift and shift % len(dataset.sequences[0]) == 0 for shift in damaged.shifts)
    lost_bytes = damaged.lost_bytes + damaged.repeated_bytes
    if faults.index_of_shuffled_data in damaged.faults and not _is_plain(dataset) and lost_bytes >= 0:
        return CUT_ELSEWHERE
    is_unrecorded = lost_bytes >= 0 and any(damaged.shifts) and (is_unmarked or by_whole_rows)
    return VALID_IDS_MOVED if is_unrecorded and _are_stored_so(dataset, damaged, others) else WRONG


def judged(dataset, damaged, kept, is_cut_at_marks):
    if not (others := set(map(tuple, kept)) - set(map(tuple, dataset.sequences))):
        return "right"
    if dataset.choices["vocabulary"] == "wide audio codes" and faults.all_byte_swapped in damaged.faults:
        return VALID_IDS_CHANGED  # they fill the range of their dtype evenly
    if dataset.vocabulary.size < 300 and faults.all_byte_swapped in damaged.faults and damaged.shifts == [0.5]:
        return VALID_IDS_CHANGED  # the swap and the shift cancel out, but for the marks
    if is_cut_at_marks and _is_plain(dataset) and len(kept) > 1 and set(damaged.faults) <= set(faults.OF_THE_INDEX):
        return WRONG
    return (_judged_by_marks if is_cut_at_marks else _judged_by_index)(dataset, damaged, others)
