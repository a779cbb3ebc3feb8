"""Compare what a repair kept with the original. A difference is excused only where sound data could look the same."""

from collections import Counter

import numpy as np

from support.generated import damage as faults
from support.generated.vocabularies import PUBLISHED
from support.shards import joined

WRONG = "wrong sequence kept"
VALID_IDS_CHANGED = "valid ids changed"
VALID_IDS_MOVED = "valid ids lost or added, with no record"
CUT_ELSEWHERE = "cut by another index of the same total"
REPEATED = "right, but some are kept twice"
ANY_VOCABULARY, MOST_ADDED, SHORTEST_HOLE = 1 << 21, 1024, 256


def cut_share(dataset):
    """Of the documents, those that a maximum length has cut short."""
    if dataset.choices["packing"] not in ("cut", "padded", "padded by batch"):
        return 0
    longest = max(map(len, dataset.sequences))
    return np.mean([len(document) > longest for document in dataset.documents])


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


def _readings(damaged):
    """The damaged file as ids, from each byte of the first on. Swapped back too, if all were swapped."""
    dtype, data = damaged.in_place.dtype, damaged.stored
    for order in (dtype, dtype.newbyteorder())[: 1 + (faults.all_byte_swapped in damaged.faults)]:
        for phase in range(min(dtype.itemsize, len(data))):
            yield np.frombuffer(data, order, (len(data) - phase) // dtype.itemsize, phase).astype(dtype)


def _are_valid(dataset, damaged, pieces):
    is_in_step = all(shift == int(shift) for shift in damaged.shifts)
    size = _known_size(dataset) if is_in_step else dataset.vocabulary.size + 1
    return all(0 <= min(piece) <= max(piece) < size for piece in pieces)


def _are_stored_so(dataset, damaged, rows):
    """Valid ids that the damaged file holds in this very order: the repair neither joined nor garbled them."""
    readings = [ids.tobytes() for ids in _readings(damaged)]
    return _are_valid(dataset, damaged, rows) and all(
        any(np.array(row, damaged.in_place.dtype).tobytes() in reading for reading in readings) for row in rows
    )


def _lie_between_marks(dataset, damaged, texts):
    """In the damaged file, which may be read as far as it goes or as far as its header says."""
    readings = (ids[:stop] for ids in _readings(damaged) for stop in (None, len(damaged.in_place)))
    return _are_valid(dataset, damaged, texts) and texts <= {text for ids in readings for text in _texts(dataset, ids)}


def _judged_by_marks(dataset, damaged, others, is_stream):
    texts = {text for row in others for text in _texts(dataset, row)} - _texts(dataset, joined(dataset.sequences))
    if not texts and (is_stream or not _is_plain(dataset)):
        return "right"
    if not texts:  # yet a document is joined to another, or has lost a mark
        return VALID_IDS_MOVED if _have_other_marks(dataset, damaged, others) else WRONG
    if not (texts := texts - _texts(dataset, _with_valid_changes(dataset, damaged))):
        return VALID_IDS_CHANGED
    is_sized = dataset.choices["layout"] in ("llmc", "npy")  # by a header
    looks_sound_or_cut = not is_sized or (damaged.lost_bytes + damaged.repeated_bytes >= 0 and any(damaged.shifts))
    was_resized = damaged.lost_bytes or any(damaged.shifts)
    is_unrecorded = was_resized and looks_sound_or_cut and _lie_between_marks(dataset, damaged, texts)
    return VALID_IDS_MOVED if is_unrecorded else WRONG


def _have_other_marks(dataset, damaged, rows):
    """A fault in the data has added or removed some, and each row is still one document."""
    is_single = all(len(_texts(dataset, row)) <= 1 for row in rows)
    return is_single and not set(damaged.faults) <= set(faults.OF_THE_INDEX) and _are_stored_so(dataset, damaged, rows)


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
    if not _are_stored_so(dataset, damaged, others):
        return WRONG
    if choices["layout"] == "datatrove" and faults.index_bit_flipped in damaged.faults and len(others) <= 2:
        return VALID_IDS_CHANGED  # its index records each boundary only once
    is_unmarked = choices["packing"] == "packed" or ("open" in choices["style"] and "BOS" not in choices["marks"])
    is_unmarked = is_unmarked or all(_could_end_anywhere(dataset, row) for row in others)
    by_whole_rows = any(shift and shift % len(dataset.sequences[0]) == 0 for shift in damaged.shifts)
    if damaged.lost_bytes + damaged.repeated_bytes < 0:
        return WRONG
    if faults.index_of_shuffled_data in damaged.faults and not _is_plain(dataset):
        return CUT_ELSEWHERE
    return VALID_IDS_MOVED if any(damaged.shifts) and (is_unmarked or by_whole_rows) else WRONG


def _swap_is_invisible(dataset, damaged):
    """Wide codes fill their dtype evenly. In a tiny vocabulary a shift by one byte undoes it, but for the marks."""
    cancels_out = dataset.vocabulary.size < 300 and damaged.shifts == [0.5]
    is_wide = dataset.choices["vocabulary"] == "wide audio codes"
    return faults.all_byte_swapped in damaged.faults and (is_wide or cancels_out)


def _repeats(dataset, kept, is_cut_at_marks):
    """Whether more was kept than there was, of sequences that were there."""
    if is_cut_at_marks:
        return len(joined(kept)) > len(joined(dataset.sequences))
    return bool(Counter(map(tuple, kept)) - Counter(map(tuple, dataset.sequences)))


def _judged_by_content(dataset, damaged, kept, is_cut_at_marks):
    if not (others := set(map(tuple, kept)) - set(map(tuple, dataset.sequences))):
        return "right"
    if _swap_is_invisible(dataset, damaged):
        return VALID_IDS_CHANGED
    if is_cut_at_marks and _is_plain(dataset) and len(kept) > 1 and set(damaged.faults) <= set(faults.OF_THE_INDEX):
        return WRONG
    if is_cut_at_marks:
        return _judged_by_marks(dataset, damaged, others, is_stream=len(kept) == 1)
    return _judged_by_index(dataset, damaged, others)


def judged(dataset, damaged, kept, is_cut_at_marks):
    outcome = _judged_by_content(dataset, damaged, kept, is_cut_at_marks)
    return REPEATED if outcome == "right" and _repeats(dataset, kept, is_cut_at_marks) else outcome
