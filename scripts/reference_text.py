"""Collect real text from Debian packages: python scripts/reference_text.py OUT_DIR

OUT_DIR/reference/ feeds the fingerprints. OUT_DIR/held-out/ shares no package with it, and is
what the accuracy benchmark reads. Needs apt-get and dpkg; installs nothing.
"""

import gettext
import gzip
import html
import io
import json
import random
import re
import struct
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

# No reference text is in these, so the benchmark can show how an unseen language fares.
UNSEEN_LANGUAGES = {"bg", "ca", "eo", "et", "ga", "gl", "hy", "ka", "mr", "sk"}
OFFICE_LANGUAGES = (
    "af am ar as be bn cs cy da de el es eu fa fi fr gu he hi hr hu id is it ja kk km kn ko lt lv "
    "mk ml mn nb ne nl or pa-in pl pt pt-br ro ru si sl sr sv ta te th tr ug uk uz vi zh-cn zh-tw zu"
)
DOCUMENT_CHARACTERS = 2000
MO_MAGIC_LITTLE_ENDIAN = b"\xde\x12\x04\x95"


def _read(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix in (".gz", ".dz") else data).decode(errors="ignore")


def plain(path: Path) -> list[str]:
    return _read(path).replace("\n%\n", "\n\n").split("\n\n")


def plain_without_escapes(path: Path) -> list[str]:
    return [re.sub(r"\x1b\[\d+X", "", text) for text in plain(path)]


def markup(path: Path) -> list[str]:
    blocks = re.findall(r'<(?:p\b[^>]*|div class="para")>(.*?)</(?:p|div)>', _read(path), re.DOTALL)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", "", block)).split()) for block in blocks]


