"""What a model's `config.json` and `generation_config.json` say of its vocabulary and its marks."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from shardlens import storage, wording
from shardlens.errors import ShardlensError, Unfetched
from shardlens.frozen import frozen
from shardlens.storage import Source, pointers

_CONFIG, _GENERATION = "config.json", "generation_config.json"
_NESTED = ("text_config", "llm_config", "language_config", "decoder")  # where a model with several parts has its text's
_SIZES = ("vocab_size", "padded_vocab_size")
_LARGEST = 1 << 26  # bytes; a list of quantized layers or of classes takes a few MB
_GIVE = "Give a model's config.json, its folder, or its Hub id with the owner, such as openai-community/gpt2."


@frozen
class Model:
    name: str
    place: str  # where its tokenizer would be
    vocab_size: int | None
    stops: tuple[int, ...]  # generation ends on any of these
    bos: int | None
    has_encoder: bool
    doubt: str = ""  # why it may stop on others too


def _parsed(file: Source) -> Mapping[str, Any]:
    if file.size > _LARGEST:
        raise ShardlensError(f"{file.name} has {wording.size(file.size)}, too much for a model's configuration.", _GIVE)
    content = file.head(file.size)
    if pointer := pointers.recognise(file.name, file.size, content):
        raise ShardlensError(pointer.message, pointer.fix)
    try:
        found = json.loads(content)
    except (ValueError, RecursionError) as error:
        where = f" (line {error.lineno}: {error.msg})" if isinstance(error, json.JSONDecodeError) else ""
        raise ShardlensError(f"{file.name} is not readable JSON{where}.", _GIVE) from error
    if not isinstance(found, dict):
        raise ShardlensError(f"{file.name} holds no settings of a model.", _GIVE)
    return found


def _ids(config: Mapping[str, Any], key: str, file: str) -> tuple[int, ...]:
    parts = (config, *(part for name in _NESTED if isinstance(part := config.get(name), dict)))
    value: Any = next((part[key] for part in parts if part.get(key) is not None), [])
    values = value if isinstance(value, list) else [value]
    if any(type(item) is not int for item in values):
        shown = wording.one_line(json.dumps(value)[:40])
        raise ShardlensError(f"{key} in {file} is {shown}, where a whole number belongs.", "Correct that file.")
    return tuple(item for item in values if item >= 0)


def _on_the_hub(name: str, file: str) -> Source | None:
    """The cache's copy is the one that an offline trainer gets. Nothing is added to the cache."""
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = name.partition("@")
    cached = try_to_load_from_cache(repository, file, revision=revision or None)
    if cached is None:
        return storage.find(f"hf://{name}/{file}")
    return storage.find(cached) if isinstance(cached, str) else None


def _is_hub_id(name: str) -> bool:
    from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

    with suppress(ValueError):
        validate_repo_id(name.partition("@")[0])
        return "/" in name and not name.lower().endswith(".json")
    return False


def _files(name: str) -> tuple[str, Source | None, Source | None, str]:
    """The model's place, its two files, and why the second could not be asked for."""
    if named := storage.find(name):
        place, own = storage.sibling(name, "") or os.curdir, storage.file_name(name).lower()
        config = storage.find(storage.sibling(name, _CONFIG)) if own == _GENERATION else named
        return place, config, named if own == _GENERATION else storage.find(storage.sibling(name, _GENERATION)), ""
    if storage.is_url(name) or os.path.isdir(os.path.expanduser(name)):
        config, generation = (storage.find(f"{name.rstrip('/')}/{file}") for file in (_CONFIG, _GENERATION))
        return name, config, generation, ""
    if not _is_hub_id(name):
        raise ShardlensError(f"There is no model at {name}.", _GIVE)
    config = _on_the_hub(name, _CONFIG)
    try:
        return name, config, _on_the_hub(name, _GENERATION), ""
    except Unfetched as error:
        return name, config, None, f"its {_GENERATION} could not be fetched: {error.why}"


def load(name: str) -> Model:
    place, config_file, generation_file, doubt = _files(name)
    shown = wording.without_secrets(name)
    if config_file is None and generation_file is None:
        is_adapter = not storage.is_url(name) and storage.find(os.path.join(name, "adapter_config.json"))
        raise ShardlensError(
            f"{shown} has no {_CONFIG}.", "It is an adapter: give its base model." if is_adapter else _GIVE
        )
    config, generation = (_parsed(file) if file else {} for file in (config_file, generation_file))
    sizes = next(filter(None, (_ids(config, key, _CONFIG) for key in _SIZES)), (None,))
    stops = _ids(generation, "eos_token_id", _GENERATION) or _ids(config, "eos_token_id", _CONFIG)
    if not sizes[0] and not stops:
        raise ShardlensError(f"{shown} states neither vocab_size nor eos_token_id.", _GIVE)
    bos = next(iter(_ids(generation, "bos_token_id", _GENERATION) or _ids(config, "bos_token_id", _CONFIG)), None)
    return Model(shown, place, sizes[0] or None, stops, bos, bool(config.get("is_encoder_decoder")), doubt)
