"""Faults between shards that are checked together."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import xxhash

from shardlens import storage, wording
from shardlens.checks.case import Case
from shardlens.errors import Unfetched
from shardlens.findings import Finding, Severity, finding
from shardlens.frozen import frozen
from shardlens.phrases import Action
from shardlens.shards.ragged import occurrences
from shardlens.tokenizers.catalogue import CATALOGUE

_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\D*)")
_READ_UNTIL_GAP = re.compile(r"(train|valid|test)_")  # MiniLLM's reader stops at the first missing number
_FEWEST_IDS, _FEWEST_MARKS, _FEWEST_DOCUMENTS = 64, 6, 3  # in a smaller sample, shards agree or differ by chance
_MAJORITY = 0.5  # of the documents, since cut ones lack a mark
_MOST_SOUGHT, _MOST_NAMED = 50, 4  # missing names in a gap; each costs a look at the folder


@frozen
class Summary:
    """What is kept of each shard, so that memory doesn't grow with their size."""

    path: str
    tokenizer: str | None = None
    boundary: str | None = None
    content: str | None = None
    in_series: bool = False
    is_folder: bool = False

    @staticmethod
    def of(case: Case) -> "Summary":
        tokenizer = None if case.has("tokenizer-mismatch", "ids-wrapped") else case.identified
        layout = case.declared.layout
        named = Summary(
            case.declared.path, tokenizer, in_series=layout.series is not None, is_folder=layout.owns_folder
        )
        if case.conventions.are_labels or len(case.sample.ids) < _FEWEST_IDS:
            return named
        sampled = f"{case.extent}:{xxhash.xxh3_64_hexdigest(case.sample.windows.tobytes())}"
        return replace(named, boundary=_boundary(case), content=None if case.has("zero-filled") else sampled)


def _boundary(case: Case) -> str | None:
    edges, conventions, ids = case.edges, case.conventions, case.sample.ids
    if case.profile is None or any(found.severity != "note" for found in case.findings):
        return None
    if case.shard.is_stream:
        if sum(int((ids == mark).sum()) for mark in {conventions.bos, conventions.eos}) < _FEWEST_MARKS:
            return None
        opens, closes = conventions.bos != conventions.eos and conventions.bos in ids, conventions.eos in ids
    elif edges.closes_document.sum() >= _FEWEST_DOCUMENTS:
        firsts, lasts = edges.first[edges.opens_document], edges.last[edges.closes_document]
        opens = occurrences(firsts, conventions.bos) > _MAJORITY * len(firsts)
        closes = occurrences(lasts, conventions.eos) > _MAJORITY * len(lasts)
    else:
        return None
    marks = {f"BOS {conventions.bos}": opens, f"end mark {conventions.eos}": closes}
    return " and ".join(mark for mark, used in marks.items() if used) or None


def _odd_ones(shards: Sequence[Summary], key: Callable[[Summary], Hashable]) -> Iterator[tuple[int, Summary, int]]:
    """Each shard that differs from the majority, with one of the majority and its number."""
    known = [shard for shard in shards if key(shard) is not None]
    if known:
        usual, count = Counter(map(key, known)).most_common(1)[0]
        example = next(shard for shard in known if key(shard) == usual)
        yield from ((place, example, count) for place, shard in enumerate(shards) if key(shard) not in (None, usual))


def _base(shard: Summary) -> str | None:
    entry = CATALOGUE.get(shard.tokenizer or "")
    return (entry and entry.extends) or shard.tokenizer


def _differences(shards: Sequence[Summary]) -> Iterator[tuple[int, Finding]]:
    mixed = set()
    for place, example, count in _odd_ones(shards, _base):
        ours, theirs = shards[place].tokenizer, example.tokenizer
        message = (
            f"This shard is from {ours}, but {wording.count(count, 'other')} checked with it, such as "
            f"{storage.file_name(example.path)}, from {theirs}."
        )
        options = {"output": storage.sibling(shards[place].path, "retokenized/"), "from": str(ours), "to": str(theirs)}
        action = Action("retokenize", shards[place].path, options)
        mixed.add(place)
        advice = "Leave it out, or convert it:"
        yield place, finding("tokenizer-mixed", message, advice, action, tokenizers=[theirs, ours])
    for place, example, count in _odd_ones(shards, lambda shard: shard.boundary):
        if place not in mixed:
            message = (
                f"Documents here have {shards[place].boundary}, but in {wording.count(count, 'other shard')}, "
                f"such as {storage.file_name(example.path)}, they have {example.boundary}."
            )
            yield place, finding("boundaries-differ", message, "Tokenize all of them with the same options.")


def _copies(shards: Sequence[Summary]) -> Iterator[tuple[int, Finding]]:
    first: dict[str, int] = {}
    for place, shard in enumerate(shards):
        if shard.content and (earlier := first.setdefault(shard.content, place)) != place:
            message = f"This shard repeats {shards[earlier].path}: the same length, and the same ids wherever sampled."
            yield place, finding("duplicate-sequences", message, "Leave one of them out.", same_as=shards[earlier].path)


def _gap(absent: list[str], stops_reader: bool, in_series: bool) -> Finding:
    named = ", ".join(absent[:_MOST_NAMED]) + (", …" if len(absent) > _MOST_NAMED else "")
    effect = ": MiniLLM's reader stops there without a word" if stops_reader else ""
    message = f"The numbering has a gap before this shard ({named}){effect}."
    advice = "Fetch what is missing, or renumber."
    severity: Severity = "error" if stops_reader else "warning" if in_series else "note"  # a series leaves none out
    return finding("file-missing", message, advice, severity=severity, missing=absent)


def _is_absent(path: str, stem: str) -> bool:
    """A server may list nothing, so it is asked for the file as well, and must say that there is none."""
    if not storage.is_url(path):
        return not storage.starting_with(storage.sibling(path, f"{stem}."))
    if storage.exists(storage.sibling(path, stem + os.path.splitext(path)[1])) is not False:
        return False
    with suppress(Unfetched):
        return not storage.starting_with(storage.sibling(path, f"{stem}."))
    return True


def gaps(shards: Sequence[Summary], whole_folder: bool) -> Iterator[tuple[int, Finding]]:
    series: dict[tuple[str, str, str], dict[int, tuple[int, int]]] = defaultdict(dict)
    for place, shard in enumerate(shards):
        if not shard.is_folder and (match := _NUMBERED.fullmatch(storage.file_name(shard.path).rpartition(".")[0])):
            before, digits, after = match.groups()
            padded_to = len(digits) if digits.startswith("0") else 1
            series[os.path.dirname(shard.path), before, after][int(digits)] = (place, padded_to)
    for (_, before, after), members in series.items():
        stops_reader = bool(_READ_UNTIL_GAP.fullmatch(before)) and not after
        previous = -1 if stops_reader and whole_folder and len(members) > 1 else min(members) - 1
        width = max(padded_to for _, padded_to in members.values())
        for number, (place, _) in sorted(members.items()):
            lost = range(previous + 1, number)[:_MOST_SOUGHT]
            names, previous = [f"{before}{other:0{width}}{after}" for other in lost], number
            path = shards[place].path
            # A shard that was merely not asked for is no gap.
            if absent := [name for name in names if _is_absent(path, name)]:
                yield place, _gap(absent, stops_reader, shards[place].in_series)


def between(shards: Sequence[Summary]) -> Iterator[tuple[int, Finding]]:
    """Each finding, with the position of the shard that it is reported on."""
    return chain(_differences(shards), _copies(shards))
