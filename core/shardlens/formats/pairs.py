"""What MMIDIDX and TNTIDX share: an `.idx` beside a `.bin`, which Pythia cuts into pieces."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from shardlens import storage, wording
from shardlens.errors import Refused
from shardlens.findings import Finding, finding
from shardlens.formats.format import File, Format
from shardlens.formats.recognition import other_files, other_layouts
from shardlens.formats.recognition.kinds import Kind, Nature
from shardlens.formats.tables import damage
from shardlens.shards.columns import Column
from shardlens.shards.layout import UNKNOWN, Layout
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage import Source, visits
from shardlens.storage.derived import InMemory, Joined, Piece

PIECE = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.bin")
_PIECE_BYTES = 5_000_000_000  # as Pythia cuts them
_LIKELY_LAST_PIECES = range(1, 12)  # where they are cut otherwise
_NAMED_PIECES = 4  # in a message
_NO_INDEX = Kind("a file that starts with neither MMIDIDX nor TNTIDX", Nature.IMPOSTOR, "Download or copy it again.")
_DTYPE_CODES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 6: "<f8", 7: "<f4", 8: "<u2", 9: "<u4", 10: "<u8"}


class DataRefused(Refused):
    """The index was fetched and the ids were not. `index` is the shard as far as it got."""

    index: Shard


def dtype_of_code(code: int) -> Dtype | None:
    return np.dtype(_DTYPE_CODES[code]) if code in _DTYPE_CODES else None


def code_of_dtype(dtype: Dtype) -> int:
    return next(code for code, name in _DTYPE_CODES.items() if np.dtype(name) == dtype)


def stem_of(path: str) -> str:
    """The name that a pair's index, data and pieces share."""
    name = storage.file_name(path)
    piece = PIECE.fullmatch(name)
    return piece[1] if piece else name.rpartition(".")[0] or name


def index_beside(path: str) -> Source | None:
    if not storage.file_name(path).lower().endswith(".bin"):
        return None
    return storage.find_if_given(_index_path(path))


def _index_path(path: str) -> str:
    return storage.sibling(path, stem_of(path) + (".IDX" if storage.file_name(path).endswith(".BIN") else ".idx"))


def unavailable_index(path: str, index: str | None = None) -> Finding | None:
    """Where the server won't say whether some ids have an index. `index` is its path, unless that ends in `.idx`."""
    index = index or _index_path(path)
    if not storage.is_url(path) or (refusal := storage.refusal_of(index)) is None:
        return None
    visits.do_without(index, refusal)
    name = storage.file_name(index)
    message = (
        f"{name} could not be fetched: {refusal.why}. If it exists, {storage.file_name(path)} was not checked "
        "against it, and may be cut short."
    )
    advice = f"Give the URL of {name} too, or get access to it."
    return finding("index-unavailable", message, advice, file=name, why=refusal.why)


