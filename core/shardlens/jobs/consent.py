"""Which files a job's --overwrite covers: those that were there when it was given, and no others."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from shardlens import storage
from shardlens.frozen import frozen
from shardlens.jobs.state import Job
from shardlens.storage.writing import files
from shardlens.storage.writing.files import Stamp

_VERSION = 1


def _file(job: Job) -> Path:
    return Path(job.folder, "replaces.json")


@frozen
class Consent:
    """By default, it is given this moment, for whatever is there."""

    since: float | None = None  # when a job that was resumed or queued was asked for
    seen: Mapping[str, Stamp] | None = None  # what its first run found; a file that is moved in keeps its old time

    def covers(self, path: Path, stamp: Stamp) -> bool:
        if self.seen is not None:
            return self.seen.get(storage.real_place(str(path))) == stamp
        return self.since is None or stamp[1] / 1e9 <= self.since

    @staticmethod
    def given_earlier(job: Job) -> "Consent":
        try:
            stored = json.loads(_file(job).read_bytes())
            if (stored["version"], stored["created"]) == (_VERSION, job.created):
                folder, found = os.path.realpath(job.output_folder), stored["files"].items()
                seen = {os.path.normpath(os.path.join(folder, name)): (size, time) for name, (size, time) in found}
                return Consent(job.created, seen)
        except (OSError, ValueError, LookupError):
            pass
        return Consent(job.created)

    def keep(self, job: Job, found: Mapping[Path, Stamp]) -> None:
        if job.request.overwrite and self.seen is None:
            folder = os.path.realpath(job.output_folder)
            seen = {os.path.relpath(storage.real_place(str(path)), folder): stamp for path, stamp in found.items()}
            files.replace_with(_file(job), files.as_json({"version": _VERSION, "created": job.created, "files": seen}))
