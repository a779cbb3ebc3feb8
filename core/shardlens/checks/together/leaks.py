"""Documents of a validation or test split that are also in the training shards."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from shardlens import storage, wording
from shardlens.analysis import fingerprints
from shardlens.checks import columns
from shardlens.dataset.corpus import Census, Corpus, common_dtype, needed
from shardlens.dataset.members import Member
from shardlens.dataset.passes import Pool, Progress, no_progress
from shardlens.dataset.sections import Documents, Packing
from shardlens.findings import Finding, finding
from shardlens.frozen import frozen
from shardlens.phrases import Action
from shardlens.shards.ragged import Array
from shardlens.shards.shard import Dtype, Shard
from shardlens.storage.spools import records

_SHORTEST = 16  # ids; shorter documents, such as headings and greetings, recur in healthy data
_TEMPLATE_COPIES = 4  # in packed rows, what a held-out split has so often is a prompt, and no document
_LISTED = 10
_PART_TOKENS = 1 << 23  # few ids of a part are looked at


def _with_other_ids(member: Member) -> Shard:
    table = member.shard.table
    return needed(member, fields=[name for name in columns.others(member.shard) if table and name in table.fields])


def _keyed(dtype: Dtype, wanted: Array | None, documents: Documents) -> Array:
    """Records of the documents that are long enough; with `wanted`, only of those that have one of these hints.

    A hint is made of the length and three ids, and so takes no hashing.
    """
    (starts, stops), ids = documents.between_marks, documents.bare.ids
    which = np.flatnonzero(stops - starts >= _SHORTEST)
    starts, stops = starts[which], stops[which]
    hints = (stops - starts).astype(np.uint64)
    for places in (starts + 2, (starts + stops) // 2, stops - 2):
        is_sentinel = ids[places] == documents.section.conventions.sentinel
        hints = fingerprints.combined(hints, np.where(is_sentinel, 0, ids[places]).astype(np.uint64))
    if wanted is not None:
        likely = wanted.take(np.searchsorted(wanted, hints), mode="clip") == hints
        which, starts, stops, hints = which[likely], starts[likely], stops[likely], hints[likely]
    hashes = fingerprints.short(fingerprints.slices(documents.ids_as(dtype) if len(which) else ids, starts, stops))
    for rows in documents.other_ids:  # a stock answer to another prompt is no leak
        hashes = fingerprints.combined(hashes, fingerprints.short(fingerprints.rows_of(rows.take(which))))
    is_piece = np.full(len(which), documents.section.packing is not Packing.NONE)
    return records(index=which, hint=hints, hash=hashes, is_piece=is_piece)


def _read(corpus: Corpus, work: partial[Array], census: Census, pool: Pool, progress: Progress) -> Iterator[Array]:
    for first, found in corpus.each(work, pool, census, progress, _PART_TOKENS):
        found["index"] += first
        yield found


@frozen
class _Leak:
    shard: Shard
    documents: int
    numbers: Array  # of those that leak
    into: Counter[str]  # the training shards that first have them

    def finding(self, split: str, spec: Mapping[str, str]) -> Finding:
        paths, leaked = [path for path, _ in self.into.most_common()], len(self.numbers)
        share, names = leaked / self.documents, wording.short_names([*paths, self.shard.path])[:-1]
        message = (
            f"{leaked:,} of its {wording.count(self.documents, 'document')} ({wording.percent(share, 1)}) "
            f"{'is' if leaked == 1 else 'are'} also in the training data ({wording.some_of(names)}), so the {split} "
            f"loss will look better than it is. The first is document {self.numbers[0]:,}."
        )
        name = os.path.splitext(storage.file_name(paths[0].rstrip("/")))[0]
        beside = self.shard.path if self.shard.layout.split else ""  # nothing may be written into such a dataset
        folder = os.path.dirname(storage.absolute(beside).rstrip("/")) + "-clean" if beside else ""
        output = os.path.join(folder, name) if folder else storage.sibling(paths[0].rstrip("/"), f"clean/{name}")
        action = Action("select", paths[0], {"output": output, "drop_overlap": self.shard.path, **spec})
        each = ", and likewise out of the other training shards" * (len(paths) > 1)
        advice = f"Take what overlaps with it out of the training data{each}:"
        return finding(
            "split-leak",
            message,
            advice,
            action,
            documents=leaked,
            share=round(share, 4),
            first=self.numbers[:_LISTED].tolist(),
            training_shards=paths,
        )


def leaks(
    training: Sequence[Member], held_out: Sequence[tuple[Member, str]], pool: Pool, progress: Progress
) -> Iterator[tuple[int, Finding]]:
    """Each with the position of its shard among the held-out ones. Memory follows those alone."""
    trained, held = (Corpus.of(it, False, _with_other_ids) for it in (training, [member for member, _ in held_out]))
    dtype, census, training_census = common_dtype([*trained.shards, *held.shards]), Census(), Census()
    own = list(_read(held, partial(_keyed, dtype, None), census, pool, no_progress))
    if not sum(map(len, own)):
        return
    found = np.concatenate(own)
    hashes, which, copies = np.unique(found["hash"], return_inverse=True, return_counts=True)
    first_in_training = np.full(len(hashes), never := np.iinfo(np.int64).max)
    for some in _read(trained, partial(_keyed, dtype, np.sort(found["hint"])), training_census, pool, progress):
        places = np.minimum(np.searchsorted(hashes, some["hash"]), len(hashes) - 1)
        is_same = hashes[places] == some["hash"]
        np.minimum.at(first_in_training, places[is_same], some["index"][is_same])
    has_leaked = (first_in_training[which] < never) & ~(found["is_piece"] & (copies[which] >= _TEMPLATE_COPIES))
    shards, numbers = census.named(found["index"][has_leaked])
    sources, paths = training_census.named(first_in_training[which][has_leaked])[0], [it.path for it in trained.shards]
    for shard in np.unique(shards).tolist():
        (member, split), into = held_out[shard], Counter(map(paths.__getitem__, sources[shards == shard].tolist()))
        leak = _Leak(member.shard, len(census.numbers_in(shard)[0]), numbers[shards == shard], into)
        yield shard, leak.finding(split, {"tokenizer": member.spec.name} if member.spec.name else {})
