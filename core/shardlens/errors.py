"""The one exception that users are meant to see."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from shardlens.phrases import Part, Phrase, joined


class ShardlensError(Exception):
    """A command could not do its job. `message` names the cause and `fix` says what to do.

    `passing` marks a cause outside the command, such as a full disk, after which it can resume.
    """

    def __init__(self, message: str, fix: str = "", passing: bool = False) -> None:
        super().__init__(message, fix, passing)
        self.passing = passing
        self.message = message
        self.fix = fix

    @property
    def text(self) -> Phrase:
        return joined([self.message, self.fix], " ")

    def __str__(self) -> str:
        return f"{self.text}"


class Undecodable(ShardlensError):
    """Part of a file whose ids are stored encoded is damaged."""


class NoVerdict(ShardlensError):
    """What is there is not something that shardlens reads, so nothing is said of its health."""


class Unfetched(ShardlensError):
    """A request failed, which says nothing of the data, nor of whether the file is there. `why` is the cause alone."""

    def __init__(self, message: str, fix: str = "", passing: bool = True, why: str = "") -> None:
        super().__init__(message, fix, passing)
        self.why = why or message.removesuffix(".")


class Refused(Unfetched):
    """The server will not give this file. Some say so of every file that is not there."""


_SYSTEM_FIXES = {
    errno.ENOSPC: "Free some space, then run the same command again: a job resumes.",
    errno.EDQUOT: "Free some of your quota, then run the same command again: a job resumes.",
    errno.EFBIG: "Write to a file system that allows larger files, or split the output.",
    errno.EACCES: "Ask its owner for access, or use another path.",
    errno.EROFS: "Write somewhere else.",
}


@contextmanager
def system_errors() -> Iterator[None]:
    """Turn the operating system's refusals into a `ShardlensError`."""
    try:
        yield
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        fix = _SYSTEM_FIXES.get(error.errno or 0, "Check the path and try again.")
        raise ShardlensError(f"{where}{error.strerror or error}.", fix, passing=True) from error


def how_to_install(extra: str) -> str:
    return f"In the shardlens checkout, run: pip install '.[{extra}]'"


def missing_extra(what: Part, extra: str) -> ShardlensError:
    return ShardlensError(joined([what, f" needs the '{extra}' extra, which is not installed."]), how_to_install(extra))
