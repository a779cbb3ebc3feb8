"""Around calls of huggingface_hub: what their failures mean, and a limit on silence, which many of them lack."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from shardlens.storage.network import replies, retries
from shardlens.storage.network.replies import Reply

_COMMIT_PATIENCE = 5  # times the usual silence: the Hub checks every file before it answers
_WATCH_SECONDS = 0.1  # well within the second that the client pauses before it uses a new session
_hooking = threading.Lock()


def silence_logs() -> None:
    """It would log each of its retries."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)


def _response(error: BaseException) -> Any:
    responses = (getattr(cause, "response", None) for cause in retries.causes(error))
    return next((response for response in responses if response is not None), None)


def status_of(error: BaseException) -> int | None:
    return getattr(_response(error), "status_code", None)


def rate_limit_wait(headers: Mapping[str, str]) -> int:
    """The seconds until a quota that is used up is renewed, or else 0."""
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    limit = parse_ratelimit_headers(headers)
    return limit.reset_in_seconds if limit and not limit.remaining else 0


def setback_of(error: BaseException) -> retries.Setback | None:
    """For `retries.patiently`, if the Hub's answer is one that may pass."""
    if (response := _response(error)) is None:
        return None
    failure = replies.failure(str(response.url), Reply.of(response.status_code, response.headers), "")
    if not isinstance(failure, retries.Setback):
        return None
    return retries.Setback(f"HTTP {response.status_code}", wait=failure.wait or rate_limit_wait(response.headers))


@contextmanager
def limited_silence() -> Iterator[None]:
    """Meanwhile, no request of the client waits longer for a byte than `retries.timeout` allows.

    This is a hook on the session, since some calls override a session's timeout with none, and since a program's own
    `set_client_factory` could not be restored. The client replaces its session after a failed connection.
    """
    from huggingface_hub import get_session

    seconds, is_over, hooked = retries.timeout(), threading.Event(), list[Any]()

    def limit(request: Any) -> None:
        most = seconds * _COMMIT_PATIENCE if request.method == "POST" and "/commit/" in request.url.path else seconds
        own = request.extensions["timeout"]
        request.extensions["timeout"] = {phase: min(wait or most, most) for phase, wait in own.items()}

    def hook() -> None:
        if (session := get_session()) not in hooked:
            hooked.append(session)
            with _hooking:  # a new list, since other threads may be going through the old one
                session.event_hooks["request"] = [*session.event_hooks["request"], limit]

    def watch() -> None:
        while not is_over.wait(_WATCH_SECONDS):
            hook()

    hook()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()
        with _hooking:
            for session in hooked:
                session.event_hooks["request"] = [it for it in session.event_hooks["request"] if it is not limit]
