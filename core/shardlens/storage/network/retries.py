"""One policy of timeouts and retries for every request. The clients' own are turned off, or they would multiply."""

import logging
import math
import os
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from time import sleep
from typing import TypeVar

from shardlens.errors import ShardlensError, Unfetched
from shardlens.storage import urls
from shardlens.wording import without_secrets

Result = TypeVar("Result")
MOST_ATTEMPTS = 8  # with pauses that double, 13 seconds: outlasts a burst of throttling, but not an outage
_CONNECT_ATTEMPTS, _SILENT_ATTEMPTS = 4, 3  # the one is mostly a mistyped host, and the other costs a timeout each
_FIRST_PAUSE, _JITTER = 0.1, 0.25  # seconds; a share, so that workers don't all come back at once
_LONGEST_WAIT = 300  # seconds for one request in all, which is the window of the Hub's rate limits
_ANNOUNCED_WAIT = 10  # seconds; a longer one would look like a hang
_TIMEOUT = "15"  # seconds without a byte, as in s3fs
_NOT_CONNECTED = {"ClientConnectorError", "ConnectError", "EndpointConnectionError"}  # aiohttp, httpx, botocore
_NO_VERDICT = "This says nothing about the data."


class Setback(Exception):
    """A failure that may pass."""

    def __init__(self, why: str, attempts: int = MOST_ATTEMPTS, wait: float = 0) -> None:
        super().__init__(why)
        self.why, self.attempts, self.wait = why, attempts, wait


def timeout() -> float:
    """For connecting, and for each wait for bytes. A download may take as long as it keeps moving."""
    stated = os.environ.get("SHARDLENS_TIMEOUT") or _TIMEOUT
    with suppress(ValueError):
        if 0 < float(stated) < math.inf:
            return float(stated)
    raise Unfetched(f"SHARDLENS_TIMEOUT is '{stated}'.", "Set it to a positive number of seconds, or unset it.")


def _date(text: str) -> datetime | None:
    from email.utils import parsedate_to_datetime

    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC)


def seconds_until(text: str, headers: Mapping[str, str]) -> float | None:
    """A date in a reply counts from the server's own clock, since ours may differ."""
    date, now = _date(text), _date(headers.get("date", "")) or datetime.now(UTC)
    return (date - now).total_seconds() if date else None


def asked_wait(headers: Mapping[str, str]) -> float:
    """`Retry-After` in seconds."""
    asked = headers.get("retry-after", "").strip()
    return float(asked) if asked.replace(".", "", 1).isdecimal() else seconds_until(asked, headers) or 0


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def kinds(error: BaseException) -> set[str]:
    """The names of its classes and of its causes', which spares importing every client."""
    return {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}


def timed_out(error: BaseException) -> bool:
    return any("Timeout" in kind for kind in kinds(error))


def _detail(error: BaseException) -> str:
    first = list(causes(error))[-1]
    return without_secrets(str(first).strip() or type(first).__name__).splitlines()[0].rstrip(".")


def hopeless(url: str, error: BaseException, fix: str = "Check the address.") -> Unfetched:
    why = _detail(error)
    return Unfetched(f"{urls.public(url)} can't be requested: {why}.", fix, why=why)


def _as_setback(error: Exception) -> Setback:
    if isinstance(error, Setback):
        return error
    if timed_out(error):
        return Setback(f"it timed out, with nothing sent for {timeout():g} s", _SILENT_ATTEMPTS)
    return Setback(_detail(error), _CONNECT_ATTEMPTS if kinds(error) & _NOT_CONNECTED else MOST_ATTEMPTS)


def patiently(url: str, request: Callable[[], Result]) -> Result:
    """Raises only `ShardlensError`, with no cause attached: a client's own error spells out the signature."""
    name, waited = urls.public(url), 0.0
    for attempt in count(1):
        try:
            return request()
        except ShardlensError as error:
            raise error from None
        except Exception as error:  # noqa: BLE001 - each client has its own exceptions
            setback = _as_setback(error)
        pause = max(setback.wait, _FIRST_PAUSE * 2 ** (attempt - 1) * random.uniform(1, 1 + _JITTER))
        if attempt >= setback.attempts or (waited := waited + pause) > _LONGEST_WAIT:
            break
        if pause > _ANNOUNCED_WAIT:
            logging.getLogger(__name__).warning("Waiting %.0f s for %s: %s.", pause, name, setback.why)
        sleep(pause)
    if waited > _LONGEST_WAIT:
        message = f"{name} was not read: {setback.why}, and asks for a wait of {setback.wait:,.0f} s."
        fix = f"{_NO_VERDICT} shardlens waits {_LONGEST_WAIT} s at most, so try again later."
    else:
        message = f"The connection failed {attempt} times while reading {name}: {setback.why}."
        fix = f"{_NO_VERDICT} Check the network and try again."
    raise Unfetched(message, fix, why=setback.why)
