"""`compare`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated

from shardlens import arguments, storage, tokenizers
from shardlens.analysis import encodings
from shardlens.analysis.encodings import Example as Example, Tally, Texts
from shardlens.arguments import PathLike, as_name
from shardlens.commands.doubts import warnings_on
from shardlens.commands.registry import command
from shardlens.commands.serialization import unlisted
from shardlens.commands.sources import first_shard
from shardlens.dataset import passes, skipping
from shardlens.dataset.dataset import Dataset
from shardlens.dataset.decoding import Token, tokens_of
from shardlens.dataset.passes import no_progress
from shardlens.formats import text_files
from shardlens.options import Option
from shardlens.tokenizers import Tokenizer
from shardlens.tokenizers.comparison import differences
from shardlens.tokenizers.comparison.round_trips import Loss as Loss
from shardlens.tokenizers.comparison.vocabularies import Side, Vocabularies


@dataclass(frozen=True)
class Comparison:
    relation: str  # "identical", "b-extends-a", "a-extends-b", "same-pieces" or "different"
    answer: str  # can a shard written with A be read with B?
    a: Side
    b: Side
    vocabulary: dict[str, int]
    lines: int
    identical: int
    ambiguous: int
    different: int
    causes: dict[str, int]
    tokens_per_byte: dict[str, float]
    round_trip_losses: dict[str, int]
    examples: tuple[Example, ...]
    files: tuple[str, ...]  # written by `parity`
    token_counts: tuple[tuple[int, int], ...] = unlisted()  # of the first lines, under A and B
    vocabularies: Vocabularies = unlisted()
    round_trip_causes: dict[str, tuple[Loss, ...]] = field(default_factory=dict)  # for "a" and "b"
    probes: tuple[Example, ...] = ()  # short texts of shardlens's own that the two encode differently
    caveat: str = ""  # the end of `answer`, where they encode text differently for more than their vocabularies
    warnings: tuple[str, ...] = ()  # on shards that were the input


def _caveat(pair: Vocabularies, tally: Tally, probes: Sequence[Example]) -> str:
    causes = [*(probe.cause for probe in probes), *(tally.causes if pair.relation == "identical" else ())]
    if not causes:
        return ""
    opening = "But they" if pair.relation in ("identical", "b-extends-a") else "They also"
    return f"{opening} encode some text differently: {'; '.join(dict.fromkeys(causes))}."


def comparison_of(
    pair: Vocabularies, tally: Tally, written: Iterable[Path] = (), probes: Sequence[Example] = ()
) -> Comparison:
    counts, caveat = tally.counts, _caveat(pair, tally, probes)
    return Comparison(
        relation=pair.relation,
        answer=f"{pair.answer} {caveat}".strip(),
        a=Side.of(pair.a),
        b=Side.of(pair.b),
        vocabulary=pair.counts,
        lines=counts["lines"],
        identical=counts["identical"],
        ambiguous=counts["ambiguous"],
        different=sum(tally.causes.values()),
        causes=dict((+tally.causes).most_common()),
        tokens_per_byte={side: round(counts[f"tokens_{side}"] / max(counts["bytes"], 1), 4) for side in "ab"},
        round_trip_losses={side: sum(loss.lines for loss in tally.losses[side]) for side in "ab"},
        examples=tuple(sorted(tally.examples, key=lambda example: (example.file, example.line))),
        files=tuple(map(str, written)),
        token_counts=tuple(tally.token_counts),
        vocabularies=pair,
        round_trip_causes={side: tuple(tally.losses[side]) for side in "ab"},
        probes=tuple(probes),
        caveat=caveat,
    )


def _holds_shards(path: str) -> bool:
    """Also where there is no such file, as for a prefix or a blend."""
    if storage.find(path):
        return skipping.may_be_shard(path)
    is_glob = storage.is_pattern(path) and not os.path.isdir(os.path.expanduser(path))
    names = storage.matching(path if is_glob else storage.pattern_in(path))
    if not any(map(skipping.may_be_shard, names)):
        return not names and not is_glob and not os.path.isdir(os.path.expanduser(path))
    return first_shard(Dataset([path])) is not None


def _texts_of(path: str, fallback: Tokenizer, encoding: str) -> tuple[Iterable[Texts], int, Sequence[str]]:
    """With their size, and the warnings on them."""
    if not _holds_shards(path):
        files = text_files.find_inputs([path], (".txt",), encoding)
        return encodings.lines_of(files, encoding, strip=False), sum(file.size for file in files), ()
    dataset = Dataset([path]).readable()
    unknown = [member.shard.path for member in dataset.members if member.profile is None]
    guessed = [f"No known tokenizer fits {it}, so it was decoded with {fallback.name}." for it in unknown[:1]]
    return encodings.documents_of(dataset, fallback), dataset.tokens, (*warnings_on(dataset, None), *guessed)


@command("compare", "opt llama2 --input sample.txt", "Comparing")
def compare(
    a: Annotated[
        PathLike,
        Option("The tokenizer that wrote a shard.", metavar="A", positional=True, kind="tokenizer", suggested="opt"),
    ],
    b: Annotated[
        PathLike, Option("The one to read it with.", metavar="B", positional=True, kind="tokenizer", suggested="llama2")
    ],
    input: Annotated[
        PathLike | None,
        Option("Encode each line of these text files, or each document of these shards.", metavar="FILE"),
        Option(kind="input", label="Text files or shards", placeholder="A file, prefix, folder or glob"),
    ] = None,
    *,
    text: Annotated[str | None, Option("Encode this text.", metavar="TEXT")] = None,
    engine_a: Annotated[arguments.Engine, Option("What encodes for A.", label="Engine for A")] = "reference",
    engine_b: Annotated[
        arguments.Engine, Option("What encodes for B.", "--engine-b --engine", label="Engine for B")
    ] = "reference",
    encoding: arguments.Encoding = "utf-8",
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
) -> Comparison:
    """Can a shard written with A be read with B? Compare vocabularies and encodings."""
    pair = Vocabularies(
        *(tokenizers.load(tokenizers.spec_of(as_name(t), e)) for t, e in ((a, engine_a), (b, engine_b)))
    )
    typed = (text or "").encode(errors="replace").decode()
    texts, total, warnings = (
        _texts_of(as_name(input), pair.a, encoding) if input else ([Texts(1, lambda: [typed])], 1, ())
    )
    with passes.pool(workers) as pool:
        tally = encodings.tally(pair, texts, total, pool, progress, parse_specials=True)
    return replace(comparison_of(pair, tally, probes=encodings.probe(pair)), warnings=tuple(warnings))


def aligned_tokens(comparison: Comparison, text: str) -> list[tuple[list[Token], list[Token], bool]]:
    """A text under both, cut at the boundaries that they share; True where the pieces are the same."""
    pair = comparison.vocabularies
    a, b = (
        tokens_of(tokenizer.encode([text], parse_specials=True).values, tokenizer) for tokenizer in (pair.a, pair.b)
    )
    groups = differences.aligned(*([token.text.encode() for token in side] for side in (a, b)))

    def pieces(tokens: list[Token]) -> list[tuple[str, int]]:
        return [(token.text, len(token.ids)) for token in tokens]

    return [(a[group.a], b[group.b], pieces(a[group.a]) == pieces(b[group.b])) for group in groups]
