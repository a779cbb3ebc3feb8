"""Load the tokenizer that a user names."""

import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from shardlens.errors import ShardlensError
from shardlens.storage.memory import remembering
from shardlens.tokenizers import catalogue, files, marks
from shardlens.tokenizers.catalogue import Roles
from shardlens.tokenizers.engine import Engine, unreadable
from shardlens.tokenizers.locating import entry_of, locate, with_revision
from shardlens.tokenizers.snapshots import Snapshot
from shardlens.tokenizers.tokenizer import Tokenizer, TokenizerSpec, how_to_name

__all__ = ["Roles", "Tokenizer", "TokenizerSpec"]

ENGINES = ("auto", "reference", "transformers")
_loading = threading.Lock()  # workers ask for the same tokenizer at the same moment


def spec_of(name: str, engine: str = "auto", **roles: str | int | None) -> TokenizerSpec:
    """`roles` override bos, eos, pad or unk, each with an id or a spelling."""
    given = tuple((role, str(value)) for role, value in roles.items() if value not in (None, ""))
    return TokenizerSpec(name, engine.lower(), given)


def _snapshot(spec: TokenizerSpec) -> Snapshot | None:
    return Snapshot.at(Path(spec.location)) if spec.location else None


def commit_of(tokenizer: Tokenizer) -> str | None:
    """The commit on the Hub that its files are from. None for a user's own files."""
    snapshot = _snapshot(tokenizer.spec)
    return snapshot.commit if snapshot else None


def repository_of(tokenizer: Tokenizer) -> str | None:
    """The repository that has that commit, which for `opt` may be RoBERTa's."""
    snapshot = _snapshot(tokenizer.spec)
    return snapshot.repository if snapshot else None


def notes_on(tokenizer: Tokenizer) -> list[str]:
    """What its name doesn't tell someone who writes with it."""
    notes, entry, repository = [], entry_of(tokenizer.name), repository_of(tokenizer)
    if entry and repository and repository == entry.fallback_hub_id:
        notes.append(
            f"{entry.hub_id} was not to be had, so {entry.name} is read from {repository}, "
            f"which has the same vocabulary. The marks are {entry.title}'s."
        )
    if entry and entry.name in catalogue.BASE_MODELS and tokenizer.roles.eos == entry.roles.eos:
        notes.append(catalogue.about_base_model(entry.name))
    return [*notes, *(f"{tokenizer.why_without(role)} " + how_to_name(role) for role in tokenizer.unknown_marks)]


def _configured(spec: TokenizerSpec, engine: Engine, config: dict[str, Any]) -> Tokenizer:
    template, unknown = engine.template, dict[str, str]()
    entry = catalogue.lookup(with_revision(spec.name)[0] if _snapshot(spec) else spec.name)
    if entry and entry.base_size <= engine.size <= entry.padded_size:
        pad = marks.special_pad(engine, config)
        roles = replace(entry.roles, pad=entry.roles.pad if pad is None else pad)
        if entry.name == "opt":  # RoBERTa's files may stand in, but OPT opens a text with </s> and adds no more
            template = ((2,), ())
    else:
        found = marks.configured(engine, config)
        engine, roles = found.engine, found.roles
        unknown = {role: spelling for role, spelling in found.unknown.items() if role not in dict(spec.roles)}
        if engine.library == "sentencepiece":
            before = [roles.bos] if config.get("add_bos_token", True) and roles.bos is not None else []
            after = [roles.eos] if config.get("add_eos_token") and roles.eos is not None else []
            template = (before, after)
    ignores_clean_up = spec.engine == "transformers" and engine.model == "BPE"  # since transformers 5
    cleans_up = bool(config.get("clean_up_tokenization_spaces")) and not ignores_clean_up
    tokenizer = Tokenizer(spec, engine, roles, template, cleans_up, unknown, files.chat_template(config))
    overrides = {role: tokenizer.token_id(value) for role, value in spec.roles}
    return replace(tokenizer, roles=replace(roles, **overrides))


@remembering(8)
def _load(spec: TokenizerSpec, path: Path, stamps: tuple[int, ...]) -> Tokenizer:
    try:
        config = files.read_config(path if path.is_dir() else path.parent)
        return _configured(spec, files.open_engine(path, spec, config), config)
    except ShardlensError:
        raise
    except Exception as error:  # the tokenizers library raises Exception itself
        raise unreadable(path, error) from error


def load(spec: TokenizerSpec | str, download: bool = True, latest: bool = True) -> Tokenizer:
    spec = TokenizerSpec(spec) if isinstance(spec, str) else spec
    if spec.engine not in ENGINES:
        raise ShardlensError(f"There is no engine '{spec.engine}'.", f"Use one of {', '.join(ENGINES)}.")
    with _loading:
        path = Path(spec.location or locate(spec.name, download, latest)).absolute()
        watched = [path, *path.glob("*token*"), *path.glob("*.txt")]  # so that an edited file is read again
        stamps = tuple(file.stat().st_ctime_ns for file in watched if file.exists())
        return _load(replace(spec, location=str(path)), path, stamps)


def load_to_decode(spec: TokenizerSpec) -> Tokenizer:
    """For that, a catalogue tokenizer's stand-in is as good as its own files."""
    with suppress(ShardlensError):
        if catalogue.lookup(spec.name):
            return load(spec, download=False)
    return load(spec)


def prepare_for_bulk(spec: TokenizerSpec) -> None:
    """Begin to build the fast engine from the files that are here, while the Hub is asked or a source is checked."""

    def build(tokenizer: Tokenizer) -> None:
        with suppress(ShardlensError):  # the work itself will meet it
            tokenizer.prepare_for_bulk()

    with suppress(ShardlensError):
        threading.Thread(target=build, args=[load(spec, download=False)]).start()


def load_for_bulk(spec: TokenizerSpec) -> Tokenizer:
    prepare_for_bulk(spec)
    return load(spec)
