"""One output on its way to disk: its lock, its checkpoints, and the renames that publish it."""

import json
import os
import re
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

from shardlens import files, formats, manifest, sources
from shardlens.batch import Batch
from shardlens.conversion.plan import Output, describe
from shardlens.conversion.volumes import Volumes
from shardlens.errors import ShardlensError
from shardlens.formats import flat
from shardlens.sources.local import LocalFile

HIDDEN = ".shardlens"
VERSION = 1
_CHECKPOINT_SECONDS = 0.5


def existing_files(output: Output) -> list[Path]:
    """What lies under the output's names, and would be replaced or misread beside it."""
    extensions = {*output.writer.extensions, *([".idx"] if ".bin" in output.writer.extensions else [])}
    labels = re.escape(formats.labels_name(output.packer.name))
    names = (
        rf"(?:{output.packer.pattern}(?:_label_document)?|{labels})"
        if output.format == "megatron"
        else output.packer.pattern
    )
    records = rf"\.?{names}{re.escape(output.writer.data_extension + manifest.SUFFIX)}"
    pattern = re.compile(rf"{names}(?:{'|'.join(map(re.escape, extensions))})|{records}")
    listed = sorted(output.folder.iterdir()) if output.folder.is_dir() else []
    return [path for path in listed if pattern.fullmatch(path.name) or path.name == output.text_file]


def _record(output: Output, volume: str) -> manifest.Manifest | None:
    return flat.recorded(str(output.folder / f"{volume}{output.writer.data_extension}"))


def finished_records(output: Output) -> list[manifest.Manifest] | None:
    """The manifests of an earlier run with the same inputs and options, if all its files are intact."""
    first = _record(output, output.packer.first_volume)
    if first is None or first.signature != output.signature:
        return None
    records = [record for volume in first.content["volumes"] if (record := _record(output, volume))]
    for record in records:
        for name, expected in record.checksums.items():
            file = sources.find(str(output.folder / name))
            if file is None or file.size != record.sizes[name] or manifest.checksums(file) != expected:
                return None
    return records if len(records) == len(first.content["volumes"]) else None


def is_whole_pair(output: Output) -> bool:
    index = output.folder / f"{output.packer.name}.idx"
    shard = formats.open_shard(str(index)) if index.exists() else None
    return bool(shard and not shard.defects and shard.byte_at(shard.tokens or 0) == shard.data.size)


def is_adopted(output: Output) -> bool:
    """Whether a whole pair is there that the upstream script wrote, and so has no manifest."""
    return output.adopts_whole_pairs and is_whole_pair(output) and _record(output, output.packer.name) is None


