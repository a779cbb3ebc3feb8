"""`verify-engine`."""

from dataclasses import dataclass
from typing import Annotated

from shardlens import arguments, tokenizers, wording
from shardlens.analysis import verification
from shardlens.arguments import PathLike, as_list, as_name
from shardlens.commands.registry import command
from shardlens.dataset import passes
from shardlens.dataset.passes import no_progress
from shardlens.errors import missing_extra
from shardlens.formats import text_files
from shardlens.options import Option
from shardlens.phrases import phrase
from shardlens.storage.memory import forget_everything
from shardlens.tokenizers import verified

_EXTENSIONS = (".jsonl", ".json", ".ndjson", ".parquet", ".txt")
_TELLING_CHARACTERS = 10_000_000  # of real text
_QUOTED = 200  # characters of a text on which the engines differ


@dataclass(frozen=True)
class Verification:
    tokenizer: str
    agrees: bool
    texts: int  # on which they agree, if they do on all
    input_characters: int
    differs_on: str | None
    refusal: str | None  # why the fast engine can't run it at all
    file: str  # that keeps the result
    notes: tuple[str, ...]

    @property
    def answer(self) -> str:
        return f"{self.tokenizer} {'gets the fast engine' if self.agrees else 'keeps its own engine'}"

    @property
    def reason(self) -> str:
        if self.agrees:
            return f"The two engines give the same ids for all {self.texts:,} texts."
        if self.refusal:
            return f"The fast one can't run it: {self.refusal}."
        return f"The fast one gives other ids for “{wording.one_line(self.differs_on or '')}”."


@command("verify-engine", "my-tokenizer/ --input corpus.jsonl", "Comparing")
def verify_engine(
    tokenizer: Annotated[PathLike, arguments.TOKENIZER, Option(positional=True)],
    inputs: Annotated[
        arguments.Paths,
        Option("Also compare on this text: JSON lines, Parquet or plain.", "--input", "FILE", kind="input"),
        Option(label="Your own text", url="input", placeholder="Files like those that you will tokenize"),
    ] = (),
    *,
    encoding: arguments.Encoding = "utf-8",
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
) -> Verification:
    """Test whether the fast engine gives a tokenizer's own ids, and if so use it from now on.

    The result is kept in your cache, and holds for each copy of the tokenizer that differs only in its added tokens.
    """
    if not verified.is_installed():
        raise missing_extra("The fast engine", "fast")
    files = text_files.find_inputs(as_list(inputs), _EXTENSIONS, encoding) if inputs else []
    loaded, real = tokenizers.load(as_name(tokenizer)), verification.real_texts(files, encoding)
    with passes.pool(workers) as pool:
        found = verification.verify(loaded, real, pool, progress)
    if found.verdict.agrees and (earlier := verified.verdict_on(loaded.engine)) and not earlier.agrees:
        found = verification.Outcome(earlier, refusal="an earlier verification found a difference, on other text")
    file, agrees, size = verified.keep(loaded.engine, found.verdict), found.verdict.agrees, sum(map(len, real))
    forget_everything()  # a tokenizer that is loaded has chosen its engine
    advice = phrase("It was tried on little or no real text. To be surer, give 10 MB or more with {@inputs}.")
    example = found.differs_on and found.differs_on[:_QUOTED]
    notes = (advice,) if agrees and size < _TELLING_CHARACTERS else ()
    return Verification(loaded.name, agrees, found.texts, size, example, found.refusal, str(file), notes)
