"""`vocab check`, `vocab repair` and `vocab train`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from shardlens import arguments, wording
from shardlens.analysis.encodings import lines_of
from shardlens.arguments import PathLike, Paths, as_list, as_name
from shardlens.commands.registry import command
from shardlens.dataset.passes import no_progress
from shardlens.findings import Finding, Verdict, by_severity, verdict
from shardlens.formats import text_files
from shardlens.options import Option
from shardlens.storage.writing import files
from shardlens.tokenizers.huggingface import HuggingFaceEngine
from shardlens.tokenizers.vocab import diagnosis, training
from shardlens.tokenizers.vocab.repair import repaired_pieces
from shardlens.transforms.plan import is_folder, local_path

_READ_WITH_A_TOKENIZER = ("special_tokens_map.json", "added_tokens.json")  # by transformers
VocabFile = Annotated[
    PathLike,
    Option("A vocab.txt.", metavar="FILE", positional=True, kind="input"),
    Option(label="vocab.txt", url="file", placeholder="The file that your loader stumbles over"),
]


@dataclass(frozen=True)
class VocabReport:
    verdict: Verdict
    findings: tuple[Finding, ...]
    path: str
    pieces: int


@dataclass(frozen=True)
class VocabResult:
    files: tuple[str, ...]
    pieces: int
    notes: tuple[str, ...]
    unknown_share: float | None = None  # of the training text's tokens

    @property
    def summary(self) -> str:
        pieces, share = wording.count(self.pieces, "piece"), self.unknown_share
        return pieces if share is None else f"{pieces}; {share:.3%} of the text's tokens are unknown"


def _vocab_file(path: PathLike) -> Path:
    found = Path(as_name(path)).expanduser()
    return found / "vocab.txt" if found.is_dir() else found


@command("vocab check", "vocab.txt")
def vocab_check(path: VocabFile) -> VocabReport:
    """Is this a vocab.txt that BERT's loader reads as meant?"""
    found = diagnosis.diagnose(_vocab_file(path))
    return VocabReport(verdict(found.findings), by_severity(found.findings), as_name(path), len(found.pieces))


@command("vocab repair", "vocab.txt -o fixed/vocab.txt")
def vocab_repair(
    path: VocabFile,
    output: Annotated[
        PathLike,
        arguments.OUTPUT,
        Option("The vocab.txt to write.", metavar="FILE", label="Write the repaired file to", url="repaired"),
    ],
    *,
    overwrite: arguments.Overwrite = False,
) -> VocabResult:
    """Write a real vocab.txt, with every id where it was."""
    pieces, changes = repaired_pieces(_vocab_file(path))
    target = local_path(as_name(output)) / "vocab.txt" if is_folder(as_name(output)) else local_path(as_name(output))
    files.require_free([target], [_vocab_file(path)], overwrite)
    files.write_outputs({target: "".join(f"{piece}\n" for piece in pieces).encode(errors="replace")}, overwrite)
    return VocabResult((str(target),), len(pieces), tuple(changes))


@command("vocab train", "corpus.txt -o tokenizer/ --vocab-size 32000", "Training")
def vocab_train(
    inputs: Annotated[
        Paths,
        Option("A text file, a folder of them, or a glob.", metavar="FILE", positional=True, kind="input"),
        Option(label="Text", url="input"),
    ],
    output: Annotated[PathLike, arguments.FOLDER, Option("The folder to write into.")],
    *,
    vocab_size: Annotated[int, Option("Pieces to learn.", label="Vocabulary size")] = 30_000,
    min_frequency: Annotated[int, Option("Of a pair, to merge it.", label="Minimum frequency", minimum=0)] = 2,
    limit_alphabet: Annotated[int, Option("Characters kept.", label="Alphabet limit")] = 10_000,
    lowercase: Annotated[bool, Option("Fold the letter case.", "--lowercase/--no-lowercase")] = False,
    strip_accents: Annotated[bool, Option("Drop combining marks.", "--strip-accents/--no-strip-accents")] = False,
    clean_text: Annotated[
        bool,
        Option("Drop control characters.", "--clean-text/--no-clean-text", label="Keep control characters", url="raw"),
    ] = True,
    chinese_chars: Annotated[
        bool,
        Option("Split at each Chinese character.", "--chinese-chars/--no-chinese-chars"),
        Option(label="Keep Chinese words together", url="together"),
    ] = True,
    encoding: arguments.Encoding = "utf-8",
    overwrite: arguments.Overwrite = False,
    progress: arguments.Progress = no_progress,
) -> VocabResult:
    """Train WordPiece, and write vocab.txt and tokenizer.json.

    Unlike BERT's, the defaults keep case and marks: stripping loses Hindi's vowel signs and Arabic's hamza, and
    lowercasing confuses Turkish I and İ.
    """
    sources, folder = text_files.find_inputs(as_list(inputs), (".txt",), encoding), local_path(as_name(output))
    names = ("vocab.txt", "tokenizer.json", "tokenizer_config.json")
    files.require_free([folder / name for name in names], [Path(source.name) for source in sources], overwrite)
    total, done = 2 * sum(source.size for source in sources), 0

    def batches() -> Iterator[Sequence[str]]:
        nonlocal done
        for share, read, _ in lines_of(sources, encoding, strip=True):
            done += share
            progress(min(done, total), total)
            yield read()

    settings = training.Settings(
        vocab_size, min_frequency, limit_alphabet, lowercase, strip_accents, clean_text, chinese_chars
    )
    contents = training.train(batches, settings)
    engine, tokens, unknown = HuggingFaceEngine(contents["tokenizer.json"]), 0, 0
    for batch in batches():
        ids = engine.encode(batch, parse_specials=False).values
        tokens, unknown = tokens + len(ids), unknown + int((ids == engine.roles.unk).sum())
    stale = [path for name in _READ_WITH_A_TOKENIZER if overwrite and (path := folder / name).is_file()]
    files.write_outputs({folder / name: content.encode() for name, content in contents.items()}, overwrite, stale)
    notes = [f"The alphabet alone needs more than {vocab_size:,} pieces."] if engine.size > vocab_size else []
    notes += [f"Deleted {path}, which would have been read with the new tokenizer." for path in stale]
    written = tuple(str(folder / name) for name in names)
    return VocabResult(written, engine.size, tuple(notes), round(unknown / max(tokens, 1), 6))
