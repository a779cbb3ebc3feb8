"""Find and load the tokenizer that a user names."""

import os
import re
import threading
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from shardlens.errors import ShardlensError
from shardlens.tokenizers import catalogue, files, hub
from shardlens.tokenizers.catalogue import Roles
from shardlens.tokenizers.tokenizer import Tokenizer, TokenizerSpec

__all__ = ["Roles", "Tokenizer", "TokenizerSpec"]

ENGINES = ("auto", "reference", "transformers")
_HUB_ID = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
_loading = threading.Lock()  # workers ask for the same tokenizer at the same moment


def installed() -> dict[str, Path]:
    """The tokenizers in SHARDLENS_TOKENIZERS, by name."""
    root = Path(os.path.expanduser(os.environ.get("SHARDLENS_TOKENIZERS") or os.devnull))
    found = sorted(root.iterdir()) if root.is_dir() else []
    return {folder.name: folder for folder in found if folder.is_dir() and not folder.name.startswith(".")}


def _hub_ids(name: str) -> list[str]:
    if entry := catalogue.lookup(name):
        return [entry.hub_id, *filter(None, [entry.fallback_hub_id])]
    is_file_name = name.lower().endswith((".json", ".model", ".txt", ".tiktoken", "."))
    return [name] if _HUB_ID.fullmatch(name) and not is_file_name and not re.search(r"--|\.\.", name) else []


def _own_path(name: str) -> Path | None:
    """A catalogue name beats a folder of that name in the working directory, which often holds shards."""
    path = Path(os.path.expanduser(name))
    return path if name and not catalogue.lookup(name) and os.path.exists(path) else None


def locate(name: str, download: bool) -> Path:
    by_name = {key.lower(): folder for key, folder in installed().items()}
    if path := by_name.get(name.strip().lower()) or _own_path(name):
        return path
    hub_ids = _hub_ids(name)
    failures = []
    for hub_id in hub_ids:
        if folder := hub.cached_folder(hub_id):
            return folder
    for hub_id in hub_ids if download else ():
        try:
            return hub.download(hub_id)
        except ShardlensError as error:
            failures.append(error)
    names = ", ".join(catalogue.CATALOGUE)
    if failures and (catalogue.lookup(name) or "/" in name):
        raise failures[0]
    raise ShardlensError(
        f"The tokenizer '{name}' is not on this machine" + (", nor to be had from the Hub." if failures else "."),
        f"Give a folder or file that exists, a Hub id, or one of: {names}.",
    )


def portable(name: str) -> str:
    """The name as it must be given from another working directory."""
    is_installed = name.strip().lower() in {key.lower() for key in installed()}
    return os.path.abspath(path) if not is_installed and (path := _own_path(name)) else name


def spec_of(name: str, engine: str = "auto", **roles: str | int | None) -> TokenizerSpec:
    """`roles` override bos, eos, pad or unk, each with an id or a spelling."""
    given = tuple((role, str(value)) for role, value in roles.items() if value not in (None, ""))
    return TokenizerSpec(name, engine.lower(), given)


def _configured_roles(tokenizer: Tokenizer, config: dict[str, Any]) -> Roles:
    ids = {spelling: token for token, spelling in tokenizer.engine.specials.items()}
    roles = tokenizer.roles
    if roles == catalogue.CATALOGUE["yuan2"].roles:
        return roles
    for role in ("bos", "eos", "pad"):
        value = config.get(f"{role}_token")
        spelling = value.get("content") if isinstance(value, dict) else value
        if spelling in ids:
            roles = replace(roles, **{role: ids[spelling]})
    return roles


def _with_roles(tokenizer: Tokenizer, config: dict[str, Any]) -> Tokenizer:
    roles, template = _configured_roles(tokenizer, config), tokenizer.template
    entry = catalogue.lookup(tokenizer.name)
    if entry and entry.base_size <= tokenizer.size <= entry.padded_size:
        roles = replace(entry.roles, pad=entry.roles.pad if roles.pad is None else roles.pad)
        if entry.name == "opt":  # RoBERTa's files may stand in, but OPT opens a text with </s> and adds no more
            template = ((2,), ())
    elif tokenizer.engine.library == "sentencepiece":
        wanted = ((roles.bos, config.get("add_bos_token", True)), (roles.eos, config.get("add_eos_token")))
        before, after = ([token] if add and token is not None else [] for token, add in wanted)
        template = (before, after)
    overrides = {role: tokenizer.token_id(value) for role, value in tokenizer.spec.roles}
    return Tokenizer(tokenizer.spec, tokenizer.engine, replace(roles, **overrides), template)


@lru_cache(maxsize=8)
def _load(spec: TokenizerSpec, path: Path, stamps: tuple[int, ...]) -> Tokenizer:
    try:
        config = files.settings(path if path.is_dir() else path.parent)
        engine = files.open_engine(path, spec, config)
    except ShardlensError:
        raise
    except Exception as error:  # the tokenizers library raises Exception itself
        reason = (str(error).splitlines() or [type(error).__name__])[0][:200].rstrip(".")
        raise ShardlensError(
            f"{path} could not be read as a tokenizer: {reason}.",
            "Give a whole tokenizer.json, SentencePiece .model, rank file or UTF-8 vocab.txt, or its folder.",
        ) from error
    return _with_roles(Tokenizer(spec, engine, engine.roles, engine.template), config)


def load(spec: TokenizerSpec | str, download: bool = True) -> Tokenizer:
    spec = TokenizerSpec(spec) if isinstance(spec, str) else spec
    if spec.engine not in ENGINES:
        raise ShardlensError(f"There is no engine '{spec.engine}'.", f"Use one of {', '.join(ENGINES)}.")
    with _loading:
        path = Path(spec.location) if spec.location else locate(spec.name, download)
        watched = [path, *path.glob("*token*"), *path.glob("*.txt")]  # so that an edited file is read again
        return _load(
            replace(spec, location=str(path.absolute())),
            path.absolute(),
            tuple(file.stat().st_mtime_ns for file in watched if file.exists()),
        )
