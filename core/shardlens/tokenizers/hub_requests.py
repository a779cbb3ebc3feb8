"""Which files a tokenizer has on the Hub, and their download. Only `/resolve/` is asked, as every mirror serves it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from shardlens.errors import ShardlensError, Unfetched
from shardlens.frozen import frozen
from shardlens.storage.network import hub_client, retries
from shardlens.tokenizers.snapshots import COMMIT, MAIN_FILES, tokenizer_files

Result = TypeVar("Result")
MAIN = "main"
_CONNECT_TIMEOUT = 5  # seconds: short, and with no retry, since many machines have no network
_TIMEOUT_IF_CACHED = 2
_MOVED = "its branch moved meanwhile"


class Failed(ShardlensError):
    """`message` is the cause alone, and `error` the client's own, if it is one."""

    def __init__(self, why: str, error: Exception | None = None) -> None:
        super().__init__(why)
        self.error, self.status = error, hub_client.status_of(error) if error else None


@frozen
class Tip:
    """Where a revision stands, and a file that it has."""

    revision: str
    commit: str
    file: str


@frozen
class Repository:
    name: str
    is_hurried: bool  # the cache will do, or the work can do without, so the Hub gets one short try

    def _ask(self, request: Callable[[], Result], is_retried_by_client: Callable[[Exception], bool]) -> Result:
        def attempt() -> Result:
            try:
                return request()
            except Exception as error:  # offline mode, the disk, and whatever the HTTP client raises
                if not (self.is_hurried or is_retried_by_client(error)) and (setback := hub_client.setback_of(error)):
                    raise setback from error
                status = hub_client.status_of(error)
                why = f"HTTP {status}" if status else getattr(error, "strerror", None) or "no answer"
                raise Failed(why, error) from error

        try:
            return retries.patiently(self.name, attempt)
        except Unfetched as error:
            raise Failed(error.why) from None

    def _commit_with(self, file: str, revision: str) -> str | None:
        """None if there is no such file, which only a 404 says."""
        from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

        wait = constants.HF_HUB_ETAG_TIMEOUT
        timeout: Any = _TIMEOUT_IF_CACHED if self.is_hurried else (min(wait, _CONNECT_TIMEOUT), wait, wait, wait)
        try:
            found = self._ask(
                lambda: get_hf_file_metadata(hf_hub_url(self.name, file, revision=revision), timeout=timeout),
                lambda _: False,
            )
        except Failed as failed:
            is_about_more = isinstance(failed.error, (errors.RepositoryNotFoundError, errors.RevisionNotFoundError))
            if failed.status == 404 and not is_about_more:
                return None
            raise
        if not COMMIT.fullmatch(found.commit_hash or ""):
            raise Failed("no commit in X-Repo-Commit")
        return found.commit_hash

    def _tip(self, revision: str) -> Tip | None:
        tips = (Tip(revision, commit, file) for file in MAIN_FILES if (commit := self._commit_with(file, revision)))
        return next(tips, None)

    def tip(self, revision: str) -> Tip | None:
        """None if it has no tokenizer. A mirror that knows only branches has a commit if the main one is there."""
        try:
            found = self._tip(revision)
        except Failed as failed:
            if failed.status == 404 and (found := self._as_branch(revision)):
                return found
            raise
        if found and COMMIT.fullmatch(revision) and found.commit != revision:
            raise Failed(f"the commit {found.commit} in its place")
        return found or self._as_branch(revision)

    def _as_branch(self, revision: str) -> Tip | None:
        found = self._tip(MAIN) if COMMIT.fullmatch(revision) else None
        return found if found and found.commit == revision else None

    def pinned(self, tip: Tip) -> Tip:
        """With the commit as its revision, unless a mirror knows only the branch."""
        try:
            is_known = tip.revision == tip.commit or self._commit_with(tip.file, tip.commit) == tip.commit
        except Failed as failed:
            if failed.status != 404:
                raise
            is_known = False
        return replace(tip, revision=tip.commit) if is_known else tip

    def _has(self, tip: Tip, file: str) -> bool:
        if (commit := self._commit_with(file, tip.revision)) not in (None, tip.commit):
            raise Failed(_MOVED)
        return commit is not None

    def files(self, tip: Tip, is_cached: Callable[[str], bool]) -> list[str]:
        found = tokenizer_files(lambda file: file == tip.file or is_cached(file) or self._has(tip, file))
        self.require_unmoved(tip)  # a mirror's 404 names no commit
        return found

    def require_unmoved(self, tip: Tip) -> None:
        if tip.revision != tip.commit and not self._has(tip, tip.file):
            raise Failed(_MOVED)

    def download(self, tip: Tip, file: str) -> None:
        from huggingface_hub import errors, hf_hub_download
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

        def is_retried_by_client(error: Exception) -> bool:
            """All but a server's error in the download itself."""
            return not isinstance(error, errors.HfHubHTTPError) or error.response.status_code < 500

        with disable_progress_bars():
            path = self._ask(partial(hf_hub_download, self.name, file, revision=tip.revision), is_retried_by_client)
        if Path(str(path)).parent.name != tip.commit:
            raise Failed(_MOVED)
