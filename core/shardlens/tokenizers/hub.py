"""All the tokenizer files of one commit, from the Hugging Face Hub or from its local cache."""

import errno
from collections.abc import Sequence
from typing import Literal

from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.storage.network import hub_client
from shardlens.tokenizers.hub_requests import MAIN, Failed, Repository, Tip
from shardlens.tokenizers.snapshots import COMMIT, Snapshot

# When the Hub is asked: never; for what the cache lacks, if it answers at once or however late; or also where a
# branch stands today.
Asking = Literal["never", "if-prompt", "if-lacking", "always"]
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


@frozen
class Wanted:
    repository: str
    revision: str = MAIN
    has_known_marks: bool = False  # they come from the catalogue, and not from its configuration

    def __str__(self) -> str:
        return self.repository if self.revision == MAIN else f"{self.repository}@{self.revision}"

    def is_served_by(self, cached: Snapshot) -> bool:
        return cached.seems_whole or (self.has_known_marks and cached.has("tokenizer.json"))


_settled: dict[tuple[object, ...], Snapshot] = {}  # a process keeps to one commit, however often it loads a name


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


def _tip(wanted: Wanted, is_hurried: bool) -> Tip:
    from huggingface_hub import errors

    try:
        found = Repository(wanted.repository, is_hurried).tip(wanted.revision)
    except Failed as failed:
        if isinstance(failed.error, errors.GatedRepoError):
            raise _gated(wanted) from failed
        if isinstance(failed.error, errors.RevisionNotFoundError):
            raise _Refused(
                f"{wanted.repository} has no branch, tag or commit '{wanted.revision}'.", "Check what follows the @."
            ) from failed
        if failed.status in _REFUSALS or isinstance(failed.error, errors.RepositoryNotFoundError):
            raise _refused(wanted) from failed
        is_silent = failed.error and not failed.status
        why, fix = ("can't be reached", "Connect once") if is_silent else (f"answers {failed.message}", "Try again")
        raise _NoAnswer(
            f"The tokenizer {wanted} is not in the local cache, and the Hub {why}.", f"{fix}, or {_HOW_OFFLINE}", True
        ) from failed
    if not found:
        raise _refused(wanted)
    return found


def _fill(snapshot: Snapshot, tip: Tip, is_hurried: bool) -> None:
    repository = Repository(snapshot.repository, is_hurried)
    tip = repository.pinned(tip)
    names = repository.files(tip, snapshot.has)
    snapshot.record_files(names)
    if lacking := [name for name in names if not snapshot.has(name)]:
        with snapshot.keeping(tip.revision):
            for name in lacking:
                repository.download(tip, name)
        repository.require_unmoved(tip)
    if snapshot.lacking:  # a listing that another program cached has it
        raise Failed(f"HTTP 404 for {snapshot.lacking[0]}")


def _unfetched(wanted: Wanted, failure: Failed | OSError) -> NotMistyped:
    from huggingface_hub import errors

    error, why = (failure.error, failure.message) if isinstance(failure, Failed) else (failure, failure.strerror)
    if isinstance(error, errors.GatedRepoError):
        return _gated(wanted)
    if getattr(error, "errno", None) in (errno.EACCES, errno.EROFS):
        return _Barred(
            f"The tokenizer {wanted} can't be saved, since the Hub's cache is read-only.",
            f"Set HF_HOME to a folder of your own; or {_HOW_OFFLINE}",
        )
    return NotMistyped(
        f"Not all files of the tokenizer {wanted} could be fetched ({why}).", f"Try again; or {_HOW_OFFLINE}", True
    )


def _download(wanted: Wanted, cached: Snapshot | None, usable: Snapshot | None, asking: Asking) -> Snapshot:
    hub_client.silence_logs()
    tip = _tip(wanted, is_hurried=usable is not None or asking == "if-prompt")
    fetched = Snapshot.of(wanted.repository, tip.commit)
    # Its absent files are still asked for, since a mirror's 404 may have been a slip.
    will_do = bool(usable and usable.commit == tip.commit and (wanted.has_known_marks or not usable.lacking))
    try:
        _fill(fetched, tip, is_hurried=will_do)
        # Moving the cache's branch hides the weights under the commit before from offline jobs, so it takes a reason.
        if wanted.revision != tip.commit and not (cached and fetched.has_same_tokenizer(cached)):
            fetched.become(wanted.revision)
    except (Failed, OSError) as failure:
        if not will_do:
            raise _unfetched(wanted, failure) from failure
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
                return _download(wanted, cached, usable, asking)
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
