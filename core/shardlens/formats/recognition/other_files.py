"""Files that stand where a shard should: pointers, error pages, archives, checkpoints, text, other layouts."""

import re
import struct
import zlib
from itertools import islice

from shardlens import storage
from shardlens.findings import Finding
from shardlens.formats.format import File, Format
from shardlens.formats.recognition import other_layouts
from shardlens.formats.recognition.kinds import Kind, Nature, layout
from shardlens.formats.tables import unpacking
from shardlens.phrases import phrase
from shardlens.shards.layout import UNKNOWN
from shardlens.shards.shard import Shard
from shardlens.storage import Source, pointers

_HEAD_BYTES = 4096
_SHORTEST_GZIP = 18  # its header and its trailer
_FEWEST_CHARACTERS = 6  # distinct ones; a run of one id can decode as text
_LONGEST_ERROR_MESSAGE = 1000  # longer text that says "not found" is a document
_UNPACK = "Unpack it, then check what is inside."
_AGAIN = "The download failed or needs a login; download the raw file again."
_HTML = Kind("an HTML page", Nature.FAILED_DOWNLOAD, _AGAIN)
_SERVER_ERROR = Kind("an error message from a server", Nature.FAILED_DOWNLOAD, _AGAIN)
_PICKLE = Kind("a Python pickle", Nature.IMPOSTOR, "shardlens never loads pickles. If it holds ids, save them as .npy.")
_TEXT = Kind(
    "text",
    Nature.IMPOSTOR,
    phrase("To make a shard from text, use {$tokenize}. If its bytes are the ids, give {@dtype:uint8}."),
)
_JSON_IDS = layout("JSON with arrays of numbers", 'Write a record such as {"input_ids": [1, 2]} on each line.')
_PACKED_JSON_IDS = layout("compressed JSON with arrays of numbers", _UNPACK)
_WIDE_JSON_IDS = layout("JSON with arrays of numbers in UTF-16 or UTF-32", "Save it as UTF-8, as its loaders expect.")
_PACKINGS = {**unpacking.CODECS, "zst": "zstd"}
_PACKED_JSON = re.compile(r"(?i)\.(?:jsonl?|ndjson)\.(gz|zstd?|bz2)$")
_WIDE_BOM = re.compile(rb"\xff\xfe|(\0\0)?\xfe\xff")
_JSON_NUMBERS = re.compile(
    rb'(\xef\xbb\xbf)?\s*((\[\s*)+-?\d+\s*[,\]]|[\[{].*?"\w*(ids|tokens)"\s*:\s*(\[\s*)+-?\d)', re.DOTALL
)


def _archive(name: str) -> Kind:
    return Kind(f"{name} archive", Nature.IMPOSTOR, _UNPACK)


_SIGNATURES = (
    (rb"PK\x03\x04.{26,120}data\.pkl", Kind("a PyTorch checkpoint", Nature.IMPOSTOR)),
    (rb"PK\x03\x04.\0..[\0\x08\x0c\x0e]\0", _archive("a zip")),
    (rb"\x28\xb5\x2f\xfd", _archive("a zstd")),
    (rb"\x04\x22\x4d\x18[\x40-\x7f]", _archive("an lz4")),
    (rb"\xfd7zXZ\0", _archive("an xz")),
    (rb"BZh[1-9]1AY&SY", _archive("a bzip2")),
    (rb"7z\xbc\xaf\x27\x1c", _archive("a 7z")),
    (rb".{257}ustar", _archive("a tar")),
    (rb"GGUF.\0\0\0", Kind("a GGUF model", Nature.IMPOSTOR)),
    (rb"%PDF-|\x7fELF", Kind("a document or program", Nature.IMPOSTOR)),
    (
        rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0\xe1\xee]|GIF8[79]a|RIFF....WEBP|II\*\0\x08\0\0\0|MM\0\*\0\0\0\x08"
        rb"|BM....\0{4}....[\x28\x6c\x7c]\0\0\0|P[56]\s\d+\s\d+\s\d+\s",
        Kind("an image", Nature.UNRELATED),
    ),
    (
        rb"RIFF....(WAVE|AVI )|FORM....AIF|fLaC[\0\x80]\0\0|OggS\0\x02|ID3[\x02-\x04]\0|\0\0\0.ftyp",
        Kind("audio or video", Nature.UNRELATED),
    ),
)
_LLMC_OTHERS = {
    20240522: "an llm.c evaluation file",
    20240326: "an llm.c checkpoint",
    20240803: "an llm.c checkpoint",
    20240327: "an llm.c debug dump",
    20240328: "an llm.c tokenizer dump",
}


def _is_gzip(head: bytes) -> bool:
    try:
        zlib.decompressobj(31).decompress(head, 1 << 16)
    except zlib.error:
        return False
    return len(head) >= _SHORTEST_GZIP