def _first_remote_piece(path: str, stem: str, expected: int) -> list[str]:
    """Web servers seldom list a folder, and some buckets don't, so ask for the likely names."""
    names = (f"{stem}-00000-of-{last:05}.bin" for last in (expected // _PIECE_BYTES, *_LIKELY_LAST_PIECES))
    return list(islice((name for name in names if storage.find_if_given(storage.sibling(path, name))), 1))


def _pieces(path: str, stem: str, seen: str | None, expected: int) -> list[Source | None]:
    """`of-00020` names the last piece, so there are 21."""
    listed = [seen] if seen else [*map(storage.file_name, storage.starting_with(storage.sibling(path, f"{stem}-")))]
    if not listed and storage.is_url(path):
        listed = _first_remote_piece(path, stem, expected)
    last = next((match[3] for name in listed if (match := PIECE.fullmatch(name)) and match[1] == stem), None)
    names = [f"{stem}-{number:05}-of-{last}.bin" for number in range(int(last) + 1)] if last else []
    return [storage.find(storage.sibling(path, name)) for name in names]


def with_data(shard: Shard, path: str) -> Shard:
    """Attach the `.bin`, whole or in pieces, to a shard that holds only its index so far."""
    try:
        shard = _attached(shard, path)
    except Refused as refusal:
        message = f"The ids of {shard.path} could not be fetched. {refusal.message}"
        error = DataRefused(message, f"Give the URL of {shard.stem}.bin too. {refusal.fix}", why=refusal.why)
        error.index = shard
        raise error from None
    if shard.dtype.kind == "f":  # with a single sequence the pointers say nothing, and the size tells the floats apart
        other = np.dtype("<f8" if shard.width == 4 else "<f4")
        if shard.tokens and shard.data.size == shard.tokens * other.itemsize:
            shard = shard.with_ids(dtype=other)
    # Ids can spell any signature by chance, so only a .bin of the wrong size is a suspect.
    suspect = shard.data.size != (shard.tokens or 0) * shard.width and shard.width > 1
    if suspect and (defect := other_files.recognise(shard.data)):
        earlier = [found for found in shard.defects if found.code != defect.code]
        return replace(shard, defects=(*earlier, defect)).with_ids(data=InMemory.of(shard.data.name, b""))
    return shard


def _attached(shard: Shard, path: str) -> Shard:
    given_name = storage.file_name(path)
    bin_name = given_name if given_name.lower() == f"{shard.stem}.bin".lower() else f"{shard.stem}.bin"
    bin_path = storage.sibling(path, bin_name)
    if whole := storage.find_if_given(bin_path) or _other_case(path, shard.stem):
        return replace(shard, files=(*shard.files, whole)).with_ids(data=whole)
    name = wording.without_secrets(bin_path)
    found = _pieces(
        path, shard.stem, given_name if PIECE.fullmatch(given_name) else None, shard.byte_at(shard.tokens or 0)
    )
    present = [piece for piece in found if piece]
    if not present:
        if refusal := storage.refusal_of(bin_path):
            raise refusal
        defect = damage.missing(bin_name, f"{storage.file_name(shard.path)} holds only the lengths, not the ids")
        return shard.with_ids(data=InMemory.of(name, b"")).with_defect(defect)
    return _joined(replace(shard, files=(*shard.files, *present)), name, found, present)


def _other_case(path: str, stem: str) -> Source | None:
    return None if storage.is_url(path) else storage.find(storage.sibling(path, f"{stem}.BIN"))


def _joined(shard: Shard, name: str, found: list[Source | None], present: list[Source]) -> Shard:
    """All pieces but the last are equally long, so a lost or cut one leaves a gap of known size."""
    expected = (shard.tokens or 0) * shard.width
    if sum(piece.size for piece in present) == expected:
        return shard.with_ids(data=Joined.of(name, [Piece(piece, 0, piece.size) for piece in present]))
    full = max(piece.size for piece in present)
    if found[-1] and len(found) > 1 and (expected - found[-1].size) % (len(found) - 1) == 0:
        full = max(full, (expected - found[-1].size) // (len(found) - 1))
    pieces: list[Piece] = []
    gaps, absent, cut = [], list[str](), list[str]()
    for number, piece in enumerate(found):
        have = piece.size if piece else 0
        want = full if number < len(found) - 1 else have or max(0, expected - number * full)
        pieces += [Piece(piece, 0, have), Piece(None, 0, want - have)]
        if want > have:
            gaps.append(((number * full + have) // shard.width, -(-(number * full + want) // shard.width)))
        if piece is None:
            absent.append(f"{shard.stem}-{number:05}-of-{len(found) - 1:05}.bin")
        elif want > have:
            cut.append(storage.file_name(piece.name))
    defects = list(shard.defects)
    if absent:
        named = ", ".join(absent[:_NAMED_PIECES])
        message = f"{named}: {len(absent)} of the {len(found)} pieces of {shard.stem}.bin missing."
        advice = f"Download what is missing; of-{len(found) - 1:05} names the last piece, not the count."
        defects.append(finding("file-missing", message, advice, missing=absent))
    if cut:
        message = f"{', '.join(cut[:_NAMED_PIECES])}: shorter than the {full:,} bytes of the other pieces."
        defects.append(finding("bin-truncated", message, "Download these pieces again.", files=cut))
    return replace(shard, gaps=tuple(gaps), defects=tuple(defects)).with_ids(data=Joined.of(name, pieces))


def index_cut(index: Source, expected: int | None) -> Finding:
    of = f" of the {expected:,} that its header calls for" if expected else ", less than a whole header"
    message = f"{storage.file_name(index.name)} has {wording.count(index.size, 'byte')}{of}."
    return finding("idx-truncated", message, "Copy it again.", actual_bytes=index.size, expected_bytes=expected)


def inconsistent(index: Source, what: str, **evidence: object) -> Finding:
    found = finding("idx-inconsistent", f"{storage.file_name(index.name)} {what}.", "Copy it again.")
    return replace(found, evidence=evidence)


def without_index(index: Source, layout: Layout, defect: Finding, dtype: Dtype | None = None) -> Shard:
    """What is left of a pair whose index tells nothing: the ids, as one run."""
    ids = Column(index, dtype or np.dtype("<u2"))
    return Shard(index.name, layout, (ids,), (index,), defects=(defect,), width_evidence=None if dtype else "")


def is_cut_magic(magic: bytes, file: File) -> bool:
    return file.has_extension(".idx") and magic.startswith(file.source.head(len(magic)))


def _read_unknown_index(file: File) -> Shard:
    index = file.source
    if index.head(len(other_layouts.HUFFMAN_MAGIC)) == other_layouts.HUFFMAN_MAGIC:  # a healthy pair, of another kind
        raise other_layouts.HUFFMAN.refusal(index.name)
    defect = other_files.recognise(index) or _NO_INDEX.fault(index)
    return with_data(without_index(index, UNKNOWN, defect), file.path)


FORMAT = Format(_read_unknown_index, (".idx", ".bin"), claims=lambda file: file.has_extension(".idx"))
