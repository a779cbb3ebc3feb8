"""`parity`."""

from pathlib import Path
from typing import Annotated

from shardlens import arguments, tokenizers
from shardlens.analysis import encodings
from shardlens.arguments import PathLike, as_name
from shardlens.commands.compare import Comparison, comparison_of
from shardlens.commands.registry import command
from shardlens.dataset import passes
from shardlens.dataset.passes import no_progress
from shardlens.errors import ShardlensError
from shardlens.formats import text_files
from shardlens.options import Option, require_positive
from shardlens.storage.writing import files
from shardlens.tokenizers import Tokenizer, TokenizerSpec
from shardlens.tokenizers.comparison import parity as conversion
from shardlens.tokenizers.comparison.vocabularies import Vocabularies
from shardlens.tokenizers.huggingface import HuggingFaceEngine
from shardlens.tokenizers.sentence_piece import SentencePieceEngine
from shardlens.wording import without_secrets

_LARGEST_SIZE = 2**31 - 1  # SentencePiece takes an int32


@command("parity", "-i corpus.txt -v 8000", "Comparing")
def parity(
    input_file: Annotated[
        PathLike,
        Option("A text file, a folder of them or a glob; one sample on each line.", "--input-file -i", "FILE"),
        Option(kind="input", label="Text", url="input"),
    ],
    *,
    model: Annotated[
        PathLike | None,
        Option(
            "Use this SentencePiece model; train none.", metavar="FILE", kind="input", placeholder="None: train one"
        ),
    ] = None,
    vocab_size: Annotated[int, Option("Of the model to train.", "--vocab-size -v", label="Vocabulary size")] = 8000,
    model_prefix: Annotated[
        PathLike,
        Option("Writes PREFIX.model and PREFIX.json.", metavar="PREFIX", kind="prefix"),
        Option(label="Keep the model and the JSON as", url="prefix"),
    ] = "spm_parity",
    encoding: arguments.Encoding = "utf-8",
    overwrite: arguments.Overwrite = False,
    workers: arguments.Workers = None,
    progress: arguments.Progress = no_progress,
) -> Comparison:
    """Check SentencePiece against the Hugging Face tokenizer built from it.

    They are A and B in the result. Each line is stripped first.
    """
    require_positive(vocab_size=vocab_size)
    texts = text_files.find_inputs([as_name(input_file)], (".txt",), encoding)
    size = sum(file.size for file in texts)
    model_path, json_path = (Path(as_name(model_prefix) + extension).expanduser() for extension in (".model", ".json"))
    read = [Path(as_name(path)).expanduser() for path in (*(file.name for file in texts), model) if path]
    with passes.pool(workers) as pool:
        if model:
            engine = tokenizers.load(as_name(model)).engine
            if not isinstance(engine, SentencePieceEngine):
                raise ShardlensError(f"{as_name(model)} is not a SentencePiece model.", "Give its .model file.")
            content, outputs = engine.content, {}
        else:
            files.require_free([model_path, json_path], read, overwrite)
            batches = (part.read() for part in encodings.lines_of(texts, encoding, strip=True))
            content = conversion.train(
                without_secrets(as_name(input_file)), size, batches, min(vocab_size, _LARGEST_SIZE), pool.workers
            )
            outputs = {model_path: content}
        converted = conversion.to_tokenizer_json(content)
        outputs[json_path] = converted.encode()
        is_unchanged = json_path.is_file() and json_path.read_bytes() == outputs[json_path]
        files.require_free(outputs, read, overwrite or is_unchanged)
        engines = {
            "SentencePiece": SentencePieceEngine(content, plain=True),
            "tokenizers": HuggingFaceEngine(converted),
        }
        pair = Vocabularies(*(Tokenizer(TokenizerSpec(name), e, e.roles, e.template) for name, e in engines.items()))
        lines = encodings.lines_of(texts, encoding, strip=True)
        tally = encodings.tally(pair, lines, size, pool, progress, parse_specials=False)
    files.write_outputs(outputs, overwrite or is_unchanged)
    return comparison_of(pair, tally, outputs)
