"""The manifest that says how an output was made, and whether stored files were made so."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any

from shardlens import storage
from shardlens.frozen import frozen
from shardlens.jobs import released, state as job_files
from shardlens.jobs.finishing import Finished
from shardlens.jobs.requests import Request
from shardlens.storage import manifest
from shardlens.transforms.plan import SOURCE_TOKENIZER, Output, describe

_ENGINES = ("gigatoken", "tokenizers", "sentencepiece", "tiktoken")


def record_of(output: Output, volume: str, folder: Path | None = None) -> manifest.Manifest | None:
    """A manifest that was copied or linked under another name describes other files, and is none of this volume's."""
    if layout := output.writer.folder:
        name, path = layout.index, output.path_of(volume, folder)
        record = manifest.if_readable(str(path)) if path.is_dir() else None
    else:
        name = volume + output.writer.data_extension
        record = manifest.if_readable(str((folder or output.folder) / name))
    return record if record and name in record.sizes else None


def intact_records(output: Output, volumes: Iterable[str], folder: Path) -> list[manifest.Manifest] | None:
    """The volumes' manifests, if every file that they list is as it was written."""
    for path, content in output.shared_files.items():
        file = storage.find(str(folder / output.name_of(path)))
        if file is None or file.head(len(content) + 1) != content:
            return None
    records = []
    for volume in volumes:
        if (record := record_of(output, volume, folder)) is None:
            return None
        for name, expected in record.checksums.items():
            file = storage.find(str(folder / output.place.subfolder / name))
            if file is None or file.size != record.sizes[name] or manifest.checksums(file) != expected:
                return None
        records.append(record)
    return records


def _with_relative_paths(value: Any, folder: Path) -> Any:
    """Inputs are described by their `path`, and tokenizers by their `name`."""
    if not isinstance(value, Mapping):
        return value
    return {
        key: manifest.relative(item, folder) if key in ("path", "name") else _with_relative_paths(item, folder)
        for key, item in value.items()
    }


def _engines(content: Mapping[str, Any]) -> dict[str, str]:
    """The fast engine and the reference give the same ids, and a machine may have only the reference."""
    described = (content.get("tokenizer") or {}, content.get("options", {}).get(SOURCE_TOKENIZER, {}))
    return {found["hash"]: found["engine"] for found in described if found.get("engine") not in (None, "transformers")}


@frozen
class Provenance:
    output: Output
    request: Request

    def manifest_for(self, volume: Finished, volumes: Sequence[str], counts: Counter[str]) -> dict[str, Any]:
        output = self.output
        return {
            "version": manifest.VERSION,
            "shardlens": metadata.version("shardlens"),
            "command": self.request.command,
            "signature": output.signature,
            "format": output.writer.name,
            "dtype": volume.dtype,
            "sequences": volume.sequences,
            "tokens": volume.tokens,
            "tokenizer": _with_relative_paths(output.tokenizer, output.home),
            "sources": [_with_relative_paths(describe(file), output.home) for file in output.inputs],
            "options": {**_with_relative_paths(output.settings, output.home), "packing": output.packer.settings},
            "counts": +counts,
            "volumes": list(volumes),
            **({"split": output.place.split, "splits": output.place.splits} if output.place.splits else {}),
            "checksum_block_bytes": manifest.BLOCK_BYTES,
            "files": volume.files,
        }

    def _as_encoded(self, record: manifest.Manifest | None) -> Iterator[Output]:
        """With the engines that an earlier run may have had. A checkpoint doesn't say which, as a manifest does."""
        output = self.output
        if self.request.options.get("engine", "auto") != "auto":
            yield output.as_signed()
        elif record:
            yield output.as_signed(_engines(record.content))
        else:
            own = _engines({"tokenizer": output.tokenizer, "options": output.settings})
            choices = (["gigatoken", engine] if engine != "gigatoken" else _ENGINES for engine in own.values())
            yield from (output.as_signed(dict(zip(own, engines, strict=True))) for engines in product(*choices))

    def _is_current(self, signature: str, record: manifest.Manifest | None) -> bool:
        return signature == self.output.signature or any(it.signature == signature for it in self._as_encoded(record))

    def is_ours(self, signature: str | None, record: manifest.Manifest | None = None) -> bool:
        """Whether the same inputs and options gave a signature, in this release or an earlier one."""
        if signature is None or self._is_current(signature, record):
            return signature is not None
        request, content = self.request, record.content if record else {}
        earlier = (released.signature(it, request.command, request.options, content) for it in self._as_encoded(record))
        return signature in earlier and (request.command != "export" or self._was_read_alike())

    def flaw(self, signature: str, record: manifest.Manifest | None = None) -> str | None:
        """What the release that gave one of our signatures may have got wrong."""
        return None if self._is_current(signature, record) else released.flaw(self.output, self.request.command)

    def _was_read_alike(self) -> bool:
        """An export's first signature left out --source-dtype, so only its job file can tell."""
        options = self.request.options
        jobs = [
            job
            for job in job_files.all_jobs(str(self.output.folder))
            if job.status != "failed" and Path(job.request.options["output"]).name == Path(options["output"]).name
        ]
        earlier = [job for job in jobs if not job.is_active] or jobs  # this run may have replaced its file
        return options["source_dtype"] in ([job.request.options.get("source_dtype") for job in earlier] or [None])

    def is_foreign(self) -> bool:
        """Whether a manifest is there, of other inputs or options."""
        first = record_of(self.output, self.output.packer.first_volume)
        return first is not None and not self.is_ours(first.signature, first)

    def finished_records(self) -> list[manifest.Manifest] | None:
        """The manifests of an earlier run with the same inputs and options, if all its files are intact."""
        output = self.output
        first = record_of(output, output.packer.first_volume)
        if first is None or not self.is_ours(first.signature, first):
            return None
        return intact_records(output, first.content["volumes"], output.folder)
