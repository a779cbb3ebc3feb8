"""One output on its way to disk, out of sight: its checkpoints, and its files under their final names."""

import json
import os
import shutil
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from shardlens.jobs import released
from shardlens.jobs.delegation import FINISHED, Delivery, Ledger, Outline, write_share
from shardlens.jobs.finishing import Finished, finish
from shardlens.jobs.provenance import Provenance, intact_records, record_of
from shardlens.shards.batch import Batch
from shardlens.storage import manifest
from shardlens.storage.writing import claims, files
from shardlens.storage.writing.flushing import flush
from shardlens.storage.writing.swaps import HIDDEN
from shardlens.transforms import tokenizer_names
from shardlens.transforms.volumes import Volumes

_VERSION, _WITH_SHARES = 2, 3  # of a checkpoint; version 1 counted parts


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
        self.ledger: Ledger | None = None  # where workers write the volumes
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

    def _note_resumed(self) -> None:
        self.notes.append(f"Resumed {self.output.place.split or self.output.packer.name} where it had stopped.")

    def scratch(self) -> Path:
        """For the work before the first checkpoint. What another command left there goes."""
        own = claims.shared_folder(self.output.folder, self.name, "scratch", self.output.signature)
        for other in set(own.parent.iterdir()) - {own}:
            shutil.rmtree(other, ignore_errors=True)
        if any(own.iterdir()) and self.position == (0, 0):
            self._note_resumed()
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
        return dict(state) if state.get("version") in (1, _VERSION, _WITH_SHARES) else {}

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
            parts = Ledger(self.output.packer, state.get("shares", {})).files
            are_there = all(os.access(self.parts_folder / name, os.R_OK) for name in parts)
            return are_there and self._volumes.restore(state["volumes"], state["sizes"])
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

    def open(self, private: bool, delegated: bool) -> None:
        """`private` keeps others out, as the old output did. An output that resumes is written as it was begun."""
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
            self.ledger = Ledger(self.output.packer, state["shares"]) if "shares" in state else None
            self._note_resumed()
        else:
            if state and not same:
                self.notes.append("The inputs or options have changed since the unfinished run, so it started afresh.")
            self._state_file.unlink(missing_ok=True)
            shutil.rmtree(self.assembled, ignore_errors=True)
            self._volumes.restore({}, {})
            self.ledger = Ledger(self.output.packer, {}) if delegated else None
        self._make_folders()
        self._remove_parts(os.listdir(self.parts_folder))

    def _remove_parts(self, names: Iterable[str]) -> None:
        """Unless a share has a piece of them."""
        for name in set(names) - (self.ledger.files if self.ledger else set()):
            shutil.rmtree(self.parts_folder / name, ignore_errors=True)
            with suppress(OSError):
                (self.parts_folder / name).unlink()

    def checkpoint(self) -> None:
        state = {
            "version": _WITH_SHARES if self.ledger else _VERSION,
            "signature": self.output.signature,
            "position": self.position,
            "packing": self._packing,
            "counts": self.counts,
            "volumes": self._volumes.names,
            "sizes": self._volumes.flushed_sizes(),
            "renames": self._renames,
            **({"shares": self.ledger.shares} if self.ledger else {}),
        }
        if self.ledger:
            flush(self.parts_folder)
        files.replace_with(self._state_file, files.as_json(state))

    def append(self, part: Batch | Outline, position: tuple[int, int]) -> None:
        if isinstance(part, Batch):
            self.output.packer.pack(part, self._volumes, self._packing, self.counts)
        else:
            assert self.ledger  # only such a job makes outlines
            self.ledger.deal(part, self._packing, self.counts)
        self.counts.update((part if isinstance(part, Batch) else part.batch).counts)
        self.position = position

    def full_shares(self, has_ended: bool) -> list[str]:
        """Those that wait to be written, in order. An output with nothing in it still has one."""
        if not self.ledger or self._renames is not None:
            return []
        if has_ended and not (self.ledger.shares or self._volumes.names):
            self.ledger.shares[self.output.packer.first_volume] = []
        return list(self.ledger.shares)[: None if has_ended else -1]

    def writing(self, share: str) -> Callable[[], Delivery]:
        """For a worker."""
        assert self.ledger
        packer, pieces, folder = self.ledger.packer_of(share), self.ledger.shares[share], self.parts_folder
        return partial(write_share, self._volumes.afresh_in(folder), packer, pieces, folder, self.output.text_file)

    def accept(self, share: str, delivery: Delivery) -> None:
        assert self.ledger
        records = [self._volumes.afresh_in(delivery.folder).staged(name).file(FINISHED) for name in delivery.names]
        made = (name for record in records for name in json.loads(record.read_bytes())["staged_as"].values())
        self._volumes.adopt(delivery.names, [*(delivery.folder / name for name in made), *records])
        self.counts.update(delivery.counts)
        pieces = self.ledger.shares.pop(share)
        self.checkpoint()
        self._remove_parts([delivery.folder.name, *(piece.file for piece in pieces)])

    def _finished(self, workers: int) -> dict[str, Finished]:
        volumes = self._volumes
        if self.ledger:
            return {it: Finished(**json.loads(volumes.staged(it).file(FINISHED).read_bytes())) for it in volumes.names}
        self.output.packer.finish(volumes, self._packing, self.counts)
        with ThreadPoolExecutor(workers) as hashers:
            return {it: finish(volumes, it, self.output.text_file, hashers.map) for it in list(volumes.names)}

    def _with_manifest(self, name: str, volume: Finished) -> list[tuple[str, str]]:
        """Each of its files as it is staged, and its final name."""
        output, staged = self.output, self._volumes.staged(name)
        made = {final: self._volumes.folder / file for final, file in volume.staged_as.items()}
        record = self._provenance.manifest_for(volume, list(self._volumes.names), self.counts)
        staged.file("manifest").write_bytes(files.as_json(record))
        recorded_as = manifest.name_for(name + output.writer.data_extension)
        made = {manifest.IN_FOLDER if output.writer.folder else recorded_as: staged.file("manifest"), **made}
        made = {output.name_of(output.home / final): path for final, path in made.items()}
        for path, content in output.shared_files.items():
            staged.file(path.name).write_bytes(content)
            made[output.name_of(path)] = staged.file(path.name)
        return [(path.name, final) for final, path in made.items()]

    def assemble(self, workers: int) -> list[manifest.Manifest]:
        """Make the files and flush them. All is noted before any is renamed, so a kill can be made good."""
        if self._renames is None:
            per_volume = [self._with_manifest(name, volume) for name, volume in self._finished(workers).items()]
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
