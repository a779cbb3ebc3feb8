"""The marks that a tokenizer's configuration names, with the ids that transformers gives them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shardlens.frozen import frozen
from shardlens.tokenizers import catalogue
from shardlens.tokenizers.catalogue import Roles
from shardlens.tokenizers.engine import Engine


@frozen
class Marks:
    engine: Engine  # with the tokens that only the configuration has, if a mark is among them
    roles: Roles
    unknown: Mapping[str, str]  # by role, the spellings that have no id


def _spellings(config: Mapping[str, Any]) -> dict[str, str]:
    values = {role: config.get(f"{role}_token") for role in ("bos", "eos", "pad")}
    spellings = {role: value.get("content") if isinstance(value, dict) else value for role, value in values.items()}
    return {role: spelling for role, spelling in spellings.items() if spelling and isinstance(spelling, str)}


def _heeded(engine: Engine, config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Yuan's script overrides its folder's configuration."""
    return {} if engine.roles == catalogue.CATALOGUE["yuan2"].roles else config


def special_pad(engine: Engine, config: Mapping[str, Any]) -> int | None:
    """The configuration's if that is a special token, or else the vocabulary's own."""
    return engine.special_ids.get(_spellings(_heeded(engine, config)).get("pad", ""), engine.roles.pad)


def configured(engine: Engine, config: Mapping[str, Any]) -> Marks:
    spellings, added = _spellings(_heeded(engine, config)), config.get("added_tokens_decoder") or {}
    lacking = {spelling for role, spelling in spellings.items() if role != "pad" and engine.id_of(spelling) is None}
    if lacking and any(token["content"] in lacking for token in added.values()):
        engine = engine.extended({int(token): settings for token, settings in added.items()})
    if special_pad(engine, config) is None:  # few rows are padded, and a piece of text would stop being text
        spellings.pop("pad", None)
    ids = {role: engine.id_of(spelling) for role, spelling in spellings.items()}
    return Marks(engine, replace(engine.roles, **ids), {role: spellings[role] for role in ids if ids[role] is None})
