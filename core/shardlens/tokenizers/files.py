"""From a tokenizer's file or folder to the engine that reads it."""

import json
import os
import re
from pathlib import Path
from typing import Any

from shardlens.errors import ShardlensError
from shardlens.storage import pointers
from shardlens.tokenizers import rank_lists, ranks, word_lists
from shardlens.tokenizers.engine import Engine
from shardlens.tokenizers.huggingface import HuggingFaceEngine
from shardlens.tokenizers.ranks import RankEngine
from shardlens.tokenizers.sentence_piece import SentencePieceEngine
from shardlens.tokenizers.snapshots import CHAT_TEMPLATE
from shardlens.tokenizers.tokenizer import TokenizerSpec
from shardlens.tokenizers.vocab import diagnosis

_WHOLE_FILES = ("tokenizer.json", "tokenizer.model", "*.model", "*.tiktoken", "tekken*.json")
_LISTS = ("vocab.json", "vocab.txt", "dict.txt")
_HEAD_CHARACTERS, _HEAD_LINES = 2000, 50  # a file's kind shows at its start
_RANK_LIST_START = re.compile(rb'(\xef\xbb\xbf)?\s*\[\s*\{\s*"(rank|token_bytes|token_str)"')


def _read(path: Path) -> bytes:
    content = diagnosis.read_limited(path)
    if pointer := pointers.recognise(str(path), len(content), content):
        raise ShardlensError(f"{pointer.code}: {pointer.message}", pointer.fix)
    return content


def _main_file(folder: Path) -> Path | None:
    return next((file for pattern in (*_WHOLE_FILES, *_LISTS) for file in sorted(folder.glob(pattern))), None)


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(_read(path))) if path.is_file() else {}


def read_config(folder: Path) -> dict[str, Any]:
    """What transformers saves beside a tokenizer. There, the map of marks overrides only an older configuration."""
    marks, config = _settings(folder / "special_tokens_map.json"), _settings(folder / "tokenizer_config.json")
    if (template := folder / CHAT_TEMPLATE).is_file():
        config["chat_template"] = _read(template).decode("utf-8-sig", "replace")
    return marks | config if "added_tokens_decoder" in config else config | marks


def chat_template(config: dict[str, Any]) -> str:
    """Of several, the default one."""
    match config.get("chat_template"):
        case [*named]:
            return next((str(it.get("template")) for it in named if it.get("name") == "default"), "")
        case source:
            return str(source or "")


def _from_file(path: Path, spec: TokenizerSpec, config: dict[str, Any]) -> Engine:
    content = _read(path)
    if not content.strip():
        raise ShardlensError(f"{path} is empty.", "Copy or download it again.")
    if _RANK_LIST_START.match(content):
        return rank_lists.RankListEngine(path, content, rank_lists.Settings.in_name(spec.name))
    if re.match(rb"(\xef\xbb\xbf)?\S\S== 0\r?\n\S\S== 1\r?\n", content):
        return RankEngine(path, content, *ranks.read_lines(content, path))
    if diagnosis.SENTENCEPIECE_START.match(content) and path.suffix.lower() != ".txt":
        added = {int(token): entry["content"] for token, entry in config.get("added_tokens_decoder", {}).items()}
        return SentencePieceEngine(content, added)
    text = content.decode("utf-8-sig")
    if text.lstrip().startswith("{") and path.suffix.lower() != ".txt":
        if '"default_num_special_tokens"' in text[:_HEAD_CHARACTERS]:
            return RankEngine(path, content, *ranks.read_tekken(text))
        if re.search(r'"model"\s*:\s*\{', text):
            return HuggingFaceEngine(text, str(path))
        merges = Path(spec.merges or path.with_name("merges.txt"))
        if merges.is_file():
            _read(merges)  # to refuse a pointer
        return word_lists.byte_pairs(path, merges)
    lines = diagnosis.lines_of(text)
    if lines and all(re.fullmatch(r"\S+ +\d+( #fairseq:overwrite)?|", line) for line in lines[:_HEAD_LINES]):
        return word_lists.FairseqDictionary(lines)
    for found in diagnosis.diagnose(path).findings:
        if found.severity == "error" and not found.evidence.get("bom"):  # `text` is already without the BOM
            raise ShardlensError(f"{found.code}: {found.message}", found.fix)
    return word_lists.wordpiece(lines, config.get("do_lower_case") if spec.lowercase is None else spec.lowercase)


def _from_transformers(folder: Path) -> Engine:
    if file := _main_file(folder):
        _read(file)  # to refuse a pointer, which transformers would take for a damaged file
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")  # it warns that PyTorch is absent
    from transformers import AutoTokenizer, LlamaTokenizer

    # AutoTokenizer can't name the class of a folder with only tokenizer.model, which is LLaMA's layout.
    bare = (folder / "tokenizer.model").is_file() and not any(folder.glob("*config.json"))
    loader = LlamaTokenizer if bare else AutoTokenizer
    loaded = loader.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    return HuggingFaceEngine(loaded.backend_tokenizer.to_str())


def _open(path: Path, spec: TokenizerSpec, config: dict[str, Any]) -> Engine:
    if spec.engine == "transformers":
        return _from_transformers(path if path.is_dir() else path.parent)
    if not path.is_dir():
        return _from_file(path, spec, config)
    file = _main_file(path)
    if config and (file is None or file.name == "vocab.json"):
        return _from_transformers(path)
    if file:
        return _from_file(file, spec, config)
    raise ShardlensError(
        f"The folder {path} holds no tokenizer.",
        "It needs a tokenizer.json, a SentencePiece .model, a rank file, a vocab.txt or a dict.txt.",
    )


def open_engine(path: Path, spec: TokenizerSpec, config: dict[str, Any]) -> Engine:
    engine = _open(path, spec, config)
    if rank_lists.file_in(spec.name) and not isinstance(engine, rank_lists.RankListEngine):
        raise ShardlensError(
            f"{path} takes no settings: those are for the JSON list of Megatron's TikTokenizer.",
            "Name it without the ? and what follows.",
        )
    return engine
