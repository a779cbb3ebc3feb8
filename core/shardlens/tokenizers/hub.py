"""All the tokenizer files of one commit, from the Hugging Face Hub or from its local cache."""

import errno
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shardlens.errors import ShardlensError
from shardlens.tokenizers.snapshots import COMMIT, Snapshot, tokenizer_files

# When the Hub is asked: never, only for what the cache lacks, or also where a branch stands today.
Asking = Literal["never", "if-lacking", "always"]
MAIN = "main"
_TIMEOUT, _TIMEOUT_IF_CACHED = 5, 2  # seconds: short, and with no retry, since many machines have no network
_REFUSALS = (401, 403, 404)
_HOW_OFFLINE = "copy its files to this machine and pass their folder, or put that folder in SHARDLENS_TOKENIZERS."


class NotMistyped(ShardlensError):
    """The repository exists, so no other name is offered."""


class _Barred(NotMistyped):
    """Its files are there, but this user can't have them, however often they try."""


class _Refused(ShardlensError):
    """The Hub says that there is no such tokenizer for this user."""


class _NoAnswer(ShardlensError):
    """The Hub can't be reached, or is in trouble."""


@dataclass(frozen=True)
class Wanted:
    repository: str
    revision: str = MAIN
    has_known_marks: bool = False  # they come from the catalogue, and not from its configuration

    def __str__(self) -> str:
        return self.repository if self.revision == MAIN else f"{self.repository}@{self.revision}"

    def is_served_by(self, cached: Snapshot) -> bool:
        return cached.seems_whole or (self.has_known_marks and cached.has("tokenizer.json"))


_settled: dict[tuple[object, ...], Snapshot] = {}  # a process keeps to one commit, however often it loads a name


def _status(error: BaseException) -> int | None:
    status: int | None = getattr(getattr(error, "response", None), "status_code", None)
    return status or (_status(error.__cause__) if error.__cause__ else None)


def _refused(wanted: Wanted) -> _Refused:
    return _Refused(
        f"The Hub has no tokenizer {wanted} that you can read.",
        f"Check the name and, if it is private or gated, run `hf auth login`; or {_HOW_OFFLINE}",
    )


def _gated(wanted: Wanted) -> _Barred:
    return _Barred(
        f"The tokenizer {wanted.repository} is gated.",
        f"Accept its terms at huggingface.co/{wanted.repository} and run `hf auth login`; or {_HOW_OFFLINE}",
    )


def _resolve(wanted: Wanted, timeout: float) -> tuple[str, list[str]]:
    """The commit and its tokenizer's files. They come from its listing, so no failed request passes for an absence."""
    from huggingface_hub import HfApi, errors

    try:
        found = HfApi().model_info(wanted.repository, revision=wanted.revision, timeout=timeout)
        if not (names := tokenizer_files([file.rfilename for file in found.siblings or ()])):
            HfApi().file_exists(wanted.repository, "tokenizer.json")  # raises if gated, which is then the cause to name
    except errors.GatedRepoError as error:
        raise _gated(wanted) from error
    except errors.RevisionNotFoundError as error:
        raise _Refused(
            f"{wanted.repository} has no branch, tag or commit '{wanted.revision}'.", "Check what follows the @."
        ) from error
    except Exception as error:  # offline mode, and whatever the HTTP client raises
        if (status := _status(error)) in _REFUSALS:
            raise _refused(wanted) from error
        why, fix = (f"answers HTTP {status}", "Try again") if status else ("can't be reached", "Connect once")
        raise _NoAnswer(
            f"The tokenizer {wanted} is not in the local cache, and the Hub {why}.", f"{fix}, or {_HOW_OFFLINE}", True
        ) from error
    if not found.sha or not names:
        raise _refused(wanted)
    return found.sha, names


def _download(wanted: Wanted, cached: Snapshot | None, timeout: float) -> Snapshot:
    from huggingface_hub import HfApi, errors, snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    commit, names = _resolve(wanted, timeout)
    fix = f"Try again; or {_HOW_OFFLINE}"
    try:
        with disable_progress_bars():  # this call also records the listing, which tells a partial copy from a whole one
            folder = snapshot_download(wanted.repository, revision=commit, allow_patterns=names)
        fetched = Snapshot(wanted.repository, commit, Path(folder))
        lacking = [name for name in names if not fetched.has(name)]
        # Moving the cache's branch hides the weights under the commit before from offline jobs, so it takes a reason.
        if not lacking and not (cached and fetched.has_same_tokenizer(cached)):
            HfApi().resolve_revision(wanted.repository, revision=wanted.revision)
    except errors.GatedRepoError as error:
        raise _gated(wanted) from error
    except Exception as error:  # as above, and a cache that can't be written to
        if getattr(error, "errno", None) in (errno.EACCES, errno.EROFS):
            raise _Barred(
                f"The tokenizer {wanted} can't be saved, since the Hub's cache is read-only.",
                f"Set HF_HOME to a folder of your own; or {_HOW_OFFLINE}",
            ) from error
        why = f"HTTP {status}" if (status := _status(error)) else getattr(error, "strerror", None) or "no answer"
        raise NotMistyped(f"Not all files of the tokenizer {wanted} could be fetched ({why}).", fix, True) from error
    if lacking:  # the client returns what it has when the listing fails
        raise NotMistyped(f"{lacking[0]} of the tokenizer {wanted} could not be fetched.", fix, True)
    return fetched


def _partly_cached(wanted: Wanted, cached: Snapshot) -> NotMistyped:
    return NotMistyped(
        f"The local cache has only part of the tokenizer {wanted}: without {' and '.join(cached.lacking)} "
        "its marks are not known, and the Hub did not supply the rest.",
        f"Run this once where the Hub can be reached; or {_HOW_OFFLINE}",
        True,
    )


def _first(choices: Sequence[Wanted], asking: Asking) -> Snapshot | None:
    failures: list[ShardlensError] = []
    for wanted in choices:
        cached = Snapshot.cached(wanted.repository, wanted.revision)
        usable = cached if cached and wanted.is_served_by(cached) else None
        if usable and not usable.lacking and (asking != "always" or COMMIT.fullmatch(wanted.revision)):
            return usable
        failure: ShardlensError | None = None
        if asking != "never":
            try:
                return _download(wanted, cached, _TIMEOUT_IF_CACHED if usable else _TIMEOUT)
            except (_Refused, _Barred) as error:
                failure = error
            except _NoAnswer as error:
                failure, asking = error, "never"
        if usable:
            return usable
        if failure := _partly_cached(wanted, cached) if cached and not isinstance(failure, _Barred) else failure:
            failures.append(failure)
    if failures:
        raise failures[0]
    return None


def find(choices: Sequence[Wanted], asking: Asking) -> Snapshot | None:
    """A later choice stands in only where the one before is neither cached nor to be had. None if nothing was asked."""
    from huggingface_hub import constants

    key = (*choices, constants.ENDPOINT, constants.HF_HUB_CACHE)
    if key in _settled and _settled[key].folder.is_dir():
        return _settled[key]
    if (found := _first(choices, asking)) and asking == "always":
        _settled[key] = found
    return found
