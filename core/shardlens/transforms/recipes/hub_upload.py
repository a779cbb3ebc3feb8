"""Upload tokenized splits to the Hub as a dataset."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shardlens.errors import ShardlensError

# Set around a call, so that a token is never among a job's arguments, which are stored.
access_token: ContextVar[str | None] = ContextVar("access_token", default=None)
_DATA_FILE = re.compile(r"data/(.+)-\d{5,}\.parquet")


@contextmanager
def _hub(failure: str, fix: str) -> Iterator[Any]:
    from huggingface_hub import HfApi

    try:
        yield HfApi(token=access_token.get())
    except ShardlensError:
        raise
    except Exception as error:  # noqa: BLE001 - the Hub client passes on whatever its HTTP client raises
        status = getattr(getattr(error, "response", None), "status_code", None)
        raise ShardlensError(f"{failure} ({f'HTTP {status}' if status else type(error).__name__}).", fix) from None


@dataclass(frozen=True)
class Upload:
    repository: str
    private: bool
    splits: Sequence[str]
    tokenizer: str
    row_length: int

    def _open(self, hub: Any) -> tuple[str, list[str]]:
        name = hub.create_repo(
            self.repository, repo_type="dataset", private=self.private or None, exist_ok=True
        ).repo_id
        return name, [file for file in hub.list_repo_files(name, repo_type="dataset") if _DATA_FILE.fullmatch(file)]

    def _is_ours(self, file: str) -> bool:
        return _DATA_FILE.sub(r"\1", file) in self.splits

    def prepare(self, may_replace: bool) -> None:
        """Fail now, and not after hours of work."""
        from huggingface_hub import get_token

        fix = "Run `hf auth login` or set HF_TOKEN, with a token that may write there."
        if not (access_token.get() or get_token()):
            raise ShardlensError(f"Uploading to {self.repository} needs a Hugging Face token, and there is none.", fix)
        with _hub(f"The dataset {self.repository} can't be written to", fix) as hub:
            name, files = self._open(hub)
            hub.preupload_lfs_files(name, [self._card([])], repo_type="dataset")  # refused without write access
        if not may_replace and (taken := list(filter(self._is_ours, files))):
            raise ShardlensError(f"{self.repository} already has {taken[0]}.", "Replace that split with --overwrite.")

    def _card(self, splits: Sequence[str]) -> Any:
        from huggingface_hub import CommitOperationAdd, DatasetCardData

        files = [{"split": split, "path": f"data/{split}-*.parquet"} for split in splits]
        header = DatasetCardData(configs=[{"config_name": "default", "data_files": files}]).to_yaml()
        tokenizer = os.path.basename(self.tokenizer.rstrip("/")) if os.path.exists(self.tokenizer) else self.tokenizer
        text = (
            f"---\n{header}\n---\n\nTokenized with `{tokenizer}`. The column `tokens` "
            f"holds rows of {self.row_length} ids.\n"
            "Each row starts with BOS and then repeats the last id of the row "
            "before; documents end with the end mark.\n"
        )
        return CommitOperationAdd("README.md", text.encode())

    def push(self, files: Sequence[Path]) -> list[str]:
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        ours = {f"data/{file.name}": file for file in files if file.suffix == ".parquet"}
        fix = "The local result is kept. Run the same command again to retry the upload."
        with _hub(f"The upload to {self.repository} failed", fix) as hub:
            name, present = self._open(hub)
            splits = sorted({_DATA_FILE.sub(r"\1", file) for file in (*present, *ours)})
            changes = [
                *(CommitOperationAdd(path, file) for path, file in ours.items()),
                *(CommitOperationDelete(file) for file in present if self._is_ours(file) and file not in ours),
                self._card(splits),
            ]
            hub.create_commit(name, changes, repo_type="dataset", commit_message="Add tokenized rows")
        return [f"Uploaded to the dataset {name}."]
