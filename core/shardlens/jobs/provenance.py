"""The manifest that says how an output was made, and whether stored files were made so."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from shardlens import storage
from shardlens.formats.staged import Staged
from shardlens.frozen import frozen
from shardlens.jobs import released
from shardlens.jobs import state as job_files
from shardlens.jobs.requests import Request
from shardlens.storage import manifest
from shardlens.transforms.plan import SOURCE_TOKENIZER, Output, describe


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

    def manifest_for(
        self,
        staged: Staged,
        made: Mapping[str, Path],
        volumes: Sequence[str],
        counts: Counter[str],
        each: Callable[..., Iterable[str]],
    ) -> dict[str, Any]:
        """Of one volume, whose files are `made`. `each` maps the hashing over their blocks."""
        output, sources = self.output, {name: storage.require(str(path)) for name, path in made.items()}
        return {
            "version": manifest.VERSION,
            "shardlens": metadata.version("shardlens"),
            "command": self.request.command,
            "signature": output.signature,
            "format": output.writer.name,
            "dtype": staged.dtype.name,
            "sequences": staged.count("ends"),
            "tokens": staged.count("ids"),
            "tokenizer": _with_relative_paths(output.tokenizer, output.home),
            "sources": [_with_relative_paths(describe(file), output.home) for file in output.inputs],
            "options": {**_with_relative_paths(output.settings, output.home), "packing": output.packer.settings},
            "counts": +counts,
            "volumes": list(volumes),
            **({"split": output.place.split, "splits": output.place.splits} if output.place.splits else {}),
            "checksum_block_bytes": manifest.BLOCK_BYTES,
            "files": {
                name: {"bytes": file.size, "xxh3_64": manifest.checksums(file, each)} for name, file in sources.items()
            },
        }

    def is_ours(self, signature: str | None, record: manifest.Manifest | None = None) -> bool:
        """Whether the same inputs and options gave a signature, in this release or an earlier one."""
        if signature is None or signature == self.output.signature:
            return signature is not None
        request, content = self.request, record.content if record else {}
        output = self.output.as_signed(_engines(content) if request.options.get("engine", "auto") == "auto" else {})
        if signature == output.signature:
            return True
        earlier = released.signature(output, request.command, request.options, content)
        return signature == earlier and (request.command != "export" or self._was_read_alike())

    def flaw(self, signature: str, record: manifest.Manifest | None = None) -> str | None:
        """What the release that gave one of our signatures may have got wrong."""
        current = self.output.as_signed(_engines(record.content) if record else {}).signature
        return None if signature == current else released.flaw(self.output, self.request.command)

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
