"""What is unusual about a sample, by itself or beside what the run usually reads."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from shardlens import wording
from shardlens.checks.text import mojibake
from shardlens.shards.ragged import Array, occurrences, true_runs
from shardlens.shards.shard import LARGEST_VOCABULARY
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification import fingerprint
from shardlens.tokenizers.identification.profiles import Profile

USUAL_SAMPLES = 256  # the run's first, which stand for what it usually reads
_WEIGHTS = {"damage": 1.0, "filler": 0.5, "repetition": 0.5, "rare-script": 0.2, "rare-tokens": 0.1}
_WINDOW, _PAIRS, _FEWEST_PAIRS = 256, 64, 48  # ids that are judged together, and the pairs looked up among them
_SOUP = -0.2  # nats for each pair: text in any language is above 0, and random ids are near -0.4
_SHORTEST_RUN, _RUN_SHARE = 32, 1 / 16  # ids, and of a sample; white space needs twice as many
_NGRAM, _REPEATED_SHARE = 8, 0.5  # ids; code and tables stay below this share
_SCRIPT_SHARE, _RARE_SCRIPT, _FEWEST_LETTERS = 0.15, 0.05, 12  # of a sample's letters; of the usual samples
_RARE_SHARE, _RARE_MARGIN = 0.6, 0.4  # of a window, and above the usual median
_LOST_SHARE, _FEWEST_LOST = 0.05, 4  # unknown tokens or stray bytes; a sample's edges may cut two characters
_FEWEST_ACCENTED = 8  # characters of Latin-1, as nearly all garbled text has
_MIX = np.uint32(0x9E3779B1)
_SAME_SCRIPTS = {
    "Hiragana": "Kana",
    "Katakana": "Kana",
    "Katakana-Hiragana": "Kana",
    "Cjk": "Han",
    "Ideographic": "Han",
}
_STRAY_BYTES, _LATIN_1 = "stray bytes", "Latin-1"


@dataclass(frozen=True)
class Oddity:
    kind: str
    message: str
    share: float  # of the sample

    @property
    def weight(self) -> float:
        return _WEIGHTS[self.kind] + self.share


@cache
def _script(point: int) -> str | None:
    if 0xDC80 <= point <= 0xDCFF or point == 0xFFFD:
        return _STRAY_BYTES
    if unicodedata.category(character := chr(point))[0] not in "LM":
        return None
    name = unicodedata.name(character, "Unnamed").split()[0].title()
    return _SAME_SCRIPTS.get(name, name)


def _scripts(content: bytes) -> Counter[str]:
    """Its letters by script; also its stray bytes, and its characters from the upper half of Latin-1."""
    values = np.frombuffer(content, np.uint8)
    found = Counter({"Latin": int(np.count_nonzero((values | 0x20) - ord("a") < 26))})
    if not content.isascii():
        points = np.frombuffer(content.decode(errors="surrogateescape").encode("utf-32-le", "surrogatepass"), "<u4")
        distinct, counts = np.unique(points[points > 0x7F], return_counts=True)
        found[_LATIN_1] = int(counts[distinct <= 0xFF].sum())
        for point, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            if script := _script(point):
                found[script] += count
    return found


def _prominent(scripts: Counter[str]) -> dict[str, float]:
    letters = {name: count for name, count in scripts.items() if name not in (_STRAY_BYTES, _LATIN_1)}
    least = max(_FEWEST_LETTERS, _SCRIPT_SHARE * (total := sum(letters.values())))
    return {name: count / total for name, count in letters.items() if count >= least}


def _windows(rows: Array) -> Array:
    """Of each row, enough to cover it."""
    length = rows.shape[1] - 1
    width = min(length, _WINDOW)
    starts = np.linspace(0, length - width, -(-length // width), dtype=np.int64)
    return np.asarray(np.lib.stride_tricks.sliding_window_view(rows, width + 1, axis=1)[:, starts])


def _repeated_shares(rows: Array) -> Array:
    """Of each row's n-grams, those that it has had before. Runs of one id are filler, and don't count."""
    if (count := rows.shape[1] - _NGRAM + 1) < _NGRAM:
        return np.zeros(len(rows))
    ids, hashes, is_run = rows.astype(np.uint32), np.zeros((len(rows), count), np.uint32), True
    for place in range(_NGRAM):
        hashes = (hashes ^ ids[:, place : place + count]) * _MIX
        hashes ^= hashes >> 15
        is_run &= ids[:, place : place + count] == ids[:, :count]
    hashes = np.sort(np.where(is_run, np.arange(count, dtype=np.uint32), hashes), axis=1)
    return np.asarray(np.count_nonzero(hashes[:, 1:] == hashes[:, :-1], axis=1) / count)


@dataclass(frozen=True)
class Judge:
    usual: Array  # a row for each sample
    usual_contents: Sequence[bytes]  # empty without a tokenizer
    profile: Profile | None
    tokenizer: Tokenizer | None
    rows: int | None  # of the embedding

    @cached_property
    def _script_shares(self) -> dict[str, float]:
        found = Counter(name for content in self.usual_contents for name in _prominent(_scripts(content)))
        return {name: count / len(self.usual_contents) for name, count in found.items()}

    @cached_property
    def _samples_with(self) -> Array:
        """For each id, how many usual samples have it. The last entry, 0, stands for all higher ids."""
        ids = np.sort(np.clip(self.usual, 0, LARGEST_VOCABULARY), axis=1)
        return np.append(np.bincount(ids[np.diff(ids, axis=1, prepend=-1) != 0]), 0)

    def _rare_shares(self, rows: Array, at_most: int) -> Array:
        """In each row's worst window."""
        return np.asarray(_windows((self._samples_with <= at_most).take(rows, mode="clip")).mean(axis=2).max(axis=1))

    @cached_property
    def _rare_limit(self) -> float:
        """A usual sample counts among those that have its own ids."""
        return max(_RARE_SHARE, float(np.median(self._rare_shares(self.usual, 2))) + _RARE_MARGIN)

    def _soup_shares(self, rows: Array) -> Array:
        windows = _windows(rows)
        if not (self.profile and self.profile.family) or windows.shape[2] <= _FEWEST_PAIRS:
            return np.zeros(len(rows))
        stride = max(1, windows.shape[2] // _PAIRS)
        first, second = windows[:, :, :-1:stride], windows[:, :, 1::stride]
        weights = fingerprint.load(self.profile.family).weights(first.ravel(), second.ravel()).reshape(first.shape)
        return np.asarray((np.where(first == second, 0, weights).mean(axis=2) < _SOUP).mean(axis=1))

    def _spelled(self, token: int) -> str:
        spelling = f" ({wording.one_line(self.tokenizer.spelling(token))!r})" if self.tokenizer else ""
        return f"id {token}{spelling}"

    def _of_ids(self, ids: Array) -> Iterator[Oddity]:
        size = self.rows or (self.profile.size if self.profile else LARGEST_VOCABULARY)
        if ids.min() < 0 or ids.max() >= size:
            outside = ids[(ids < 0) | (ids >= size)]
            message = f"{wording.count(len(outside), 'id')} outside the vocabulary, such as {outside[0]}"
            yield Oddity("damage", message, len(outside) / len(ids))
        runs = true_runs(ids[1:] == ids[:-1])
        start, stop = runs[np.diff(runs).argmax()].tolist() if len(runs) else (0, 0)
        token, length, least = int(ids[start]), stop - start + 1, max(_SHORTEST_RUN, _RUN_SHARE * len(ids))
        least *= 1 + bool(self.profile and self.profile.is_whitespace(token))
        if length >= min(least, len(ids)) > 2:
            zeros = ", as a hole in the file leaves" * (token == 0)
            yield Oddity("filler", f"{self._spelled(token)} {length:,} times in a row{zeros}", length / len(ids))
            return
        unknown = occurrences(ids, self.profile.roles.unk) if self.profile else 0
        if unknown >= max(_FEWEST_LOST, _LOST_SHARE * len(ids)):
            yield Oddity("damage", f"{wording.percent(unknown, len(ids))} unknown tokens", unknown / len(ids))

    def _of_text(self, content: bytes) -> Iterator[Oddity]:
        scripts = _scripts(content)
        if (lost := scripts[_STRAY_BYTES]) > max(_FEWEST_LOST + 2, _LOST_SHARE * len(content)):
            yield Oddity("damage", f"{lost:,} bytes that are no characters", lost / len(content))
        elif scripts[_LATIN_1] >= _FEWEST_ACCENTED and mojibake.is_garbled(content.decode(errors="ignore")):
            yield Oddity("damage", "text that was read in the wrong encoding", scripts[_LATIN_1] / len(content))
        for name, share in _prominent(scripts).items():
            if (usual := self._script_shares.get(name, 0)) < _RARE_SCRIPT:
                others = (
                    f"{wording.percent(usual, 1)} of the first samples have"
                    if usual
                    else "none of the first samples has"
                )
                yield Oddity(
                    "rare-script", f"{share:.0%} {name} letters, which {others}", share * (1 - usual / _RARE_SCRIPT)
                )

    def oddities(self, rows: Array, contents: Sequence[bytes]) -> Iterator[tuple[Oddity, ...]]:
        """Of each sample, the weightiest first."""
        measures = zip(self._soup_shares(rows), _repeated_shares(rows), self._rare_shares(rows, 1), strict=True)
        for number, (soup, repeated, rare) in enumerate(measures):
            found = [*self._of_ids(rows[number]), *(self._of_text(contents[number]) if contents else ())]
            if repeated >= _REPEATED_SHARE:
                found.append(Oddity("repetition", f"{repeated:.0%} of it repeats what it has had", float(repeated)))
            elif soup:  # a loop of a few pairs may be of any weight
                found.append(Oddity("damage", f"token soup in about {soup:.0%} of it", float(soup)))
            if not found and rare >= self._rare_limit:
                found.append(
                    Oddity("rare-tokens", f"a stretch in which {rare:.0%} of the tokens are rare", float(rare))
                )
            yield tuple(sorted(found, key=lambda oddity: -oddity.weight))
