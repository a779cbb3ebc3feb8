"""Lists of hashes as people publish them: from sha256sum, BSD's tools, PowerShell or a spreadsheet."""

import csv
import json
import re

from shardlens import storage
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.storage import Source
from shardlens.wording import without_secrets

_LARGEST = 1 << 28  # bytes; two million lines
_BY_DIGITS = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}
_BY_TAG = {
    **{name: name for name in _BY_DIGITS.values()},
    **{f"sha2{bits}": f"sha{bits}" for bits in (224, 256, 384, 512)},  # OpenSSL 3's names
    **{f"sha3{bits}": f"sha3_{bits}" for bits in (224, 256, 384, 512)},
    "blake2b": "blake2b",
}
_ALGORITHM = r"md5|sha-?(?:1|224|256|384|512)"
_LIST_NAME = re.compile(rf"(?is)(.*[._-])?(({_ALGORITHM})(sums?)?|checksums?|hashes)(\.(txt|csv|tsv))?|checklist\.chk")
_OTHER_LIST_NAME = re.compile(r"(?i)(^|[._-])(b[23]|blake\w*|sha3[_-]?\d{3}|xxh\w*)(sums?)?($|[._-])")  # same lengths
_HASH = re.compile(rf"(?i)(?:(?:{_ALGORITHM})[:=])?([0-9a-f]+)")
_LIKE_HASH = re.compile(r"(?i)[0-9a-f]{24}")
_ESCAPES = {r"\n": "\n", r"\r": "\r", r"\\": "\\"}  # in a line that sha256sum starts with a backslash
_TAGGED = re.compile(r"(?s)([\w-]+) ?\((.*)\) ?= ?([0-9A-Fa-f]+)")
_HASH_FIRST = re.compile(r"(?s)([0-9A-Fa-f]+) [ *](?!.*  )(\S.*)")  # a second wide gap is a third column
_NO_NAME = re.compile(rf"(?i)[\d.,]*|{_ALGORITHM}|-")  # a size, a column of algorithms, or standard input
_FILE_NAME = re.compile(r"(?s).*\.[A-Za-z]\w*")


@frozen
class Listed:
    parts: tuple[str, ...]  # of the file's path, as the list has it
    algorithm: str  # as hashlib calls it
    digest: str


@frozen
class HashList:
    path: str
    entries: tuple[Listed, ...]
    trouble: str | None = None  # why some of it, or all of it, is of no use


def is_list_name(name: str) -> bool:
    return bool(_LIST_NAME.fullmatch(name))


def _listed(name: str, algorithm: str | None, digest: str) -> Listed | None:
    parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
    return Listed(parts, algorithm, digest.lower()) if algorithm and parts else None


def _digest(cell: str) -> str:
    match = _HASH.fullmatch(cell)
    return match[1] if match and len(match[1]) in _BY_DIGITS else ""


def _from_cells(line: str, subject: str) -> Listed | None:
    """A hash and a name in either order, among sizes and other columns. Of several hashes, the longest."""
    for delimiter in "\t,;| ":
        cells = (
            line.split() if delimiter == " " else next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        )
        cells = [cell.strip() for cell in cells]
        if digest := max(map(_digest, cells), key=len):
            names = [cell for cell in cells if not _digest(cell) and not _NO_NAME.fullmatch(cell)]
            if delimiter == " " and names:  # a name may hold spaces, and numbers
                words = [word for word in re.finditer(r"\S+", line) if word[0] in names]
                names = [line[words[0].start() : words[-1].end()].strip("*:=\"' ")]
            name = next(filter(_FILE_NAME.fullmatch, names), names[0] if names else subject)
            return _listed(name, _BY_DIGITS[len(digest)], digest)
    return None


def _parsed(line: str, subject: str) -> Listed | None:
    if re.match(r"\\\w+ [ *(]", line):
        line = re.sub(r"\\[nr\\]", lambda escape: _ESCAPES[escape[0]], line[1:])
    if match := _TAGGED.fullmatch(line):
        return _listed(match[2], _BY_TAG.get(match[1].lower().replace("-", "")), match[3])
    if (match := _HASH_FIRST.fullmatch(line)) and not any(map(_digest, match[2].split())):
        return _listed(subject if match[2] == "-" else match[2], _BY_DIGITS.get(len(match[1])), match[1])
    try:
        return _from_cells(line, subject)
    except csv.Error:
        return None


def read(source: Source) -> HashList:
    """Lines with nothing like a hash, such as headers, are passed over. A lone hash is of the file that the list is
    named after."""
    content, name = source.head(_LARGEST), storage.file_name(source.name)
    # JSON's rule tells UTF-8 from UTF-16 for any text that starts in ASCII.
    encoding = json.detect_encoding(content)
    text = content.decode(encoding, "surrogateescape" if encoding.startswith("utf-8") else "replace")
    subject, entries, unread = name.removesuffix(".txt").rpartition(".")[0] or name, [], []
    lines = re.split(r"\r\n|[\r\n\0]", text.replace("\ufeff", ""))  # lists that were joined have a BOM each
    for number, line in enumerate(map(str.strip, lines), 1):
        if _LIKE_HASH.search(line) and not line.startswith(("#", ";", "//")):
            found = _parsed(line, subject)
            entries += [found] if found else []
            unread += [] if found else [number]
    if _OTHER_LIST_NAME.search(name) and not is_list_name(name):
        return HashList(source.name, (), "is named for another algorithm than MD5, SHA-1 or SHA-2")
    if unread:
        return HashList(source.name, tuple(entries), f"has no whole hash with a file's name on line {unread[0]:,}")
    return HashList(source.name, tuple(entries), None if entries else "holds no MD5, SHA-1 or SHA-2 hash")


def stated(path: str) -> HashList:
    """One that the user named, all of which must be readable."""
    if (source := storage.find(path)) is None:
        message = f"There is no list of hashes at {without_secrets(path)}."
        raise ShardlensError(message, phrase("Give a file, such as SHA256SUMS, with {@checksums}."))
    if (found := read(source)).trouble:
        fix = "Each line needs a hash and a file's name, as sha256sum writes them."
        raise ShardlensError(f"{found.path} {found.trouble}.", fix)
    return found
