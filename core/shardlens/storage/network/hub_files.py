"""Requests to the Hub, on huggingface_hub's session. Its `HfFileSystem` lists without a timeout, and hides ETags."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from shardlens.errors import Unfetched
from shardlens.storage.network import hub_client, replies, retries
from shardlens.storage.network.replies import Listed, Reply

_LOGIN = "run `hf auth login` or set HF_TOKEN"


def _parsed(url: str) -> Any:
    from huggingface_hub import parse_hf_uri

    try:
        return parse_hf_uri(url)
    except ValueError as error:
        raise retries.hopeless(url, error, "Write it as hf://datasets/OWNER/NAME/PATH.") from None


def _failure(url: str, response: Any) -> Exception:
    from huggingface_hub import errors, hf_raise_for_status

    reply = Reply.of(response.status_code, response.headers)
    response.read()
    try:
        hf_raise_for_status(response)
    except errors.GatedRepoError:
        fix = f"Accept its terms on its Hub page, then {_LOGIN}."
        return Unfetched(f"{url} is in a gated repository ({reply.status}).", fix)
    except errors.RevisionNotFoundError:
        return Unfetched(f"The revision of {url} was not found ({reply.status}).", "Check the branch, tag or commit.")
    except (errors.RepositoryNotFoundError, errors.BucketNotFoundError):
        fix = f"Check the name; for a private repository, {_LOGIN}."
        return Unfetched(f"The repository of {url} was not found, or is private ({reply.status}).", fix)
    except errors.HfHubHTTPError:
        if wait := hub_client.rate_limit_wait(response.headers):
            reply = replace(reply, headers={"retry-after": str(wait), **reply.headers})
    return replies.failure(url, reply, f"Check your token: {_LOGIN}.")


@contextmanager
def _response(url: str, address: str, headers: dict[str, str], method: str = "GET") -> Iterator[Any]:
    from huggingface_hub import get_session, is_offline_mode
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    if is_offline_mode():
        raise Unfetched(f"{url} can't be read in offline mode.", "Unset HF_HUB_OFFLINE, or open a local copy.")
    headers = {**build_hf_headers(), **headers}
    with get_session().stream(method, address, headers=headers, timeout=retries.timeout()) as response:
        if replies.is_failure(response.status_code):
            raise _failure(url, response)
        yield response


def _file_address(url: str) -> str:
    from huggingface_hub import constants, hf_hub_url

    if (place := _parsed(url)).is_bucket:
        return f"{constants.ENDPOINT}/buckets/{place.id}/resolve/{quote(place.path_in_repo)}"
    return str(hf_hub_url(place.id, place.path_in_repo, repo_type=place.type, revision=place.revision))


def _reply(response: Any, body: bytes = b"") -> Reply:
    """The Hub names the file's hash and commit before it redirects to a CDN, whose own tags may vary."""
    said = {name: value for step in (response, *response.history) for name, value in step.headers.items()}
    tag = said.get("x-linked-etag") or response.headers.get("etag") or said.get("x-repo-commit", "")
    return Reply.of(response.status_code, {**response.headers, "etag": tag}, body)


def head(url: str) -> Reply:
    with _response(url, _file_address(url), {"Accept-Encoding": "identity"}, "HEAD") as response:
        return _reply(response)


def get(url: str, span: range) -> Reply:
    headers, body = {"Range": replies.range_header(span), "Accept-Encoding": "identity"}, bytearray()
    with _response(url, _file_address(url), headers) as response:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) > len(span):  # a mirror without ranges sends the whole file
                break
        return _reply(response, bytes(body[: len(span)]))


def _page(folder: str, address: str) -> tuple[dict[str, Listed], str | None]:
    inside = _parsed(folder).path_in_repo
    with _response(folder, address, {}) as response:
        response.read()
        items = [(*item["path"].rpartition("/")[::2], item) for item in response.json()]
        found = {name: Listed(it["type"] != "file", it.get("oid")) for parent, name, it in items if parent == inside}
        return found, response.links.get("next", {}).get("url")


def is_repository(url: str) -> bool:
    return not _parsed(url).path_in_repo


def repository_of(url: str) -> str:
    return str(replace(_parsed(url), path_in_repo="").to_uri())


def listing(folder: str) -> dict[str, Listed]:
    from huggingface_hub import constants

    place, found = _parsed(folder), dict[str, Listed]()
    revision = [] if place.is_bucket else [place.revision or constants.DEFAULT_REVISION]
    inside = "".join(f"/{quote(part, safe='')}" for part in (*revision, place.path_in_repo) if part)
    address: str | None = f"{constants.ENDPOINT}/api/{place.type}s/{place.id}/tree{inside}"
    while address:
        page, address = retries.patiently(folder, partial(_page, folder, address))
        found |= page
    return found
