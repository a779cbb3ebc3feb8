"""What a check of one shard could not look at, and why. `ok` says nothing of these."""

from collections.abc import Iterator, Mapping, Sequence

from shardlens import storage, wording
from shardlens.checks import columns, text
from shardlens.checks.case import Case
from shardlens.checks.faults import model_marks
from shardlens.checks.together.checksums import HashesByFile
from shardlens.shards import roles
from shardlens.storage import manifest

# Without the shard's own name, so that a report of many shards can say each once.
_BESIDE = {
    "/": "the other files in its folder, such as lists of hashes",
    manifest.SUFFIX: "its manifest, if it has one",
    "_label_document.idx": "its labels, if it has any",
    **{suffix: f"its {suffix} file, if it has one" for suffix in (".csv.gz", ".ds.metadata", ".ds.loss")},
}


def _vocabulary(case: Case, unloaded: str | None) -> Iterator[str]:
    if unloaded:
        yield f"the ids against {unloaded}: that tokenizer did not load"
    elif case.profile is None and case.settings.vocab_size is None:
        yield "the ids against a vocabulary: no tokenizer was stated or identified"
    elif case.profile is None:
        yield "the ids against a tokenizer: only the size of the vocabulary is known"


def _changes(case: Case, by_file: HashesByFile) -> Iterator[str]:
    recorded = case.manifest.sizes if case.manifest else {}
    names = {storage.file_name(file.name): bool(found) for file, found in by_file.items()}
    if case.settings.quick and (recorded or any(names.values())):
        yield "the hashes: a quick check does not compute them"
    unlisted = [name for name, is_listed in names.items() if not is_listed and name not in recorded]
    if own := case.declared.own_checksums:
        yield from [f"{own}: a quick check may not compute them"] if case.settings.quick else []
    elif len(unlisted) == len(names):
        yield "changes of one valid id into another: no checksum was found"
        if case.declared.has_defect("index-unavailable"):
            yield "whether the file is complete: no index could be fetched"
        elif case.declared.is_bare:
            yield "whether the file is complete: nothing records its size"
    elif unlisted:
        yield f"changes to {', '.join(unlisted)} that leave it valid: no checksum was found for that"


def _other_values(case: Case) -> Iterator[str]:
    shard = case.declared
    yield from shard.unread
    if case.settings.dtype_given and shard.layout.decoded and shard.layout.records_dtype:
        yield f"the stated dtype: this layout records its own, {shard.dtype.name}"
    if shard.modes:
        yield "the sequences that are not text, such as images: they hold no ids"
    scheme = case.tuning.scheme
    read, others = {shard.columns[0].name, *scheme.columns, *scheme.fields, scheme.other_labels}, columns.others(shard)
    lists = dict.fromkeys([*(column.name for column in shard.columns), *(shard.table.lists if shard.table else ())])
    theirs = {name for name in lists if roles.belongs_elsewhere(name, shard.columns[0].name, others)}
    if unknown := [name for name in lists if name not in read | theirs]:  # theirs are spoken of with their own ids
        yield f"the values of {', '.join(unknown)}: they have no known part in the loss"


def other_columns(cases: Sequence[Case]) -> Iterator[str]:
    if len(cases) == 1 and (others := columns.others(shard := cases[0].declared)):
        yield f"the ids in {', '.join(others)}: only the column {shard.columns[0].name} was read"


def _labels(case: Case) -> Iterator[str]:
    scheme = case.tuning.scheme
    if scheme.other_task:
        yield f"the values of {scheme.other_labels}: they seem to be {scheme.other_task}"
    for column in (column for column in scheme.loss[1:] if column.holds_ids):
        yield f"the values of {column.name}: beside {scheme.labels}, only what it masks was read"
    if scheme.has_loss and not scheme.end_marks:
        yield "whether the end mark is trained: no tokenizer says which id that is"


def withheld(unanswered: Mapping[str, str]) -> list[str]:
    """For each file or folder that a server did not give."""

    def what(url: str) -> str:
        return next((words for end, words in _BESIDE.items() if url.endswith(end)), storage.file_name(url))

    return list(dict.fromkeys(f"{what(url)}: {why}" for url, why in unanswered.items()))


def not_checked(case: Case, by_file: HashesByFile, unloaded: str | None) -> Iterator[str]:
    """Each as "what: why". `unloaded` is the tokenizer that the user stated, if it did not load."""
    if not case.facts.tokens:
        yield from ["the ids: none of them could be read"] if case.errors else []
        return
    yield from _vocabulary(case, unloaded)
    if case.settings.quick:
        if (unread := case.extent - case.facts.tokens) > 0:
            yield f"{wording.percent(unread, case.extent)} of the ids: a quick check reads a sample"
        yield "repeats: a quick check does not look for them"
    yield from _changes(case, by_file)
    if case.declared.has_defect("index-unavailable"):
        yield "the boundaries of sequences: no index could be fetched"
    elif case.declared.index is None:
        yield "the boundaries of sequences: there is no index"
    elif not (case.frame or case.errors or case.shard.is_stream or case.shard.layout.decoded):
        yield "whether the index was written for this data: no mark or padding shows where its sequences end"
    yield from text.not_checked(case)
    yield from model_marks.not_checked(case)
    yield from _labels(case)
    yield from _other_values(case)