class Staging:
    def __init__(self, output: Output, command: str) -> None:
        from filelock import FileLock  # it brings asyncio, which a check should not wait for

        self.output, self._command = output, command
        self._root = output.folder / HIDDEN / (output.packer.name + output.writer.data_extension)
        self._lock = FileLock(f"{self._root}.lock")
        self._saved = time.monotonic()
        self.parts_done, self.notes = 0, list[str]()
        self.counts: Counter[str] = Counter()
        self._packing: dict[str, Any] = {}
        self._renames: list[tuple[str, str]] | None = None
        name = output.tokenizer["name"] if output.tokenizer else None
        self._volumes = Volumes(self._root / "volumes", output.writer, output.dtype, name, output.records_documents)

    @property
    def parts_folder(self) -> Path:
        return (self._root / "parts").absolute()

    @property
    def wants_more(self) -> bool:
        return self._renames is None and not self.output.packer.is_full(self._packing)

    def _saved_state(self) -> dict[str, Any]:
        try:
            state = json.loads((self._root / "state.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return dict(state) if state.get("version") == VERSION else {}

    def was_publishing(self) -> bool:
        """Whether an earlier run of the same command was killed among its final renames."""
        state = self._saved_state()
        return state.get("signature") == self.output.signature and state["renames"] is not None

    def require_free(self, overwrite: bool) -> None:
        output = self.output
        read = [Path(file.path) for file in output.inputs if isinstance(file, LocalFile)]
        record, taken = _record(output, output.packer.first_volume), existing_files(output)
        ours = record is not None and record.signature == output.signature
        half_written = output.adopts_whole_pairs and (ours or not is_whole_pair(output))
        only_manifests = all(path.name.endswith(manifest.SUFFIX) for path in taken)
        may_replace = overwrite or half_written or only_manifests or self.was_publishing()
        if record and not ours and not may_replace:
            files.require_free(taken, read, overwrite=True)
            raise ShardlensError(
                f"{taken[0]} already exists, and was made from other inputs or options.",
                "Choose another output, or replace it with --overwrite.",
            )
        files.require_free(taken, read, may_replace)

    def open(self, overwrite: bool) -> None:
        self._root.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=0)
        except TimeoutError:
            raise ShardlensError(
                f"Another run is writing {self.output.folder / self.output.packer.name}.",
                "Wait for it, or cancel it: `shardlens jobs` lists it.",
            ) from None
        self.require_free(overwrite)  # again, since another run may have finished meanwhile
        state = self._saved_state()
        self._volumes.folder.mkdir(parents=True, exist_ok=True)
        same = state.get("signature") == self.output.signature
        if same and (state["renames"] is not None or self._volumes.restore(state["volumes"], state["sizes"])):
            self.parts_done, self._packing, self._renames = state["parts"], state["packing"], state["renames"]
            self.counts, self._volumes.names = Counter(state["counts"]), state["volumes"]
            self.notes.append(f"Resumed {self.output.packer.name} after {self.parts_done:,} finished parts.")
        else:
            if state and not same:
                self.notes.append("The inputs or options have changed since the unfinished run, so it started afresh.")
            (self._root / "state.json").unlink(missing_ok=True)
            self._volumes.restore({}, {})
        shutil.rmtree(self.parts_folder, ignore_errors=True)
        self.parts_folder.mkdir(exist_ok=True)

    def _checkpoint(self) -> None:
        state = {
            "version": VERSION,
            "signature": self.output.signature,
            "parts": self.parts_done,
            "packing": self._packing,
            "counts": self.counts,
            "volumes": self._volumes.names,
            "sizes": self._volumes.sizes(),
            "renames": self._renames,
        }
        files.write_json(self._root / "state.json", state)
        self._saved = time.monotonic()

    def append(self, batch: Batch) -> None:
        self.output.packer.pack(batch, self._volumes, self._packing, self.counts)
        self.counts.update(batch.counts)
        self.parts_done += 1
        if self.parts_done == 1 or time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
            self._checkpoint()

    def _finish_volume(self, name: str, hashers: ThreadPoolExecutor) -> list[tuple[str, str]]:
        output, staged = self.output, self._volumes.staged(name)
        self._volumes.close_sequence(name)
        sizes = {"sequences": staged.count("ends"), "tokens": staged.count("ids")}
        made = {name + extension: path for extension, path in output.writer.finish(staged).items()}
        if output.text_file:
            staged.file("text").touch()
            made = {output.text_file: staged.file("text"), **made}
        described = {}
        for final, path in made.items():
            source = sources.require(str(path))
            described[final] = {"bytes": source.size, "xxh3_64": manifest.checksums(source, hashers.map)}
        record = {
            "version": manifest.VERSION,
            "shardlens": metadata.version("shardlens"),
            "command": self._command,
            "signature": output.signature,
            "format": output.format,
            "dtype": staged.dtype.name,
            **sizes,
            "tokenizer": output.tokenizer,
            "sources": [describe(file) for file in output.inputs],
            "options": {**output.recipe, "packing": vars(output.packer)},
            "counts": +self.counts,
            "volumes": list(self._volumes.names),
            "checksum_block_bytes": manifest.BLOCK_BYTES,
            "files": described,
        }
        files.write_json(staged.file("manifest"), record)
        made = {manifest.name_for(name + output.writer.data_extension): staged.file("manifest"), **made}
        return [(path.name, final) for final, path in made.items()]

    def publish(self, workers: int) -> list[manifest.Manifest]:
        """Everything is made and noted first, so that a kill among the renames can be made good."""
        output = self.output
        if self._renames is None:
            self._checkpoint()
            output.packer.finish(self._volumes, self._packing, self.counts)
            with ThreadPoolExecutor(workers) as hashers:
                per_volume = [self._finish_volume(name, hashers) for name in list(self._volumes.names)]
            self._renames = [rename for made in per_volume for rename in made[:-1]] + [
                made[-1] for made in per_volume[::-1]
            ]
            self._checkpoint()
        waiting = [(self._volumes.folder / staged, final) for staged, final in self._renames]
        in_place = {final for path, final in waiting if not path.exists()}
        for old in sorted(
            existing_files(output), key=lambda path: not path.name.endswith(output.writer.extensions[-1])
        ):
            if old.name not in in_place:
                old.unlink()
        for path, final in waiting:
            if final not in in_place:
                os.replace(path, output.folder / final)
        records = [record for name in self._volumes.names if (record := _record(output, name))]
        self.close(discard=True)
        return records

    def close(self, discard: bool) -> None:
        if self._lock.is_locked:
            if discard:
                (self._root / "state.json").unlink(missing_ok=True)
                shutil.rmtree(self._root, ignore_errors=True)
            self._lock.release()