def _is_pickle(head: bytes) -> bool:
    """Reads opcodes and runs none. A pickle's first bytes alone are also an ordinary id."""
    if not re.match(rb"(?s)\x80[\x04\x05]\x95....\0\0\0\0|\x80[\x02\x03][]}(c\x8a]", head):
        return False
    import pickletools

    try:
        return head[2] == 0x95 or len(list(islice(pickletools.genops(head), 6))) >= 3
    except ValueError:
        return False


def _is_text(head: bytes) -> bool:
    text = head.decode(errors="replace")[:-1]
    return len(set(text)) >= _FEWEST_CHARACTERS and not re.search("[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f\ufffd]", text[:-2])


def _of_text(head: bytes) -> Kind:
    if _JSON_NUMBERS.match(head):
        return _JSON_IDS
    if re.search(rb"(?i)<!doctype html|<html|<head>|<body", head[:400]):
        return _HTML
    complaint = re.search(rb'(?i)<Error>|"error"|not found|denied|restricted|invalid username', head)
    return _SERVER_ERROR if complaint and len(head) < _LONGEST_ERROR_MESSAGE else _TEXT


def _json_in_disguise(source: Source, head: bytes) -> Kind | None:
    if (bom := _WIDE_BOM.match(head)) and _JSON_NUMBERS.match(head[bom.end() :].replace(b"\0", b"")):
        return _WIDE_JSON_IDS
    packed = _PACKED_JSON.search(storage.file_name(source.name))
    is_of_ids = packed and _JSON_NUMBERS.match(unpacking.head(source, _PACKINGS[packed[1].lower()], _HEAD_BYTES))
    return _PACKED_JSON_IDS if is_of_ids else None


def _by_content(source: Source, head: bytes) -> Kind | None:
    if found := other_layouts.by_content(source, head) or _json_in_disguise(source, head):
        return found
    if found := next((kind for signature, kind in _SIGNATURES if re.match(signature, head, re.DOTALL)), None):
        return found
    if len(head) >= 4 and (other := _LLMC_OTHERS.get(struct.unpack_from("<i", head)[0])):
        return Kind(other, Nature.IMPOSTOR)
    if _is_gzip(head):
        return _archive("a gzip")
    if _is_pickle(head):
        return _PICKLE
    return _of_text(head) if _is_text(head) else None


def _pointer(source: Source) -> Finding | None:
    return pointers.recognise(storage.file_name(source.name), source.size, source.head(_HEAD_BYTES))


def recognise(source: Source) -> Finding | None:
    """The finding for a half of a pair that is something other than ids or an index."""
    kind = _by_content(source, source.head(_HEAD_BYTES))
    return _pointer(source) or (kind.fault(source) if kind else None)


def failed_download(source: Source) -> Finding | None:
    """The finding for a pointer or an error page."""
    head = source.head(_HEAD_BYTES)
    kind = _of_text(head) if _is_text(head) else None
    return _pointer(source) or (kind.fault(source) if kind and kind.nature == Nature.FAILED_DOWNLOAD else None)


def kind_of(source: Source) -> Kind | None:
    """What a file is, if it is known to be no shard. A layout's name explains why a file is an archive or a pickle."""
    kind = _by_content(source, source.head(_HEAD_BYTES))
    return kind if kind and kind.nature != Nature.IMPOSTOR else other_layouts.by_name(source.name) or kind


def is_bystander(shard: Shard) -> bool:
    """Whether this is some other file, such as a checkpoint, and not what is left of a shard."""
    kinds = [found.evidence.get("kind") for found in shard.defects[:1] if found.code == "not-a-shard"]
    if not kinds or kinds[0] in (_HTML.name, _SERVER_ERROR.name):
        return False
    return not shard.data.size and not (shard.files and shard.layout != UNKNOWN)


def _claims(file: File) -> bool:
    if _pointer(file.source):
        return True
    if file.dtype is None:
        return kind_of(file.source) is not None
    # A stated dtype outweighs a name, and ids of one byte can spell any text.
    kind = _by_content(file.source, file.source.head(_HEAD_BYTES))
    return kind is not None and (file.dtype.itemsize > 1 or not _is_text(file.source.head(_HEAD_BYTES)))


def _read(file: File) -> Shard:
    source, kind = file.source, kind_of(file.source)
    if pointer := _pointer(source):
        return Shard.unreadable(source.name, pointer)
    assert kind is not None  # it was claimed
    if kind.nature == Nature.FAILED_DOWNLOAD or (kind.nature == Nature.IMPOSTOR and file.has_shard_extension):
        return Shard.unreadable(source.name, kind.fault(source))
    raise kind.refusal(source.name)


FORMAT = Format(_read, claims=_claims)
