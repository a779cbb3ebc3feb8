"""Upload tokenized splits to the Hub as a dataset, in one commit."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from shardlens import storage, wording
from shardlens.errors import ShardlensError
from shardlens.phrases import phrase
from shardlens.storage import Source, hub_records
from shardlens.storage.hashing import hashing
from shardlens.storage.memory import remembering
from shardlens.storage.network import hub_client, retries
from shardlens.transforms.recipes import hub_card
from shardlens.transforms.recipes.hub_dataset import HubDataset, Rows, place

# Set around a call, so that a token is never among a job's arguments, which are stored.
access_token: ContextVar[str | None] = ContextVar("access_token", default=None)
_SPLIT_NAME = re.compile(r"(?!all$)\w+(\.\w+)*")  # what `datasets` accepts
_CONFLICTS, _ATTEMPTS = (409, 412), 4  # another commit is under way, or has come since the dataset was read
_MOST_NAMED = 40  # files in a note
_IF_SILENT = "Check the network, or allow more seconds with SHARDLENS_TIMEOUT."


class _Failed(ShardlensError):
    """A request to the Hub, as against a refusal of ours."""


@contextmanager
def _hub(failure: str, fix: str, fix_if_silent: str = "") -> Iterator[Any]:
    from huggingface_hub import HfApi

    hub_client.silence_logs()
    try:
        with hub_client.limited_silence():
            yield HfApi(token=access_token.get())
    except ShardlensError:
        raise
    except Exception as error:  # noqa: BLE001 - the Hub client passes on whatever its HTTP client raises
        if retries.timed_out(error):
            raise _Failed(f"{failure} (the Hub did not answer in time).", f"{_IF_SILENT} {fix_if_silent}") from None
        status = hub_client.status_of(error)
        raise _Failed(f"{failure} ({f'HTTP {status}' if status else type(error).__name__}).", fix) from None


@remembering(4096)  # the files are compared before the work and after it
def _has_hash(file: Source, expected: str) -> bool:
    with hashing({file: hub_records.algorithms(expected, file.size)}, 1) as running:
        return expected in running.digests()[file].values()


def _is_copy(remote: Any, local: Path | None) -> bool:
    file = storage.find(str(local)) if local else None
    expected = remote.lfs.sha256 if remote.lfs else remote.blob_id
    return file is not None and file.size == remote.size and _has_hash(file, expected)


def _is_of(split: str, name: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(split)}-\d{{5,}}\.parquet", name))


def _named(files: Sequence[str]) -> str:
    more = f" and {len(files) - _MOST_NAMED:,} more, up to {files[-1]}" if len(files) > _MOST_NAMED else ""
    return wording.one_line(", ".join(files[:_MOST_NAMED]) + more)


def _stakes(dataset: HubDataset, files: Iterable[str]) -> set[tuple[str, str, bool]]:
    """Each file, its content, and whether it would be lost."""
    return {(file, dataset.files[file].blob_id, file in dataset.doomed) for file in files}


@dataclass
class Upload:
    repository: str
    private: bool
    rows: Rows
    folder: Path  # of the local result
    # What --overwrite covers: the stakes that `prepare` saw. None without it.
    _approved: set[tuple[str, str, bool]] | None = field(default=None, init=False)

    def _commit_of(self, hub: Any, name: str) -> str:
        """Creating a repository leaves one that exists as it is, so its visibility must be asked for."""
        found = hub.dataset_info(name)
        if self.private and not found.private:
            raise ShardlensError(
                f"The dataset {name} exists and is public, "
                + phrase("so an upload with {@private} would publish the rows."),
                "Make it private in its settings on the Hub, or upload to a new name.",
            )
        return str(found.sha)

    def _read(self, hub: Any, name: str, files: Iterable[Path] = ()) -> HubDataset:
        dataset = HubDataset(hub, name, self._commit_of(hub, name), self.rows)
        dataset.require_room([file.name for file in files] or [f"{split}-00000.parquet" for split in self.rows.splits])
        return dataset

    def _create(self, hub: Any) -> str:
        made = hub.create_repo(self.repository, repo_type="dataset", private=self.private or None, exist_ok=True)
        return str(made.repo_id)

    def _losses(self, dataset: HubDataset) -> Iterator[str]:
        for split, files in dataset.taken.items():
            ours = [file for file in files if _is_of(split, file.removeprefix(place("")))]
            start = f"{dataset.name} has a split {split}. " + phrase("With {@overwrite}, the upload")
            if ours:
                yield start + f" replaces these, or deletes those past the new last file: {_named(ours)}."
            if others := sorted(dataset.doomed.intersection(files) - set(ours)):
                yield start + f" deletes {_named(others)}."
            if left := sorted(set(files) - dataset.doomed):
                yield start + f" keeps these files, but they stop loading as that split: {_named(left)}."
        if other := dataset.only_config:
            yield f"The new splits become the default of {dataset.name}; its configuration {other} then needs its name."
        if hub_card.FILE in dataset.files:
            yield f"The upload updates the splits and sizes in {hub_card.FILE} of {dataset.name}, and keeps the rest."

    def notes(self) -> list[str]:
        """What the upload will replace and delete. This only reads, and refuses what the upload would."""
        from huggingface_hub import errors

        if unfit := [split for split in self.rows.splits if not _SPLIT_NAME.fullmatch(split)]:
            raise ShardlensError(
                f"A dataset with a split named '{unfit[0]}' would not load.",
                "Name it with letters, digits and underscores only, and not 'all'.",
            )
        unknown = f"What the upload replaces is not known in advance, since {self.repository} could not be read"
        try:
            with _hub(unknown, "") as hub:
                name = self.repository if "/" in self.repository else f"{hub.whoami()['name']}/{self.repository}"
                try:
                    return list(self._losses(self._read(hub, name)))
                except errors.RepositoryNotFoundError:
                    return [f"The upload creates the dataset {name}, unless it exists and this login can't see it."]
        except _Failed as error:  # a form's preview has no token, and `prepare` asks again
            return [error.message]

    def _require_replaceable(self, dataset: HubDataset, local: Iterable[Path], is_final: bool) -> None:
        """Unless --overwrite covers it, a split may only be there already as a copy of ours."""
        ours = {place(file.name): file for file in local}
        for split, files in dataset.taken.items():
            if _stakes(dataset, files) <= (self._approved or set()):
                continue
            is_short = is_final and len(files) < sum(_is_of(split, file.name) for file in ours.values())
            if is_short or not all(_is_copy(dataset.files[file], ours.get(file)) for file in files):
                kept = "The local result is kept. " if is_final else ""
                changed = "" if self._approved is None else ", which has changed since this job began"
                raise ShardlensError(
                    f"{dataset.name} already has a split {split}{changed}: {_named(files)}.",
                    kept + phrase("To replace that split, {+overwrite} and start it anew."),
                )

    def prepare(self, overwrite: bool, asked: float | None) -> None:
        """Fail now, and not after hours of work. A job that was `asked` for earlier replaces nothing newer."""
        from huggingface_hub import CommitOperationAdd, get_token

        fix = "Run `hf auth login` or set HF_TOKEN, with a token that may write there."
        if not (access_token.get() or get_token()):
            raise ShardlensError(f"Uploading to {self.repository} needs a Hugging Face token, and there is none.", fix)
        with _hub(f"The dataset {self.repository} can't be written to", fix) as hub:
            dataset = self._read(hub, self._create(hub))
            changed = hub.dataset_info(dataset.name).last_modified if asked else None
            holds = overwrite and not (asked and changed and changed.timestamp() > asked)
            self._approved = _stakes(dataset, chain(*dataset.taken.values())) if holds else None
            probe = CommitOperationAdd(hub_card.FILE, b"\n")  # too small to be sent, but refused without write access
            hub.preupload_lfs_files(dataset.name, [probe], repo_type="dataset")
        self._require_replaceable(dataset, self.folder.glob("*.parquet"), is_final=False)

    def _by_split(self, files: Sequence[Path]) -> dict[str, list[Path]]:
        import pyarrow.parquet as pq

        found = {split: [file for file in files if _is_of(split, file.name)] for split in self.rows.splits}
        for split, members in found.items():
            if not any(pq.read_metadata(file).num_rows for file in members):
                raise ShardlensError(
                    f"The split {split} has no full row, and a dataset with an empty split would not load.",
                    phrase("Lower {@seq_len}, or choose the other splits with {@splits}."),
                )
        return found

    def _commit(self, hub: Any, dataset: HubDataset, ours: Mapping[str, Sequence[Path]]) -> str:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        places = {place(file.name): file for files in ours.values() for file in files}
        taken = {file: dataset.files[file] for file in sorted(dataset.doomed)}
        new = {path: file for path, file in places.items() if not (path in taken and _is_copy(taken[path], file))}
        if not new and all(dataset.is_made_of(it, [place(file.name) for file in ours[it]]) for it in ours):
            return f"The dataset {dataset.name} has these files already, so nothing was uploaded."
        card = CommitOperationAdd(hub_card.FILE, dataset.card_with(ours).encode())
        additions = [CommitOperationAdd(path, file) for path, file in new.items()]
        deletions = [CommitOperationDelete(path) for path in taken if path not in places]
        hub.preupload_lfs_files(dataset.name, additions, repo_type="dataset")
        self._commit_of(hub, dataset.name)  # that may have taken hours, and only the commit makes the files visible
        hub.create_commit(
            dataset.name,
            [*additions, *deletions, card],
            repo_type="dataset",
            commit_message=f"Add {', '.join(ours)}, tokenized with {self.rows.tokenizer}",
            parent_commit=dataset.commit,
        )
        return f"Uploaded to the dataset {dataset.name}."

    def push(self, files: Sequence[Path]) -> list[str]:
        from huggingface_hub import errors

        ours, fix = self._by_split(files), "The local result is kept. Run the same command again to retry the upload."
        every = [file for members in ours.values() for file in members]
        with _hub(f"The upload to {self.repository} failed", fix, fix) as hub:
            name = self._create(hub)
            for _ in range(_ATTEMPTS):
                dataset = self._read(hub, name, every)
                self._require_replaceable(dataset, every, is_final=True)
                try:
                    return [self._commit(hub, dataset, ours)]
                except errors.HfHubHTTPError as error:
                    if hub_client.status_of(error) not in _CONFLICTS:
                        raise
        raise ShardlensError(f"Others kept changing {name} during the upload, so it was not committed.", fix)
