"""How URLs are spelled. A signature covers the spelling, so what the user typed is never quoted again."""

import re
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from shardlens.wording import without_secrets

WEB = ("https://", "http://")
SCHEMES = ("hf://", "s3://", *WEB)
_PLAIN = "/:@!$&'()*+,;="  # what RFC 3986 allows in a path
_LAST_PART = re.compile(r"(?is)(.*(?:/|%2F))(.*)")  # the APIs of GCS and Firebase escape the slashes in a file's path


def is_web(path: str) -> bool:
    return path.startswith(WEB)


def split_query(path: str) -> tuple[str, str]:
    """The query keeps its question mark. Outside the web, that is a wildcard or part of a name."""
    address, mark, query = path.partition("?") if is_web(path) else (path, "", "")
    return address, mark + query


def split_name(path: str) -> tuple[str, str]:
    """The folder with its slash, and the name as it is spelled."""
    address = split_query(path)[0]
    if is_web(path) and (match := _LAST_PART.fullmatch(address)):
        return match[1], match[2]
    folder, slash, name = address.rpartition("/")
    return folder + slash, name


def decoded(spelled: str) -> str:
    """Unless that gives something that no file should be called."""
    plain = unquote(spelled, errors="surrogateescape")
    return plain if plain.isprintable() else spelled


def escaped(name: str) -> str:
    return quote(name, _PLAIN, errors="surrogateescape")


def respelled(spelled: str, name: str) -> str:
    """`name` for a URL, written like `spelled` as far as the two agree: to S3, + is a space and %2B a plus."""
    kept, is_decoded = "", decoded(spelled) != spelled
    for unit in re.findall(r"(?s)%[C-Fc-f]\w(?:%[89ABab]\w)+|%\w\w|.", spelled):
        if not name.startswith(plain := decoded(unit) if is_decoded else unit):
            break
        kept, name = kept + unit, name[len(plain) :]
    return kept + escaped(name)


def public(url: str) -> str:
    """Without its password and query."""
    return without_secrets(split_query(url)[0])


def address(url: str) -> str:
    """The same for every spelling of one file's URL, however it is signed."""
    return decoded(public(url)) if is_web(url) else url


def sendable(url: str) -> str:
    """With only those characters escaped that a request can't hold, such as spaces."""
    parts, safe = urlsplit(url), _PLAIN + "%?[]{}|^`\\"
    login, at, host = parts.netloc.rpartition("@")
    host = host if host.isascii() else host.encode("idna").decode()
    path, query = (quote(text, safe, errors="surrogateescape") for text in (parts.path, parts.query))
    return urlunsplit((parts.scheme, login + at + host, path, query, ""))
