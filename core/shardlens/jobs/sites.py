"""Survey where a plan will write: what is finished, what would be replaced or deleted, and whether it may be."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path

from shardlens import formats
from shardlens.errors import ShardlensError
from shardlens.frozen import frozen
from shardlens.jobs import occupants, old_datasets
from shardlens.jobs.consent import Consent
from shardlens.jobs.provenance import Provenance, record_of
from shardlens.jobs.requests import Request
from shardlens.jobs.results import Written
from shardlens.jobs.staging import Staging
from shardlens.phrases import phrase
from shardlens.shards.shard import Shard
from shardlens.storage import manifest
from shardlens.storage.local import LocalFile
from shardlens.storage.writing import files
from shardlens.storage.writing.files import Stamp, stamp_of
from shardlens.transforms.plan import Output, Plan

_ADD_OVERWRITE = phrase("Choose another output, or {+overwrite} to replace it.")


def written(output: Output, record: manifest.Manifest, status: str) -> Written:
    paths = tuple(str(output.home / name) for name in record.sizes)
    name, content = output.writer.name, record.content
    if not output.writer.dtypes:
        return Written(paths[-1], status, name, None, content["counts"].get("documents", 0), None, paths)
    path, paths = str(output.home) if output.writer.folder else paths[-1], (*paths, *map(str, output.shared_files))
    return Written(path, status, name, record.dtype, content["sequences"], content["tokens"], paths)


def planned(output: Output) -> Written:
    path = output.path_of(output.packer.first_volume)
    return Written(str(path), "planned", output.writer.name, output.dtype.name, None, None)


@frozen
class Site:
    """One output's place, as it was found."""

    staging: Staging
    finished: Sequence[Written] = ()
    counts: Mapping[str, int] = field(default_factory=dict)  # of the run that finished it
    leaving: Mapping[Path, Stamp] = field(default_factory=dict)
    refusal: ShardlensError | None = None
    notes: Sequence[str] = ()

    @property
    def claimed_names(self) -> list[str]:
        """All runs that fill one folder share a name, whatever their layouts and splits."""
        output = self.staging.output
        whole = [" ".join(filter(None, (output.packer.name, output.place.dataset)))] if output.writer.folder else []
        return [self.staging.name, *whole, *map(output.name_of, self.leaving)]

    def still_leaving(self, arriving: Iterable[str]) -> list[str]:
        """The names to give up: first those that make a shard look complete, and last the manifests, which tell
        what goes with them. Only what was surveyed may go."""
        output = self.staging.output
        present = list(filter(files.is_taken, {*self.leaving, *(output.folder / name for name in arriving)}))
        if newer := [path for path in present if stamp_of(path) != self.leaving.get(path)]:
            raise ShardlensError(
                f"{min(newer)} was written while this job ran, so nothing was replaced.",
                phrase("The work is kept. To replace that file, {+overwrite} and run it again."),
                passing=True,
            )
        names = sorted(map(output.name_of, present), reverse=True)
        last = old_datasets.INDEXES if output.writer.folder else output.writer.extensions[-1]
        return sorted(names, key=lambda name: (not name.endswith(last), name.endswith(manifest.SUFFIX)))

    @property
    def replaces_data(self) -> bool:
        extension = self.staging.output.writer.data_extension
        return any(size for path, (size, _) in self.leaving.items() if path.name.endswith(extension))


def _whole_pair(output: Output) -> Shard | None:
    index = output.folder / f"{output.packer.name}.idx"
    shard = formats.open_shard(str(index)) if index.exists() else None
    return shard if shard and shard.is_whole else None


def _finished(provenance: Provenance, staging: Staging) -> Site | None:
    output = provenance.output
    if records := provenance.finished_records():
        found = [written(output, record, "finished") for record in records]
        notes = []
        if flaw := provenance.flaw(records[0].signature, records[0]):
            notes.append(
                f"An earlier release wrote {found[0].path}, and {flaw}. " + phrase("To write it again, {+overwrite}.")
            )
        if blind := [file.name for file in output.inputs if not file.shows_changes]:
            notes.append(
                f"The server of {blind[0]} doesn't show whether it has changed. " + phrase("If so, {+overwrite}.")
            )
        return Site(staging, found, records[0].content["counts"], notes=notes)
    if output.adopts is None or record_of(output, output.packer.name):  # the upstream script writes no manifest
        return None
    if (pair := _whole_pair(output)) is None or not output.adopts(pair):
        return None
    adopted = replace(planned(output), status="finished", sequences=pair.boundaries.count, tokens=pair.tokens)
    note = "A pair without a manifest counts as finished by its number of samples, and the ids of some of them."
    return Site(staging, [adopted], notes=[note])


