"""Requests to S3 through s3fs: with the user's credentials, and without them where those don't help."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

from shardlens.errors import Refused, Unfetched, missing_extra
from shardlens.storage import urls, visits
from shardlens.storage.network import replies, retries
from shardlens.storage.network.replies import Absent, Listed, Reply

Result = TypeVar("Result")
_BAD_KEYS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken", "InvalidClientTokenId"}
_NETWORK = {"HTTPClientError", "ConnectionError", "IncompleteReadError"}  # botocore's other errors are of its settings
_WHERE = "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
_OR_ABSENT = "A bucket that can't be listed gives this answer for a wrong name too."


@lru_cache(maxsize=2)
def _client(anonymous: bool, process: int, command: str) -> Any:
    """A new one for each command, because it keeps the credentials and the endpoint that it started with."""
    import fsspec

    stated = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    limits = {"connect_timeout": retries.timeout(), "read_timeout": retries.timeout()}
    config = {**stated, **limits, "retries": {"total_max_attempts": 1}}
    options = {"anon": True} if anonymous else {}
    try:
        system = fsspec.filesystem("s3", skip_instance_cache=True, config_kwargs=config, **options)
    except ImportError:
        raise missing_extra("Reading s3:// paths", "s3") from None
    system.retries = 1
    return system


def _reply(response: Any, body: bytes = b"") -> Reply:
    return Reply.of(response["ResponseMetadata"]["HTTPStatusCode"], response["ResponseMetadata"]["HTTPHeaders"], body)


def _explained(url: str, error: Exception, fix: str) -> Exception:
    kinds, name = retries.kinds(error), urls.public(url)
    answers = (getattr(cause, "response", None) for cause in retries.causes(error))
    if (answer := next((found for found in answers if isinstance(found, dict)), None)) is None:
        is_setting = "BotoCoreError" in kinds and not kinds & _NETWORK
        is_hopeless = is_setting or isinstance(error, ValueError)
        return retries.hopeless(url, error, "Check the address, and your AWS settings.") if is_hopeless else error
    code, reply = answer["Error"].get("Code") or "", _reply(answer)
    if code == "NoSuchBucket":
        return Unfetched(f"The bucket of {name} was not found (404 NoSuchBucket).", "Check its name and the endpoint.")
    if code in _BAD_KEYS:
        why = f"your credentials were rejected ({reply.status} {code})"
        return Refused(f"Access to {name} was denied: {why}.", f"Correct or renew them: {_WHERE}.", why=why)
    return replies.failure(url, reply, fix, "" if code.isdecimal() else code)


def _asked(url: str, request: Callable[[Any], Result]) -> Result:
    """A public bucket serves anyone, but not a request with keys that are stale or belong to another service."""
    refusal, fix = None, f"Check what your credentials allow ({_WHERE}). {_OR_ABSENT}"
    for anonymous in (False, True):
        system = _client(anonymous, os.getpid(), visits.latest_mark())
        try:
            return request(system)
        except Exception as error:  # noqa: BLE001 - s3fs turns botocore's errors into many of Python's
            if "NoCredentialsError" in retries.kinds(error):
                fix = f"No credentials were found, and it is not public. Set {_WHERE}. {_OR_ABSENT}"
                continue
            explained = _explained(url, error, fix)
        if not isinstance(explained, Refused):
            raise explained
        refusal = refusal or explained
    assert refusal is not None  # an anonymous request needs no credentials
    raise refusal


def _call(system: Any, method: str, url: str, **parameters: object) -> Any:
    bucket, key, version = system.split_path(url)
    version_id = {"VersionId": version} if version else {}
    return system.call_s3(method, Bucket=bucket, Key=key, **version_id, **system.req_kw, **parameters)


async def _body(response: Any, most: int) -> bytes:
    async with response["Body"]:
        return bytes(await response["Body"].read()) if response.get("ContentLength", 0) <= most else b""


def _get(url: str, span: range, system: Any) -> Reply:
    from fsspec.asyn import sync

    try:
        response = _call(system, "get_object", url, Range=replies.range_header(span))
    except OSError as error:
        answer = getattr(error.__cause__, "response", None)
        if isinstance(answer, dict) and _reply(answer).status == replies.UNSATISFIABLE:
            return _reply(answer)
        raise
    return _reply(response, sync(system.loop, _body, response, len(span)))


def head(url: str) -> Reply:
    return _asked(url, lambda system: _reply(_call(system, "head_object", url)))


def get(url: str, span: range) -> Reply:
    """Unlike HEAD's, a refusal of GET has a body, which tells a wrong key from a private file or a missing bucket."""
    if not url.removeprefix("s3://").partition("/")[2]:
        raise Absent(f"{url} is a bucket, not a file.")
    return _asked(url, partial(_get, url, span))


def listing(folder: str, start: str) -> dict[str, Listed]:
    """The names that start so. s3fs's `glob` takes a listing that failed for an empty one."""
    bucket, _, prefix = folder.removeprefix("s3://").partition("/")
    wanted = {"Bucket": bucket, "Prefix": prefix + start, "Delimiter": "/"}
    found: dict[str, Listed] = {}

    def next_page(system: Any) -> Any:
        return system.call_s3("list_objects_v2", **wanted, **system.req_kw)

    while True:
        page = retries.patiently(folder, partial(_asked, folder, next_page))
        found |= {item["Prefix"][len(prefix) : -1]: Listed(is_folder=True) for item in page.get("CommonPrefixes", ())}
        found |= {item["Key"][len(prefix) :]: Listed(is_folder=False) for item in page.get("Contents", ())}
        if not page.get("IsTruncated"):
            return {name: item for name, item in found.items() if name}  # consoles mark a folder with an empty key
        wanted["ContinuationToken"] = page["NextContinuationToken"]