def mo_entries(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The originals and translations in a GNU .mo file. The gettext module can look them up, but not list them."""
    order = "<" if content.startswith(MO_MAGIC_LITTLE_ENDIAN) else ">"
    count, originals, translations = struct.unpack_from(f"{order}3I", content, 8)

    def string(table: int, number: int) -> bytes:
        length, start = struct.unpack_from(f"{order}2I", content, table + 8 * number)
        return content[start : start + length]

    return ((string(originals, number), string(translations, number)) for number in range(count))


def messages(path: Path) -> list[str]:
    content = path.read_bytes()
    try:
        charset = gettext.GNUTranslations(io.BytesIO(content)).charset() or "ascii"
    except (IndexError, ValueError):  # a few catalogues have a malformed header
        return []
    translated = []
    for original, translation in mo_entries(content):
        if original:  # the header has none
            singular = original.decode(charset).partition("\0")[0]  # a NUL parts the plural forms
            translated += [text for text in translation.decode(charset).split("\0") if text not in singular]
    return [re.sub(r"[~_]", "", text) for text in translated if len(text.encode()) > 24]


@dataclass(frozen=True)
class Source:
    label: str
    packages: str
    pattern: str
    paragraphs: Callable[[Path], list[str]]
    megabytes: float
    language: str = "en"  # or a regular expression that finds it in the path


LOCALE = r"/([A-Za-z_@]+)/LC_MESSAGES"
OFFICE = " ".join(f"libreoffice-l10n-{name}" for name in OFFICE_LANGUAGES.split())
CAMPAIGNS = " ".join(f"wesnoth-1.16-{name}" for name in ("httt", "utbs", "trow", "nr", "did", "low", "sotbe"))
REFERENCE = [
    Source("office", OFFICE, "*.mo", messages, 0.4, LOCALE),
    Source("story", CAMPAIGNS, "*.mo", messages, 0.4, LOCALE),
    Source("handbook", "debian-handbook", "*.html", markup, 0.4, r"/html/([a-z]+-[A-Z]+)/"),
    Source("fortunes", "fortunes", "*.u8", plain, 2.5),
    Source("fortunes", "fortunes-zh", "*.u8", plain, 2.0, "zh"),
    Source("fortunes", "fortunes-ru", "*.u8", plain, 1.0, "ru"),
    Source("fortunes", "fortunes-de", "*.u8", plain, 0.6, "de"),
    Source("fortunes", "fortunes-es", "*.u8", plain, 0.6, "es"),
    Source("dictionary", "dict-gcide", "*.dict.dz", plain, 1.5),
    Source("wordnet", "dict-wn", "*.dict.dz", lambda p: re.findall(r'"([^"\n]{30,})"', _read(p)), 1.0),
    Source("computing", "dict-foldoc", "*.dict.dz", lambda p: [" ".join(t.split()) for t in plain(p)], 2.0),
    Source("kernel", "linux-doc-6.1", "*.rst.txt", plain, 2.0),
    Source("python", "python3-sympy python3-django", "*.py", plain, 2.0, "code"),
    Source("c", "libc6-dev libstdc++-12-dev", "*.h", plain, 1.0, "code"),
    Source("go", "golang-1.19-src", "*.go", plain, 1.0, "code"),
    Source("javascript", "node-lodash libjs-jquery-ui", "*.js", plain, 0.7, "code"),
    Source("html", "debian-reference-en", "*.html", plain, 0.4, "code"),
    Source("json", "iso-codes python3-botocore", "*.json", lambda p: [_read(p)[:3000]], 0.4, "code"),
    Source("tex", "pari-doc", "*.tex*", plain, 1.2, "math"),
]
HELD_OUT = [
    Source("help", "gnome-user-docs", "*.page", markup, 0.2, r"/help/([A-Za-z_@]+)/"),
    Source("toolkit", "libgtk2.0-common libglib2.0-data", "*.mo", messages, 0.1, LOCALE),
    *(Source("sayings", f"fortunes-{x}", "*.u8", plain, 0.3, x) for x in ("it", "pl", "cs", "bg", "eo", "ga")),
    Source("satire", "dict-devil", "*.dict.dz", plain, 0.3),
    Source("manual", "python3.11-doc", "*.rst.txt", plain, 0.5),
    Source("manual", "manpages-ja", "*.1.gz", plain, 0.3, "ja"),
    Source("manual", "manpages-zh", "*.1.gz", plain, 0.3, "zh"),
    Source("ruby", "libruby3.1", "*.rb", plain, 0.3, "code"),
    Source("perl", "perl-modules-5.36", "*.pm", plain, 0.3, "code"),
    Source("tcl", "libtcl8.6", "*.tcl", plain, 0.3, "code"),
    Source("stdlib", "libpython3.11-stdlib", "*.py", plain, 0.3, "code"),
    Source("algebra", "gap-doc", "chap*.txt", plain_without_escapes, 0.3, "math"),
    Source("calculus", "maxima-doc", "maxima.info-*", plain, 0.3, "math"),
]


def unpack(package: str, cache: Path) -> Path:
    folder = cache / package
    if not folder.exists():
        subprocess.run(["apt-get", "download", package], cwd=cache, check=True, capture_output=True)
        archive = next(cache.glob(f"{package}_*.deb"))
        subprocess.run(["dpkg", "-x", archive, folder], check=True)
        archive.unlink()
    return folder


def by_language(source: Source, cache: Path) -> dict[str, list[str]]:
    """Distinct paragraphs; one that several languages share was left untranslated."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    users: dict[str, set[str]] = defaultdict(set)
    for package in source.packages.split():
        for path in sorted(unpack(package, cache).rglob(source.pattern)):
            match = re.search(source.language, str(path)) if "(" in source.language else None
            if path.is_file() and (match or "(" not in source.language):
                language = match[1] if match else source.language
                for text in source.paragraphs(path):
                    found[language][text] = None
                    users[text].add(language)
    return {
        language: [text for text in texts if len(users[text]) < 3 or language in ("C", "en-US")]
        for language, texts in found.items()
    }


def documents(paragraphs: list[str]) -> Iterator[str]:
    document = ""
    for paragraph in filter(str.strip, paragraphs):
        document += paragraph[: 4 * DOCUMENT_CHARACTERS] + ("\n" if len(paragraph) < 80 else "\n\n")
        if len(document) >= DOCUMENT_CHARACTERS:
            yield document.rstrip("\n")
            document = ""


def collect(sources: list[Source], folder: Path, cache: Path, leave_out: set[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for source in sources:
        for language, paragraphs in by_language(source, cache).items():
            texts = list(documents(paragraphs))
            if len(texts) < 15 or re.split(r"[-_@]", language)[0] in leave_out:
                continue
            random.Random(0).shuffle(texts)
            budget = source.megabytes * 1e6
            with (folder / f"{source.label}.{language}.jsonl").open("w", encoding="utf-8") as out:
                while texts and budget > 0:
                    budget -= len(texts[-1].encode())
                    out.write(json.dumps({"text": texts.pop()}, ensure_ascii=False) + "\n")


def read_folder(folder: Path) -> dict[str, list[str]]:
    """The documents of each file that `collect` wrote, by its label and language."""
    return {
        path.stem: [json.loads(line)["text"] for line in path.read_bytes().splitlines()]
        for path in sorted(folder.glob("*.jsonl"))
    }


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    (root / "packages").mkdir(parents=True, exist_ok=True)
    collect(REFERENCE, root / "reference", root / "packages", UNSEEN_LANGUAGES)
    collect(HELD_OUT, root / "held-out", root / "packages", set())
