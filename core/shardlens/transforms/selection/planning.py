"""Settle what a selection reads, asks and writes."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any

from shardlens import storage, wording
from shardlens.analysis.overlap.items import Items
from shardlens.analysis.overlap.others import open_items
from shardlens.analysis.overlap.tally import Search
from shardlens.analysis.patterns import Regex
from shardlens.checks.columns import left_unread
from shardlens.checks.misreadings import require_read_right
from shardlens.dataset.corpus import Corpus, common_dtype
from shardlens.dataset.document_lists import DocumentList
from shardlens.dataset.members import Member
from shardlens.dataset.others import guesses
from shardlens.dataset.passes import Pool
from shardlens.dataset.sections import Packing
from shardlens.errors import ShardlensError
from shardlens.formats.staged import Writer
from shardlens.frozen import frozen
from shardlens.phrases import phrase
from shardlens.storage import Source
from shardlens.transforms import carrying, convert, tokenizer_names, writers
from shardlens.transforms.destinations import Destination, Destinations
from shardlens.transforms.inputs import Inputs, recorded_tokenizer
from shardlens.transforms.plan import Output, Plan
from shardlens.transforms.selection import guards, repacking, shaping
from shardlens.transforms.selection.criteria import ContentFilters, Criteria
from shardlens.transforms.selection.stages import Selection


@frozen
class Choices:
    """As the user gave them."""

    drop_overlap: Sequence[str]
    words: int
    keys: Sequence[str]
    boilerplate: int | None
    other_tokenizer: str
    encoding: str
    drop_matching: str | None
    drop_documents: str
    dedupe: bool
    min_length: int | None
    max_length: int | None
    tokens: int | None
    shuffle: bool
    seed: int
    keep_last_row: bool

    @property
    def settings(self) -> dict[str, Any]:
        """Those that decide the bytes. Files count by their sizes and times, among the sources."""
        names = ["drop_matching", "dedupe", "min_length", "max_length", "tokens", "shuffle"]
        names += ["words", "keys", "boilerplate", "encoding"] if self.drop_overlap else []
        found = {name: value for name in names if (value := getattr(self, name))}
        files = {name: True for name in ("drop_overlap", "drop_documents") if getattr(self, name)}
        return found | files | ({"seed": self.seed} if self.tokens or self.shuffle else {})


def _quotas(members: Sequence[Member], tokens: int | None) -> dict[int | None, int]:
    weights = defaultdict[int | None, float](float)
    for member in members if tokens else ():
        weights[member.origin] += 1 if member.weight is None else member.weight
    if weights and (min(weights.values()) < 0 or not sum(weights.values())):
        raise ShardlensError("A weight is negative, or all are 0.", "Give each path a weight of 0 or more.")
    return {origin: round((tokens or 0) * weight / sum(weights.values())) for origin, weight in weights.items()}


@frozen
class _Planner:
    inputs: Inputs
    choices: Choices
    format: str | None
    writer: Writer
    items: Items | None
    listed: DocumentList | None

    def _criteria(self, corpus: Corpus, members: Sequence[Member], runs_on: bool) -> Criteria:
        choices = self.choices
        content = ContentFilters(
            Search(self.items, choices.words, choices.boilerplate, corpus.tokens) if self.items else None,
            Regex.checked(choices.drop_matching) if choices.drop_matching else None,
            common_dtype(corpus.shards) if choices.dedupe else None,
        )
        lengths, quotas = (choices.min_length, choices.max_length), _quotas(members, choices.tokens)
        return Criteria(content, self.listed, *lengths, quotas, choices.shuffle, choices.seed, runs_on)

    def _settings(self, corpus: Corpus, group: Sequence[Member], criteria: Criteria) -> dict[str, Any]:
        settings = self.inputs.settings(group) | self.choices.settings
        others = (origin for origin in (self.items.origins if self.items else ()) if isinstance(origin, Corpus))
        reading = [section for it in (corpus, *others) for section in it.sections] if self._reads_text else []
        settings |= {"read_with": list(dict.fromkeys(it.tokenizer.engine.digest for it in reading))} if reading else {}
        settings |= {"blend": [member.origin for member in group]} if group[0].origin is not None else {}
        return settings | ({"quotas": list(criteria.quotas.values())} if len(criteria.quotas) > 1 else {})

    @property
    def _reads_text(self) -> bool:
        return bool(self.items or self.choices.drop_matching)

    def output(self, found: Destination, notes: list[str]) -> Output:
        group = found.members
        writer, force, shards = self.writer, self.inputs.force, [member.shard for member in group]
        holds_rows, first = shaping.holds_rows(writer, group), shards[0]
        is_own = not self.format and all(
            it.dtype == first.dtype and it.dtype.name in it.layout.own_dtypes for it in shards
        )
        dtype = first.dtype if is_own else writers.default_dtype([shard.dtype for shard in shards], writer)
        movable = [shaping.movable(member, holds_rows) for member in group]
        carried = carrying.carried_by(writer, movable, dtype)
        corpus = Corpus.of(group, self._reads_text, partial(shaping.to_read, carried))
        rows = repacking.rows_of(corpus.sections, shaping.numbers_examples(group)) if holds_rows else None
        runs_on = bool(rows and rows.packing is Packing.RUN_ON) or not {"sequences", "documents"} & set(writer.holds)
        if not force:
            writers.require_one_tokenizer(group)
            carrying.require_loss_kept(writer, shards, carried)
            guards.require_movable(corpus)
        if runs_on and not force:
            guards.require_alike_marks(corpus)
        criteria, tokenizer = self._criteria(corpus, group, runs_on), recorded_tokenizer(first, group[0].stated)
        notes += [*islice(guards.undivided(corpus), 1), *shaping.left_with_the_rows(shards, movable)]
        notes += [*writers.lost_boundaries(group, writer), *carrying.losses(writer, movable, carried)]
        notes += [*carrying.other_dialect(writer, shards), *tokenizer_names.caveats(writer, tokenizer)]
        notes += [
            *guards.shortages(group, criteria.quotas),
            *(criteria.content.overlap.speed_notes if criteria.content.overlap else ()),
        ]
        losses = {member.shard.path: carrying.scheme_of(member) for member in group if carried.is_derived}
        files: list[Source] = [
            *(self.items.files if self.items else ()),
            *([self.listed.source] if self.listed else ()),
        ]
        seen = [*corpus.local_files, *(self.items.local_files if self.items else ())]
        plain = writers.packer_for(writer, found.stem)
        return Output(
            folder=found.folder,
            writer=writer,
            dtype=dtype,
            packer=rows.packer(plain, self.choices.keep_last_row) if rows else plain,
            tasks=lambda: (),
            preparation=Selection(corpus, criteria, shaping.Shaping(writer, dtype, carried, rows), losses, seen),
            part_size=convert.PART_TOKENS,
            settings=self._settings(corpus, group, criteria),
            tokenizer=tokenizer,
            members=group,
            texts=files,
            own_size=corpus.tokens,
            carried=carried,
            records_documents=not first.omits_documents,
            place=found.place,
        )


def plan_select(inputs: Inputs, output: str, format: str | None, choices: Choices, pool: Pool, quick: bool) -> Plan:
    dataset, items, listed = inputs.dataset.readable(), None, None
    notes = dataset.opener.left_out
    if not choices.tokens and any(member.weight is not None for member in dataset.members):
        notes.append(phrase("The weights apply only to a sample, and no {@tokens} was given."))
    if choices.drop_overlap:
        items, others = open_items(
            dataset, choices.drop_overlap, choices.other_tokenizer, choices.keys, choices.encoding
        )
        require_read_right([member for other in others for member in other.members], None)
        notes += [line for other in others for line in guesses(other, choices.other_tokenizer)]
    if choices.drop_documents:
        listed = DocumentList.read(storage.require(choices.drop_documents), dataset.shards)
        notes += [f"The list also names other shards: {wording.some_of(listed.foreign)}."] * bool(listed.foreign)
        notes += [] if listed.numbers or listed.places else [f"{listed.source.name} lists no document."]
    inputs.require_healthy(dataset.members, pool, quick)
    writer, destinations = (
        writers.writer_like(format, dataset.shards[0]),
        Destinations(inputs.paths, dataset.readers, output),
    )
    planner, found = _Planner(inputs, choices, format, writer, items, listed), destinations.for_writer(writer)
    guards.require_one_output(choices.tokens, listed, len(found))
    guards.require_whole_documents(dataset.readers, found)
    outputs = [planner.output(it, notes) for it in found]
    notes += [note for it in found for note in destinations.notes_on(it.members)]
    if len(found) > 1 and (choices.dedupe or choices.shuffle):
        notes.append(
            f"Each of the {len(found):,} outputs is made by itself: no document is compared or mixed across them."
        )
    notes += Regex(choices.drop_matching or "").warnings
    if (items or choices.drop_matching) and not inputs.column:
        notes += left_unread(dataset.shards)
    return Plan(outputs, "tokens", list(dict.fromkeys(notes)), is_exact=not quick)
