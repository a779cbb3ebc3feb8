"""What is unusual about a sample, by itself or beside what the run usually reads."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shardlens import wording
from shardlens.shards.ragged import Array, occurrences, true_runs
from shardlens.shards.shard import LARGEST_VOCABULARY
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.identification import fingerprint
from shardlens.tokenizers.identification.profiles import Profile
from shardlens.training.results import Oddity
from shardlens.training.unusual import measures
from shardlens.training.unusual.scripts import Text

USUAL_SAMPLES = 256  # the run's first, which stand for what it usually reads
_SHORTEST_RUN, _RUN_SHARE = 32, 1 / 16  # ids, and of a sample; white space needs twice as many
_REPEATED_SHARES = 0.5, 0.75  # the bounds of the limit, since some scripts are spelled byte by byte
_USUAL_QUANTILE, _MARGIN = 0.98, 0.05  # between those bounds, the limit lies this far above the usual samples
_RARE_SCRIPT = 0.25  # of the samples that a script would have if all the run's were equally common
_RARE_SHARE, _RARE_MARGIN = 0.6, 0.4  # of a window, and above the usual median
_UNKNOWN_SHARE, _FEWEST_UNKNOWN = 0.05, 4


@dataclass(frozen=True)
class Judge:
    usual: Array  # a row for each sample
    usual_contents: Sequence[bytes]  # empty without a tokenizer
    profile: Profile | None
    tokenizer: Tokenizer | None
    vocab_size: int

    @cached_property
    def _is_beyond_ascii(self) -> Array:
        return np.array([*(not piece.isascii() for piece in (self.tokenizer.pieces if self.tokenizer else ())), False])

    def _texts(self, rows: Array, contents: Sequence[bytes]) -> list[Text]:
        if not contents:
            return []
        beyond = self._is_beyond_ascii.take(rows, mode="clip")
        return list(map(Text, contents, beyond.mean(axis=1).tolist(), beyond.argmax(axis=1).tolist()))

    @cached_property
    def _usual_scripts(self) -> Counter[str]:
        return Counter(name for text in self._texts(self.usual, self.usual_contents) for name in text.scripts)

    @cached_property
    def _repeated_limit(self) -> float:
        usual = np.quantile(measures.repetition(self.usual)[0], _USUAL_QUANTILE)
        return float(np.clip(usual + _MARGIN, *_REPEATED_SHARES))

    @cached_property
    def _samples_with(self) -> Array:
        """For each id, how many usual samples have it. The last entry, 0, stands for all higher ids."""
        ids = np.sort(np.clip(self.usual, 0, LARGEST_VOCABULARY), axis=1)
        return np.append(np.bincount(ids[np.diff(ids, axis=1, prepend=-1) != 0]), 0)

    def _rare_shares(self, rows: Array, at_most: int) -> Array:
        """Of each row's windows."""
        is_rare = (self._samples_with <= at_most).take(rows, mode="clip")
        return np.asarray(measures.windows(is_rare).mean(axis=2))

    @cached_property
    def _rare_limit(self) -> float:
        """A usual sample counts among those that have its own ids."""
        return max(_RARE_SHARE, float(np.median(self._rare_shares(self.usual, 2).max(axis=1))) + _RARE_MARGIN)

    def _spelled(self, token: int) -> str:
        return f"id {token}" + (f" (“{wording.one_line(self.tokenizer.spelling(token))}”)" if self.tokenizer else "")

    def _interleaved(self, ids: Array, commonest: Array) -> Oddity | None:
        """Indentation is as common, and so is the first byte of each letter in some scripts."""
        if (token := int(commonest.max())) < 0 or self._is_beyond_ascii.take(token, mode="clip"):
            return None
        if self.profile and self.profile.is_whitespace(token):
            return None
        share, message = occurrences(ids, token) / len(ids), f"a stretch that is half {self._spelled(token)}, or more"
        return Oddity("filler", message, share, measures.offset_of(commonest, ids))

    def _filler(self, ids: Array) -> Oddity | None:
        least, is_same = min(max(_SHORTEST_RUN, _RUN_SHARE * len(ids)), len(ids)), ids[1:] == ids[:-1]
        if bytes([True]) * max(int(least) - 1, 2) not in is_same.tobytes():
            return None
        runs = true_runs(is_same)
        start, stop = runs[np.diff(runs).argmax()].tolist()
        token, length = int(ids[start]), stop - start + 1
        if length < min(2 * least, len(ids)) and self.profile and self.profile.is_whitespace(token):
            return None
        zeros = ", as a hole in the file leaves" * (token == 0)
        return Oddity("filler", f"{self._spelled(token)} {length:,} times in a row{zeros}", length / len(ids), start)

    def _of_ids(self, ids: Array, commonest: Array) -> Iterator[Oddity]:
        if ids.min() < 0 or ids.max() >= self.vocab_size:
            outside = np.flatnonzero((ids < 0) | (ids >= self.vocab_size))
            message = f"{wording.count(len(outside), 'id')} outside the vocabulary, such as {ids[outside[0]]}"
            yield Oddity("damage", message, len(outside) / len(ids), int(outside[0]))
        unknown = occurrences(ids, self.profile.roles.unk) if self.profile else 0
        unknown += int(np.sum((ids >= self.profile.size) & (ids < self.vocab_size))) if self.profile else 0
        if filler := self._filler(ids) or self._interleaved(ids, commonest):
            yield filler
        elif unknown >= max(_FEWEST_UNKNOWN, _UNKNOWN_SHARE * len(ids)):
            yield Oddity(
                "damage", f"{wording.percent(unknown, len(ids))} of it is unknown to the tokenizer", unknown / len(ids)
            )

    def _of_text(self, text: Text) -> Iterator[Oddity]:
        yield from text.damage()
        limit = _RARE_SCRIPT * len(self.usual) / max(len(self._usual_scripts), 1)
        for name, share in text.scripts.items():
            if (usual := self._usual_scripts[name]) < limit:
                message = f"{share:.0%} of it is {name}, as in {usual or 'none'} of the first {len(self.usual)} samples"
                yield Oddity("rare-script", message, share, text.offset, 1 - usual / limit)

    def _of_windows(self, ids: Array, soup: Array, repeated: float, loops: Array) -> Iterator[Oddity]:
        if repeated >= self._repeated_limit:
            message = f"{repeated:.0%} of it repeats earlier parts of it"
            yield Oddity("repetition", message, float(repeated), measures.offset_of(loops, ids))
        elif share := float(loops.mean()):
            yield Oddity("repetition", f"a loop in about {share:.0%} of it", share, measures.offset_of(loops, ids))
        if share := float(soup.mean()):
            yield Oddity(
                "damage", f"token soup or base64 in about {share:.0%} of it", share, measures.offset_of(soup, ids)
            )

    def oddities(self, rows: Array, contents: Sequence[bytes]) -> Iterator[tuple[Oddity, ...]]:
        """Of each sample, the weightiest first."""
        family, texts = self.profile and self.profile.family, self._texts(rows, contents)
        nowhere = np.zeros((len(rows), 1), bool)
        soup, unlike = measures.disorder(rows, fingerprint.load(family)) if family else (nowhere, nowhere)
        (repeated, loops), commonest = measures.repetition(rows), measures.commonest(rows)
        for number, (ids, rare) in enumerate(zip(rows, self._rare_shares(rows, 1), strict=True)):
            found = [*self._of_ids(ids, commonest[number]), *(self._of_text(texts[number]) if texts else ())]
            found += self._of_windows(ids, soup[number], repeated[number], loops[number])
            if not found and (share := float(rare.max())) >= self._rare_limit:
                message = f"a stretch in which {share:.0%} of the tokens are rare"
                found.append(Oddity("rare-tokens", message, share, measures.offset_of(rare, ids)))
            elif not found and (share := float(unlike[number].mean())):
                message = f"tokens that seldom follow each other in text, in about {share:.0%} of it"
                found.append(Oddity("rare-tokens", message, share, measures.offset_of(unlike[number], ids)))
            yield tuple(sorted(found, key=lambda oddity: -oddity.weight))
