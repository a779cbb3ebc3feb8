"""`vocab check`, `vocab repair` and `vocab train`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from shardlens.analysis.encodings import lines_of
from shardlens.commands.arguments import PathLike, Paths, as_list, as_name
from shardlens.dataset.passes import Progress, no_progress
from shardlens.errors import system_errors
from shardlens.findings import Finding, Verdict, by_severity, verdict
from shardlens.formats import text_files
from shardlens.storage import files
from shardlens.tokenizers.huggingface import HuggingFaceEngine
from shardlens.tokenizers.vocab import diagnosis, training
from shardlens.tokenizers.vocab.repair import repaired_pieces
from shardlens.transforms.plan import is_folder, local_path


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


def _vocab_file(path: PathLike) -> Path:
    found = Path(as_name(path)).expanduser()
    return found / "vocab.txt" if found.is_dir() else found


@system_errors()
def vocab_check(path: PathLike) -> VocabReport:
    """Is this a `vocab.txt` that BERT's own loader reads as meant?"""
    found = diagnosis.diagnose(_vocab_file(path))
    return VocabReport(verdict(found.findings), by_severity(found.findings), as_name(path), len(found.pieces))


@system_errors()
def vocab_repair(path: PathLike, output: PathLike, *, overwrite: bool = False) -> VocabResult:
    """Write one piece on each line, in id order. Existing ids never move."""
    pieces, changes = repaired_pieces(_vocab_file(path))
    target = local_path(as_name(output)) / "vocab.txt" if is_folder(as_name(output)) else local_path(as_name(output))
    files.require_free([target], [_vocab_file(path)], overwrite)
    files.write_outputs({target: "".join(f"{piece}\n" for piece in pieces).encode(errors="replace")})
    return VocabResult((str(target),), len(pieces), tuple(changes))


@system_errors()
def vocab_train(
    inputs: Paths,
    output: PathLike,
    *,
    vocab_size: int = 30_000,
    min_frequency: int = 2,
    limit_alphabet: int = 10_000,
    lowercase: bool = False,
    strip_accents: bool = False,
    clean_text: bool = True,
    chinese_chars: bool = True,
    encoding: str = "utf-8",
    overwrite: bool = False,
    progress: Progress = no_progress,
) -> VocabResult:
    """Train WordPiece on text files, and write `vocab.txt` and `tokenizer.json` into a folder."""
    sources, folder = (
        text_files.find_inputs(as_list(inputs), (".txt",), encoding),
        local_path(as_name(output)),
    )
    names = ("vocab.txt", "tokenizer.json", "tokenizer_config.json")
    files.require_free([folder / name for name in names], [Path(source.name) for source in sources], overwrite)
    total, done = 2 * sum(source.size for source in sources), 0

    def batches() -> Iterator[Sequence[str]]:
        nonlocal done
        for share, read in (part for source in sources for part in lines_of(source, encoding, strip=True)):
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
    files.write_outputs({folder / name: content.encode() for name, content in contents.items()})
    notes = [f"The alphabet alone needs more than {vocab_size:,} pieces."] if engine.size > vocab_size else []
    return VocabResult(
        tuple(str(folder / name) for name in names),
        engine.size,
        tuple(notes),
        round(unknown / max(tokens, 1), 6),
    )
