"""What people run today, each as a process of its own: python benchmarks/peers.py NAME ARGUMENT..."""

import json
import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import xxhash


def _batch_encoder(file: str) -> Callable[[list[str]], list[list[int]]]:
    """The engine's own batch call, on all cores."""
    if file.endswith(".model"):
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_file=file).encode  # type: ignore[no-any-return]
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(file)
    return lambda texts: [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def _batches(lines: Iterator[str], size: int) -> Iterator[list[str]]:
    while batch := list(islice(lines, size)):
        yield batch


def retokenize(source: str, opt: str, llama: str, output: str) -> None:
    """The usual advice: decode each document with transformers, encode it with SentencePiece."""
    from sentencepiece import SentencePieceProcessor
    from transformers import AutoTokenizer

    decoder, encoder = AutoTokenizer.from_pretrained(opt), SentencePieceProcessor(model_file=llama)
    ids = np.memmap(f"{source}.bin", np.uint16, "r")
    lengths = np.fromfile(f"{source}.idx", "<i4", int(np.fromfile(f"{source}.idx", "<i8", 1, offset=18)[0]), offset=34)
    with Path(output).open("wb") as out:
        for document in np.split(ids, np.cumsum(lengths)[:-1]):
            text = decoder.decode(document[:-1].tolist(), clean_up_tokenization_spaces=False)
            out.write(np.array([*encoder.encode(text), 2], np.uint16).tobytes())


def datatrove(corpus: str, tokenizer: str, output: str) -> None:
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import MegatronDocumentTokenizer

    documents = JsonlReader(str(Path(corpus).parent), glob_pattern=Path(corpus).name).run()
    MegatronDocumentTokenizer(output, tokenizer_name_or_path=tokenizer, eos_token="<|endoftext|>").run(documents)


def _xxhash(text: str) -> int:
    return xxhash.xxh64_intdigest(text.encode())


def decontaminate(folder: str, items: str, output: str) -> None:
    """datatrove's filter, in a process for each of two files of text. Its words are split at spaces, which is
    quicker than the spaCy that it uses. Prints how many documents it drops."""
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter, NGramsDecontIndexer
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.utils.word_tokenizers import WhitespaceTokenizer

    words = WhitespaceTokenizer()
    words.word_tokenize = str.split
    config = NGramsDecontConfig(n_grams=13, find_query_ngrams=True)
    step = NGramsDecontFilter(output, config, language=words)
    step.hash_func = _xxhash  # its own passes text, which this xxhash refuses
    records = map(json.loads, Path(items).read_bytes().splitlines())
    # The indexer itself can't be made without lighteval, and the filter has all that this method uses.
    hashes = {
        found for it in records for found in NGramsDecontIndexer.compute_hashes(step, it["answer"], it["question"])
    }
    np.array(list(hashes), config.hash_config.np_descr).tofile(Path(output, "items.index.hashes"))
    stats = LocalPipelineExecutor([JsonlReader(folder), step], tasks=2, logging_dir=f"{output}/logs").run()
    print(stats.stats[-1]["dropped"].total)


def batch(corpus: str, tokenizer: str, dtype: str, output: str) -> None:
    encode = _batch_encoder(tokenizer)
    with Path(corpus).open(encoding="utf-8") as lines, Path(output).open("wb") as out:
        for texts in _batches((json.loads(line)["text"] for line in lines), 2000):
            out.write(np.fromiter(chain.from_iterable(encode(texts)), dtype).tobytes())


def two_engines(text: str, first: str, second: str) -> None:
    """Prints how many lines the two encode alike."""
    encoders, same = [_batch_encoder(first), _batch_encoder(second)], 0
    with Path(text).open(encoding="utf-8") as lines:
        for texts in _batches(filter(None, map(str.strip, lines)), 20_000):
            same += sum(map(list.__eq__, encoders[0](texts), encoders[1](texts)))
    print(same)


def maxima(folder: str) -> None:
    """Of every column of a saved dataset."""
    import pyarrow as pa
    import pyarrow.compute as pc

    for file in sorted(Path(folder).glob("*.arrow")):
        table = pa.ipc.open_stream(pa.memory_map(str(file))).read_all()
        print([pc.max(pc.list_flatten(column)).as_py() for column in table.columns])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
