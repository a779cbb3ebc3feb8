"""The files of a table against its manifest. Their bytes are not the ids, so a change costs all of a file's rows."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, starmap

from shardlens import formats, storage, wording
from shardlens.checks.case import Case, Conclusion, merged
from shardlens.dataset.passes import Span
from shardlens.errors import ShardlensError, Unfetched
from shardlens.findings import finding
from shardlens.shards.shard import Shard
from shardlens.storage import Source, manifest
from shardlens.storage.memory import remembering

_RECORD = ".json"  # such a file lists or describes the others, and holds no rows


@remembering(64)  # each column of ids is examined in turn
def _checksums(file: Source) -> list[str]:
    return manifest.checksums(file)


def _has_changed(file: Source, record: manifest.Manifest, quick: bool) -> bool:
    name = storage.file_name(file.name)
    if file.size != record.sizes[name]:
        return True
    return not (quick and file.size > manifest.BLOCK_BYTES) and _checksums(file) != record.checksums[name]


def _tokens_in(file: Source, shard: Shard) -> int:
    try:
        column = shard.columns[0].name if shard.table else None
        return formats.verified(formats.open_shard(file.name, column=column, read_index=False)).stored_tokens
    except Unfetched:
        raise
    except ShardlensError:  # too damaged to be known by itself
        return 0


def _spans_by_file(shard: Shard) -> dict[str, Span]:
    """Empty where it can't be told which file a row came from."""
    files = {storage.file_name(file.name): file for file in shard.files if not file.name.endswith(_RECORD)}
    alone = {name: _tokens_in(file, shard) for name, file in files.items()} if len(files) > 1 else {}
    for tokens in (alone, alone | dict.fromkeys(alone.keys() & shard.left_out, 0)):  # a file may fit no other
        if sum(tokens.values()) == shard.stored_tokens:
            return dict(zip(tokens, starmap(Span, pairwise(accumulate(tokens.values(), initial=0))), strict=True))
    return {}


def _spans_of(shard: Shard, names: Sequence[str]) -> list[Span]:
    known, everything = _spans_by_file(shard), Span(0, shard.stored_tokens)
    spans = (known.get(name, everything) for name in names if not name.endswith(_RECORD))
    return merged(span for span in spans if span.size)


def diagnose(case: Case, record: manifest.Manifest) -> Iterator[Conclusion]:
    """A file that is merely cut keeps its whole rows, and has a finding of its own."""
    shard = case.declared
    if case.errors and not shard.layout.owns_folder:
        return
    named = {name for it in shard.defects for name in (it.evidence.get("file"), *it.evidence.get("files", ()))}
    changed = {
        name: file
        for file in shard.files
        if (name := storage.file_name(file.name)) in record.sizes
        and not (name in named and file.size < record.sizes[name])
        and _has_changed(file, record, case.settings.quick)
    }
    if not changed:
        return
    (first, *others), spans = changed, _spans_of(shard, list(changed))
    likewise = f" Likewise {wording.count(len(others), 'other file')}." if others else ""
    message = f"{first} has changed since shardlens wrote it.{likewise}"
    advice = f"Copy it again. If it was changed on purpose, delete {storage.file_name(record.name)}."
    found = finding("checksum-mismatch", message, advice, file=first, files=list(changed))
    if shard.layout.owns_folder:
        found = found.with_fix(advice + " Or keep the rows of the files that are unchanged:", case.repair())
    yield Conclusion(found, spans, claims=spans, is_new=not named.issuperset(changed))
