"""One MDS shard, which may be there raw, compressed or both."""

import json
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from shardlens.findings import Finding
from shardlens.formats.containers import mds_samples
from shardlens.formats.containers.mds_samples import Encoding, Samples
from shardlens.formats.tables import damage, decoding, item_files
from shardlens.formats.tables.decoding import GROUP_BYTES, Groups
from shardlens.formats.tables.item_files import INDEX, Copy, Items, Opened
from shardlens.formats.tables.pieces import Foreseen, Piece, Survey, surveyed
from shardlens.formats.tables.rows import Sizes
from shardlens.frozen import frozen
from shardlens.shards.shard import Dtype
from shardlens.storage import Source
from shardlens.storage.memory import remembering

_LONGEST_SETTINGS = 1 << 20
_FEWEST_ALIKE = 8  # samples of one size, to take the others for the same


class Settings(NamedTuple):
    names: tuple[str, ...]
    encodings: tuple[str, ...]
    sizes: tuple[int | None, ...]

    @staticmethod
    def of(entry: Any) -> "Settings":
        """Raises `ValueError` or its kin for anything else."""
        names, encodings, sizes = (tuple(entry[f"column_{key}"]) for key in ("names", "encodings", "sizes"))
        are_words = all(isinstance(word, str) for word in (*names, *encodings))
        are_sizes = all(size is None or (isinstance(size, int) and 0 <= size < 1 << 32) for size in sizes)
        if not (are_words and are_sizes and 0 < len(set(names)) == len(names) == len(encodings) == len(sizes)):
            raise ValueError
        return Settings(names, encodings, sizes)


def embedded_settings(content: Source, first: int) -> Settings | None:
    start = item_files.table_end(int(content.values(0, item_files.ENTRY, 0, 1)[0]))
    try:
        return Settings.of(json.loads(content.read(start, min(first - start, _LONGEST_SETTINGS)).tobytes()))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


class Pattern(NamedTuple):
    """What a shard's samples all have alike, as packed ones do."""

    settings_bytes: int
    sample_bytes: int
    tokens: tuple[tuple[str, int], ...]

    def sizes(self, rows: int) -> Sizes:
        return Sizes(rows, {name: rows * count for name, count in self.tokens})


class Model(NamedTuple):
    """What the first shard shows of them all."""

    settings: Settings
    encodings: tuple[Encoding, ...]
    pattern: Pattern | None


@frozen
class MdsShard(Piece):
    raw: Copy | None
    zipped: Copy | None
    samples: int | None = None  # these as the index has them
    size: int | None = None
    raw_hashes: tuple[tuple[str, str], ...] = ()
    settings: Settings | None = None
    model: Model | None = None

    def _opened(self, copy: Copy) -> Opened:
        found = copy.opened(self.size)
        if copy.codec and found.content and not found.defect and self.raw_hashes and not copy.hashes:
            return Copy(copy.name, found.content, self.size, hashes=self.raw_hashes).opened(self.size)
        return found

    def items(self, copy: Copy) -> tuple[Source | None, Items, Settings | None]:
        opened, known = self._opened(copy), self.settings or (self.model and self.model.settings)
        items = item_files.items_of(copy.name, opened, self.samples, self.size, not known or None in known.sizes)
        if opened.content is None or items.offsets is None:
            return None, items, None
        own = embedded_settings(opened.content, int(items.offsets[0]))
        if own is None or known not in (None, own):
            what = f"has other settings than {INDEX if self.settings else 'the first shard'}"
            defect = damage.inconsistent(copy.name, what if own else "has damaged settings in its header")
            return None, Items(None, items.defect or defect, False), None
        return opened.content, items, own

    def _survey(self, copy: Copy) -> Survey:
        content, items, _ = self.items(copy)
        if content and self.model:
            decoder = Samples(copy.name, content, self.model.encodings)
            return item_files.decoded(items, decoder, mds_samples.schema_of(self.model.encodings))
        if content and items.offsets is not None and len(items.offsets) == 1 and not items.defect:
            return Survey()
        return Survey.lost(items.defect or damage.inconsistent(copy.name, "is damaged at item 0"))

    def survey(self) -> Survey:
        """A damaged copy is reported even where the other has the rows."""
        found = [self._survey(copy) for copy in (self.raw, self.zipped) if copy]
        best = max(found, key=lambda it: (it.has_all_rows, it.rows.sizes.rows if it.rows else 0))
        defects: list[Finding] = [defect for survey in found for defect in survey.defects]
        return replace(best, defects=tuple(defects))

    def glance(self) -> Survey:
        pattern, rows = self.model and self.model.pattern, self.samples
        copies = [copy for copy in (self.raw, self.zipped) if copy]
        if not (self.model and pattern and rows and all(copy.file.size == copy.size for copy in copies)):
            return surveyed(self)
        if self.size != item_files.table_end(rows) + pattern.settings_bytes + rows * pattern.sample_bytes:
            return surveyed(self)
        schema = mds_samples.schema_of(self.model.encodings)
        if self.raw is None:
            return Foreseen.survey_of(self, pattern.sizes(rows), schema)
        edges = [*range(0, rows, max(1, GROUP_BYTES // pattern.sample_bytes)), rows]
        decoder = Samples(self.name, self.raw.file, self.model.encodings)
        groups = Groups.of(decoder, edges, [pattern.sizes(stop - start) for start, stop in pairwise(edges)])
        return Survey(groups, schema, is_thorough=False)


def _pattern(decoder: Samples, offsets: Any, rows: int) -> Pattern | None:
    first, sizes = decoding.block(decoder, 0, rows), np.unique(np.diff(offsets))
    lengths = {name: np.unique(np.diff(first.flat(name)[0])) for name in first.sizes.tokens}
    if len(offsets) <= _FEWEST_ALIKE or not sizes[0] or any(len(found) != 1 for found in (sizes, *lengths.values())):
        return None
    tokens = tuple((name, int(found[0])) for name, found in lengths.items())
    return Pattern(int(offsets[0]) - item_files.table_end(len(offsets) - 1), int(sizes[0]), tokens)


@remembering(256)
def model_of(shard: MdsShard, stated: Dtype | None) -> Model | None:
    """None where it has no sound sample to go by."""
    for copy in (copy.unhashed() for copy in (shard.raw, shard.zipped) if copy):
        content, items, settings = replace(shard, raw_hashes=()).items(copy)
        if content is None or settings is None or items.offsets is None or len(items.offsets) < 2:
            continue
        rows = item_files.group_edges(items.offsets)[1]
        if encodings := mds_samples.encodings_of(*settings, content, rows, stated):
            pattern = None if items.defect else _pattern(Samples(copy.name, content, encodings), items.offsets, rows)
            return Model(settings, encodings, pattern)
    return None