def _without_consent(provenance: Provenance, staging: Staging, taken: list[Path]) -> Site:
    """Where nothing may be replaced that is of any use."""
    output, site = provenance.output, Site(staging, leaving={path: stamp_of(path) for path in taken})
    data = [path for path in taken if not path.name.endswith(manifest.SUFFIX)]
    if not data:
        return site
    is_foreign = provenance.is_foreign()
    if output.adopts:
        is_altered = not is_foreign and record_of(output, output.packer.name) is not None
        if is_altered or _whole_pair(output) is None:
            return replace(site, notes=[f"{data[0]} is half-written or damaged, so it is written again."])
        is_foreign = True
    made = ", and was made from other inputs or options" if is_foreign else ""
    return replace(site, refusal=ShardlensError(f"{data[0]} already exists{made}.", _ADD_OVERWRITE))


def local_inputs(plan: Plan) -> list[str]:
    shards = (file.path for output in plan.outputs for file in output.inputs if isinstance(file, LocalFile))
    return [*dict.fromkeys(shards), *(found.spec.location for found in plan.tokenizers if found.spec.location)]


class _Surveyor:
    def __init__(self, plan: Plan, request: Request, consent: Consent) -> None:
        self._request, self._consent = request, consent
        self._listing = occupants.Listing(plan.folder)
        self._written = {name for output in plan.outputs for name in occupants.surely_written(output)}
        self._read = {os.path.realpath(path) for path in local_inputs(plan)}

    def _of_others(self, paths: Iterable[Path], output: Output) -> set[Path]:
        own = occupants.surely_written(output)
        return {path for path in paths if (name := output.name_of(path)) in self._written and name not in own}

    def _with_outdated(self, output: Output, taken: list[Path]) -> dict[Path, Stamp]:
        groups = occupants.outdated(output, self._request.command, taken, self._listing)
        unread = (group for group in groups if self._read.isdisjoint(map(os.path.realpath, group)))
        found = {*taken, *(path for group in unread for path in group)}
        return {path: stamp_of(path) for path in sorted(found - self._of_others(found, output))}

    def site_of(self, output: Output) -> Site:
        provenance = Provenance(output, self._request)
        staging, found = Staging(provenance), occupants.in_the_way(output, self._listing)
        taken = sorted(set(found) - self._of_others(found, output) - set(staging.strays()))
        files.require_replaceable(taken, self._read)
        newer: list[Path] = []
        if self._request.overwrite:
            leaving = self._with_outdated(output, taken)
            newer = [path for path, stamp in leaving.items() if not self._consent.covers(path, stamp)]
            if not newer:
                return Site(staging, leaving=leaving)
        site = _finished(provenance, staging) or _without_consent(provenance, staging, taken)
        if site.refusal and newer:
            refusal = ShardlensError(
                f"{newer[0]} is newer than this job, or came after it, "
                + phrase("so its {@overwrite} does not cover it."),
                "To replace it all the same, run the job's command again.",
            )
            return replace(site, refusal=refusal)
        if site.refusal:
            return replace(site, leaving=self._with_outdated(output, taken))
        other = [] if site.finished else list(occupants.cut_otherwise(output, self._request.command))
        stays = [
            f"{output.folder / name} of an earlier run stays, and its folder will hold both." for name in other[:1]
        ]
        return replace(site, notes=[*site.notes, *stays])

    def with_hash_lists(self, sites: list[Site]) -> list[Site]:
        """A list of the old files' hashes would have the new ones called corrupt."""
        leaving = {site.staging.output.name_of(path) for site in sites for path in site.leaving}
        first = next((number for number, site in enumerate(sites) if site.leaving), 0)
        site = sites[first]
        for path, names in occupants.hash_lists_in(self._listing) if leaving else ():
            if names <= leaving and self._request.overwrite and self._consent.covers(path, stamp_of(path)):
                site = replace(site, leaving={**site.leaving, path: stamp_of(path)})
            elif names & leaving:
                note = f"{path} has the hash of the old {min(names & leaving)}. Update it, or a check will fail."
                site = replace(site, notes=[*site.notes, note])
        return [*sites[:first], site, *sites[first + 1 :]]


def _unwritable(plan: Plan) -> ShardlensError | None:
    """Raised where there is no such folder, and so nothing to survey."""
    first = plan.outputs[0]
    try:
        files.require_writable(
            first.home / first.writer.folder.index if first.writer.folder else Path(planned(first).path)
        )
    except ShardlensError as error:
        if not os.path.isdir(plan.folder):
            raise
        return error
    return None


def survey(plan: Plan, request: Request, consent: Consent | None = None) -> list[Site]:
    """Changes nothing."""
    refusal, surveyor = _unwritable(plan), _Surveyor(plan, request, consent or Consent())
    found = surveyor.with_hash_lists(list(map(surveyor.site_of, plan.outputs)))
    return [replace(site, refusal=refusal) if refusal and not site.finished else site for site in found]


def require_allowed(sites: Sequence[Site]) -> None:
    for site in sites:
        if site.refusal:
            raise site.refusal
