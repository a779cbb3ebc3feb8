"""One output on its way to disk, out of sight: its checkpoints, and its files under their final names."""

import json
import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from shardlens.jobs import released
from shardlens.jobs.provenance import Provenance, intact_records, record_of
from shardlens.shards.batch import Batch
from shardlens.storage import claims, files, manifest
from shardlens.storage.flushing import flush
from shardlens.storage.swaps import HIDDEN
from shardlens.transforms import tokenizer_names
from shardlens.transforms.volumes import Volumes

VERSION = 2  # of a checkpoint; version 1 counted parts


class Staging:
    """Only a run that has a claim on the output's name may change it."""

    def __init__(self, provenance: Provenance) -> None:
        self.output, self._provenance = provenance.output, provenance
        output = self.output
        self.name = " ".join([output.packer.name + output.writer.data_extension, *output.place.subfolder.parts])
        self._root = output.folder / HIDDEN / self.name
        self._state_file = self._root / "state.json"
        self.position = (0, 0)  # the task, and the place in its input, up to which all is written
        self.notes: list[str] = []
        self.counts: Counter[str] = Counter()
        self._packing: dict[str, Any] = {}
        self._renames: list[tuple[str, str]] | None = None
        name = tokenizer_names.in_metadata(output.tokenizer) if "tokenizer" in output.writer.holds else None
        self._volumes = Volumes(
            self._root / "volumes",
            output.writer,
            output.dtype,
            name,
            output.records_documents,
            output.carried,
            output.packer.file_tokens,
        )

    @property
    def parts_folder(self) -> Path:
        return (self._root / "parts").absolute()

    def scratch(self) -> Path:
        """For the work before the first checkpoint. What another command left there goes."""
        own = claims.shared_folder(self.output.folder, self.name, "scratch", self.output.signature)
        for other in set(own.parent.iterdir()) - {own}:
            shutil.rmtree(other, ignore_errors=True)
        if any(own.iterdir()) and self.position == (0, 0):
            self.notes.append(f"Resumed {self.output.place.split or self.output.packer.name} where it had stopped.")
        return own.absolute()

    @property
    def assembled(self) -> Path:
        return self._root / "assembled"

    @property
    def arriving(self) -> dict[str, Path]:
        """Once assembled: the files by their final names, with those that make a shard look complete last."""
        return {final: self.assembled / final for _, final in self._renames or ()}

    @property
    def wants_more(self) -> bool:
        return self._renames is None and not self.output.packer.is_full(self._packing)

    def _saved_state(self) -> dict[str, Any]:
        try:
            state = json.loads(self._state_file.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return dict(state) if state.get("version") in (1, VERSION) else {}

    def _moved_out(self, state: dict[str, Any]) -> list[str]:
        return [
            final
            for staged, final in state["renames"] or ()
            if not ((self._volumes.folder / staged).exists() or (self.assembled / final).exists())
        ]

    def strays(self) -> list[Path]:
        """What a run of the same command had put in place when it was killed among its renames."""
        state = self._saved_state()
        if not self._provenance.is_ours(state.get("signature")):
            return []
        moved = [self.output.folder / name for name in self._moved_out(state)]
        noted = self._state_file.stat().st_mtime_ns
        is_untouched = all(path.exists() and path.stat().st_mtime_ns <= noted for path in moved)
        return moved if is_untouched and len(moved) < len(state["renames"] or ()) else []

    def _resumes(self, state: dict[str, Any]) -> bool:
        if state["renames"] is None:
            return self._volumes.restore(state["volumes"], state["sizes"])
        for path in self.strays():
            os.replace(path, self.assembled / self.output.name_of(path))
        if self._moved_out(state):
            return False
        self._gather(state["renames"])
        # These may be links to files that were published, and have been written to since.
        return intact_records(self.output, state["volumes"], self.assembled) is not None

    def _gather(self, renames: Iterable[Sequence[str]]) -> None:
        for staged, final in renames:
            if (self._volumes.folder / staged).exists():
                os.replace(self._volumes.folder / staged, self.assembled / final)
        for folder in {self.assembled, self.assembled / self.output.place.subfolder}:
            flush(folder)

    def _make_folders(self) -> None:
        for path in (self._volumes.folder, self.assembled, self.parts_folder):
            claims.shared_folder(self.output.folder, self.name, path.name)
        claims.shared_folder(self.output.folder, self.name, self.assembled.name, *self.output.place.subfolder.parts)

    def open(self, private: bool) -> None:
        """`private` keeps others out, as the old output did."""
        state = self._saved_state()
        self._make_folders()
        if private:
            with suppress(OSError):
                self._root.chmod(stat.S_IRWXU)
        same = self._provenance.is_ours(state.get("signature"))
        if same and self._provenance.flaw(state["signature"]) and not self.strays():
            state, same = {}, False
        if same and self._resumes(state):
            if state["version"] == 1:
                state["position"] = released.position(self.output, self._provenance.request.command, state["parts"])
            self.position, self._packing, self._renames = tuple(state["position"]), state["packing"], state["renames"]
            self.counts, self._volumes.names = Counter(state["counts"]), state["volumes"]
            self.notes.append(f"Resumed {self.output.place.split or self.output.packer.name} where it had stopped.")
        else:
            if state and not same:
                self.notes.append("The inputs or options have changed since the unfinished run, so it started afresh.")
            self._state_file.unlink(missing_ok=True)
            shutil.rmtree(self.assembled, ignore_errors=True)
            self._volumes.restore({}, {})
        shutil.rmtree(self.parts_folder, ignore_errors=True)
        self._make_folders()

    def checkpoint(self) -> None:
        state = {
            "version": VERSION,
            "signature": self.output.signature,
            "position": self.position,
            "packing": self._packing,
            "counts": self.counts,
            "volumes": self._volumes.names,
            "sizes": self._volumes.flushed_sizes(),
            "renames": self._renames,
        }
        files.replace_with(self._state_file, files.as_json(state))

    def append(self, batch: Batch, position: tuple[int, int]) -> None:
        self.output.packer.pack(batch, self._volumes, self._packing, self.counts)
        self.counts.update(batch.counts)
        self.position = position

    def _finish_volume(self, name: str, hashers: ThreadPoolExecutor) -> list[tuple[str, str]]:
        output, staged = self.output, self._volumes.staged(name)
        self._volumes.close_sequence(name)
        stem = "" if output.writer.folder else name
        made = {stem + ending: path for ending, path in output.writer.finish(staged).items()}
        if output.text_file:
            staged.file("text").touch()
            made = {output.text_file: staged.file("text"), **made}
        record = self._provenance.manifest_for(staged, made, list(self._volumes.names), self.counts, hashers.map)
        staged.file("manifest").write_bytes(files.as_json(record))
        recorded_as = manifest.name_for(name + output.writer.data_extension)
        made = {manifest.IN_FOLDER if output.writer.folder else recorded_as: staged.file("manifest"), **made}
        made = {output.name_of(output.home / final): path for final, path in made.items()}
        for path, content in output.shared_files.items():
            staged.file(path.name).write_bytes(content)
            made[output.name_of(path)] = staged.file(path.name)
        for path in made.values():  # a header that was filled in may have changed neither size nor time
            flush(path)
        return [(path.name, final) for final, path in made.items()]

    def assemble(self, workers: int) -> list[manifest.Manifest]:
        """Make the files and flush them. All is noted before any is renamed, so a kill can be made good."""
        if self._renames is None:
            self.output.packer.finish(self._volumes, self._packing, self.counts)
            with ThreadPoolExecutor(workers) as hashers:
                per_volume = [self._finish_volume(name, hashers) for name in list(self._volumes.names)]
            last = [made[-1] for made in per_volume[::-1]]
            self._renames = [rename for made in per_volume for rename in made[:-1]] + last
            self.checkpoint()
            self._gather(self._renames)
        return [record for name in self._volumes.names if (record := record_of(self.output, name, self.assembled))]

    def discard(self) -> None:
        self._state_file.unlink(missing_ok=True)
        shutil.rmtree(self._root, ignore_errors=True)

    def discard_if_ours(self) -> None:
        """For an output that is finished: a kill may have come between its last rename and the clearing up."""
        if self._provenance.is_ours(self._saved_state().get("signature")):
            self.discard()
