"""`parity`."""

from pathlib import Path

from shardlens import tokenizers
from shardlens.analysis import encodings
from shardlens.commands.arguments import PathLike, as_name
from shardlens.commands.compare import Comparison, comparison_of
from shardlens.dataset import passes
from shardlens.dataset.passes import Progress, no_progress
from shardlens.errors import ShardlensError, system_errors
from shardlens.formats import text_files
from shardlens.storage import files
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.tokenizers.comparison import parity as conversion
from shardlens.tokenizers.comparison.vocabularies import Vocabularies
from shardlens.tokenizers.huggingface import HuggingFaceEngine
from shardlens.tokenizers.sentence_piece import SentencePieceEngine
from shardlens.transforms.plan import require_positive


@system_errors()
def parity(
    input_file: PathLike,
    *,
    model: PathLike | None = None,
    vocab_size: int = 8000,
    model_prefix: PathLike = "spm_parity",
    encoding: str = "utf-8",
    overwrite: bool = False,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> Comparison:
    """SentencePiece (A) against the Hugging Face tokenizer built from it (B), on every stripped line."""
    require_positive(vocab_size=vocab_size)
    file = text_files.find_inputs([as_name(input_file)], (), encoding)[0]
    model_path, json_path = (Path(as_name(model_prefix) + extension).expanduser() for extension in (".model", ".json"))
    read = [Path(as_name(path)) for path in (input_file, model) if path]
    with passes.pool(workers) as pool:
        if model:
            engine = tokenizers.load(as_name(model)).engine
            if not isinstance(engine, SentencePieceEngine):
                raise ShardlensError(f"{as_name(model)} is not a SentencePiece model.", "Give its .model file.")
            content, outputs = engine.content, {}
        else:
            files.require_free([model_path, json_path], read, overwrite)
            content = conversion.train(
                file,
                (read() for _, read in encodings.lines_of(file, encoding, strip=True)),
                min(vocab_size, 2**31 - 1),
                pool.workers,
            )
            outputs = {model_path: content}
        converted = conversion.to_tokenizer_json(content)
        outputs[json_path] = converted.encode()
        files.require_free(
            outputs, read, overwrite or (json_path.is_file() and json_path.read_bytes() == outputs[json_path])
        )
        engines = {
            "SentencePiece": SentencePieceEngine(content, plain=True),
            "tokenizers": HuggingFaceEngine(converted),
        }
        pair = Vocabularies(*(Tokenizer(TokenizerSpec(name), e, e.roles, e.template) for name, e in engines.items()))
        tally = encodings.tally(pair, encodings.lines_of(file, encoding, strip=True), file.size, pool, progress)
    files.write_outputs(outputs)
    return comparison_of(pair, tally, outputs)
