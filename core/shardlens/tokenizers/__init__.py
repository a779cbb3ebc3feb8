"""Find and load the tokenizer that a user names."""

import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from shardlens.errors import ShardlensError
from shardlens.storage.memory import remembering
from shardlens.tokenizers import catalogue, files, hub, marks, rank_lists, suggestions
from shardlens.tokenizers.catalogue import Entry, Roles
from shardlens.tokenizers.engine import Engine, unreadable
from shardlens.tokenizers.hub_requests import MAIN
from shardlens.tokenizers.snapshots import COMMIT, Snapshot
from shardlens.tokenizers.tokenizer import Tokenizer, TokenizerSpec, how_to_name
from shardlens.wording import quoted

__all__ = ["Roles", "Tokenizer", "TokenizerSpec"]

ENGINES = ("auto", "reference", "transformers")
FOLDER_VARIABLE = "SHARDLENS_TOKENIZERS"
_HUB_ID = re.compile(r"\w[\w.-]{0,95}(/\w[\w.-]{0,95})?", re.ASCII)
_REVISION = re.compile(r"\w[\w.+/-]{0,199}")
_loading = threading.Lock()  # workers ask for the same tokenizer at the same moment


def installed() -> dict[str, Path]:
    """The tokenizers in SHARDLENS_TOKENIZERS, by name."""
    root = Path(os.path.expanduser(os.environ.get(FOLDER_VARIABLE) or os.devnull))
    found = sorted(root.iterdir()) if root.is_dir() else []
    return {folder.name: folder for folder in found if folder.is_dir() and not folder.name.startswith(".")}


def _with_revision(name: str) -> tuple[str, str]:
    """The two parts of NAME@REVISION."""
    stem, _, revision = name.strip().rpartition("@")
    if not stem or not _REVISION.fullmatch(revision) or ".." in revision:
        return name, MAIN
    return stem, revision.lower() if COMMIT.fullmatch(revision.lower()) else revision


def _on_the_hub(name: str) -> list[hub.Wanted]:
    name, revision = _with_revision(name)
    if entry := catalogue.lookup(name):
        # Another repository's tags and branches say nothing of this one's, but a commit is in one of them only.
        stand_in = entry.fallback_hub_id if revision == MAIN or COMMIT.fullmatch(revision) else None
        return [hub.Wanted(hub_id, revision, has_known_marks=True) for hub_id in (entry.hub_id, stand_in) if hub_id]
    is_file_name = name.lower().endswith((*suggestions.FILE_SUFFIXES, "."))
    is_id = _HUB_ID.fullmatch(name) and not is_file_name and not re.search(r"--|\.\.", name)
    return [hub.Wanted(name, revision)] if is_id else []


def installed_path(name: str) -> Path | None:
    return {key.lower(): folder for key, folder in installed().items()}.get(name.strip().lower())


def setting_for(names: Iterable[str]) -> str:
    """What to put before a command line, so that these names mean the same in another shell."""
    folders = [found.absolute().parent for name in names if (found := installed_path(name))]
    return f"{FOLDER_VARIABLE}={quoted(str(folders[0]))} " if folders else ""


def _own_path(name: str) -> Path | None:
    """A catalogue name beats a folder of that name in the working directory, which often holds shards."""
    path = Path(os.path.expanduser(name))
    return path if name and not catalogue.lookup(name) and os.path.exists(path) else None


def _with_suggestions(error: ShardlensError, name: str) -> ShardlensError:
    stem = _with_revision(name)[0] if _on_the_hub(name) else name
    nearest = [] if isinstance(error, hub.NotMistyped) else suggestions.nearest(stem, installed())
    offered = " or ".join(other for other in nearest if other != stem)
    return ShardlensError(error.message, f"Did you mean {offered}? " * bool(offered) + error.fix, error.passing)


def entry_of(name: str) -> Entry | None:
    """The catalogue's, for one of its names at any revision. A path with an @ is no such name."""
    is_local = "@" in name and (installed_path(name) or _own_path(name))
    return None if is_local else catalogue.lookup(_with_revision(name)[0])


def locate(name: str, download: bool, latest: bool = True) -> Path:
    """Without `latest`, a whole copy in the cache will do, even if its branch has moved on. So it will for a
    catalogue name, whose vocabulary and marks are fixed."""
    latest = latest and not catalogue.lookup(name)
    if path := installed_path(name) or _own_path(name):
        return path
    choices = _on_the_hub(name)
    try:
        if choices and (found := hub.find(choices, ("always" if latest else "if-lacking") if download else "never")):
            return found.folder
    except ShardlensError as error:
        if entry_of(name) or "/" in name or "@" in name or isinstance(error, hub.NotMistyped):
            raise _with_suggestions(error, name) from error
    was_asked = download and choices
    absent = ShardlensError(
        f"The tokenizer '{name}' is not on this machine" + (", nor to be had from the Hub." if was_asked else "."),
        f"Give a folder or file that exists, a Hub id, or one of: {', '.join(catalogue.CATALOGUE)}.",
    )
    raise _with_suggestions(absent, name)


def fetch_if_prompt(name: str) -> None:
    """Into the cache, for work that can do without: a Hub that is silent at first gets no second try."""
    if not (installed_path(name) or _own_path(name)) and (choices := _on_the_hub(name)):
        hub.find(choices, "if-prompt")


def portable(name: str) -> str:
    """The name as it must be given from another working directory."""
    path = _own_path(name)
    return os.path.abspath(path) if path and not installed_path(name) else name


def refines(recorded: str | None, given: str) -> bool:
    """Whether a manifest names the given file, with the settings that the file itself leaves open."""
    file = rank_lists.file_in(recorded) if recorded else None
    return file is not None and os.path.realpath(file) == os.path.realpath(os.path.expanduser(given))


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
    entry = catalogue.lookup(_with_revision(spec.name)[0] if _snapshot(spec) else spec.name)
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
