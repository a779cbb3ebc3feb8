"""What a `tokenizer.json` says, as the tokenizers library reads it."""

import json
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import orjson

TOKEN_SETTINGS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_BPE_SETTINGS = {  # with their defaults; dropout is always turned off
    **dict.fromkeys(("unk_token", "continuing_subword_prefix", "end_of_word_suffix")),
    **dict.fromkeys(("fuse_unk", "byte_fallback", "ignore_merges"), False),
}


def _flattened(step: dict[str, Any]) -> list[dict[str, Any]]:
    if step["type"] != "Sequence":
        return [step]
    children = step.get("normalizers") or step.get("pretokenizers") or step.get("decoders") or []
    return [leaf for child in children for leaf in _flattened(child)]


def steps_of(component: Any) -> list[dict[str, Any]]:
    """A pipeline component's settings, as it gives them to pickle."""
    return [] if component is None else _flattened(json.loads(component.__getstate__()))


def _as_one(steps: list[dict[str, Any]], listed_as: str) -> dict[str, Any] | None:
    """Offsets are no part of the ids."""
    steps = [{name: step[name] if name != "trim_offsets" else True for name in sorted(step)} for step in steps]
    return {"type": "Sequence", listed_as: steps} if len(steps) > 1 else next(iter(steps), None)


def _merges(listed: list[Any]) -> list[Any]:
    """Files have them as pairs, or joined by a space. The latter will do unless a piece holds one."""
    joined = listed if listed and isinstance(listed[0], str) else list(map(" ".join, listed))
    return joined if "".join(joined).count(" ") == len(joined) else listed


def describe(step: dict[str, Any]) -> str:
    shown = (f"{k}={v}" for k, v in step.items() if k not in ("type", "precompiled_charsmap", "trim_offsets"))
    return f"{step['type']}({', '.join(shown)})".removesuffix("()")


def added_tokens(listed: Sequence[Mapping[str, Any]], ids: Mapping[str, int]) -> dict[int, Mapping[str, Any]]:
    """The library goes by a token's spelling and its place in the list, whichever id is stated."""
    given, free = dict[str, int](), len(ids)
    for spelling in filter(None, (token["content"] for token in listed)):
        given.setdefault(spelling, ids.get(spelling, free))
        free = max(free, given[spelling] + 1)
    return dict(sorted({given[token["content"]]: token for token in listed if token["content"]}.items()))


def pipeline_of(settings: Mapping[str, Any]) -> Any:
    """The library's reading of all but the vocabulary."""
    model = {"type": "WordLevel", "vocab": {"a": 0}, "unk_token": "a"}
    return build(orjson.dumps({**settings, "model": model, "added_tokens": []}).decode(), parse_specials=False)


def build(content: str, parse_specials: bool) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(content)
    tokenizer.no_truncation()  # a saved inference setting would silently cut documents
    tokenizer.no_padding()
    if getattr(tokenizer.model, "dropout", None):
        tokenizer.model.dropout = None
    tokenizer.encode_special_tokens = not parse_specials
    return tokenizer


def is_bpe(model: Mapping[str, Any]) -> bool:
    """Early files name no type."""
    return {"vocab", "merges"} <= model.keys() and model.get("type", "BPE") == "BPE"


def is_plain_bpe(settings: Mapping[str, Any]) -> bool:
    """Whether it has the usual shape, with no gap in its ids. Any other is for the library to read, or to refuse."""
    model, keys = settings["model"], {"id", "content", *TOKEN_SETTINGS}
    if not (is_bpe(model) and isinstance(model["vocab"], dict) and isinstance(model["merges"], list)):
        return False
    return (
        set(model["vocab"].values()) == set(range(len(model["vocab"])))
        and set(map(type, model["merges"])) in ({str}, {list})
        and all(keys <= token.keys() for token in settings.get("added_tokens", ()))
    )


def rules(model: Mapping[str, Any], pipeline: Any, added: Mapping[int, Mapping[str, Any]]) -> bytes:
    """A tokenizer.json of what decides the ids, in one spelling."""
    if is_bpe(model):
        model = {
            "type": "BPE",
            **{name: model.get(name) or default for name, default in _BPE_SETTINGS.items()},
            "vocab": dict(sorted(model["vocab"].items(), key=itemgetter(1))),
            "merges": _merges(model["merges"]),
        }
    tokens = ({"id": n, **{name: it[name] for name in ("content", *TOKEN_SETTINGS)}} for n, it in added.items())
    return orjson.dumps(
        {
            "added_tokens": list(tokens),
            "normalizer": _as_one(steps_of(pipeline.normalizer), "normalizers"),
            "pre_tokenizer": _as_one(steps_of(pipeline.pre_tokenizer), "pretokenizers"),
            "model": model,
        }
    )
