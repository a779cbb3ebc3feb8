"""Which tokenizers the fast engine is known to encode rightly: those on the shipped list, and the user's own."""

import json
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib import import_module
from pathlib import Path

from shardlens.frozen import frozen
from shardlens.storage.writing import files
from shardlens.tokenizers.engine import Engine

SHIPPED_FILE = Path(__file__).with_name("verified.json")
GIGATOKEN = "0.10.0"  # every verdict is of this version
_VERSION = 1  # of a verdict in the user's cache


@frozen
class Verdict:
    name: str
    agrees: bool = True
    disputed: tuple[tuple[int, int], ...] = ()  # code points that the engines class differently, the end exclusive


def _installed(package: str) -> str:
    return str(import_module("importlib.metadata").version(package))


@cache
def is_installed() -> bool:
    try:
        import_module("gigatoken")
        import_module("awkward")
        return _installed("gigatoken") == GIGATOKEN
    except Exception:  # noqa: BLE001 - a broken binary package fails in many ways, and none may stop the work
        return False


def own_file(reference: Engine) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("shardlens") / "verified" / f"{reference.rules_digest}.json"


def _conditions(reference: Engine) -> dict[str, object]:
    return {"version": _VERSION, "gigatoken": GIGATOKEN, "reference": _installed(reference.library)}


def _verdict(name: str, agrees: bool, disputed: list[list[int]]) -> Verdict:
    return Verdict(name, agrees is True, tuple((int(start), int(stop)) for start, stop in disputed))


def verdict_on(reference: Engine) -> Verdict | None:
    """The user's own comes first, since their text may have shown a difference."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # then it has to be verified again
        stored = json.loads(own_file(reference).read_bytes())
        if stored["conditions"] == _conditions(reference):
            return _verdict(**stored["verdict"])
    shipped = json.loads(SHIPPED_FILE.read_bytes())
    listed = shipped["tokenizers"].get(reference.rules_digest) if shipped["gigatoken"] == GIGATOKEN else None
    return _verdict(**listed) if listed else None


def keep(reference: Engine, verdict: Verdict) -> Path:
    (path := own_file(reference)).parent.mkdir(parents=True, exist_ok=True)
    files.replace_with(path, files.as_json({"conditions": _conditions(reference), "verdict": asdict(verdict)}))
    return path
