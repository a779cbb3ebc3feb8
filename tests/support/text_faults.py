"""What pipelines do to text, and healthy text that looks as if they had."""

import base64
import json
import re
from functools import partial


def misread(text, encoding, errors="replace"):
    return text.encode().decode(encoding, errors)


def typeset(text):
    """English as publishers have it."""
    return re.sub(r'"([^"\n]*)"', r"“\1”", text).replace("'", "’").replace(" -- ", " — ").replace(", and", " — and")


def _legacy_as(text, encoding):
    legacy = min(
        ("cp1252", "cp1250", "cp1251", "cp1253", "gbk", "cp949"), key=lambda c: text.encode(c, "replace").count(b"?")
    )
    return text.encode(legacy, "ignore").decode(encoding, "replace")


MISREADINGS = {
    **{
        name: partial(misread, encoding=name)
        for name in ("cp1252", "latin-1", "mac_roman", "cp437", "cp1251", "gbk", "shift_jis")
    },
    "cp1252, bytes dropped": partial(misread, encoding="cp1252", errors="ignore"),
    "twice": lambda text: misread(misread(text, "cp1252"), "cp1252"),
    "legacy as UTF-8": partial(_legacy_as, encoding="utf-8"),
}
ESCAPINGS = {
    "newlines": lambda text: text.replace("\n", "\\n"),
    "json": lambda text: json.dumps(text)[1:-1],
    "json, quoted": lambda text: json.dumps(text, ensure_ascii=False),
    "bytes": lambda text: str(text.encode()),
    "characters": lambda text: text.encode("ascii", "backslashreplace").decode(),
}


def without_spaces(text):
    return text.replace(" ", "")


def _letters(rng, alphabet, count):
    return "".join(rng.choices(alphabet, k=count))


def _words(text):
    return re.findall(r"[^\W\d_]{3,}", text) or ["word"]


def _notebook(text, rng):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": text.splitlines(keepends=True)}]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=rng.choice([None, 1]))


def _log(text, rng):
    lines = (json.dumps(part)[1:-1] for part in re.findall(r"(?s).{1,300}", text))
    return "\n".join(f"2021-03-04 10:{rng.randrange(60):02}:07 worker failed: {line}" for line in lines)


def _program(text, rng):
    return "\n".join(f"    printf({json.dumps(part + chr(10))});" for part in re.findall(r"(?s).{1,120}", text))


def _tex(text, rng):
    commands = ["$\\nu$", "\\newline", "\\noindent", "$a \\neq b$", "$\\nabla f$", "$x\\notin A$", "\\newpage"]
    return re.sub(r"\.\s+", lambda _: "." + rng.choice(commands) + " ", text)


def _about_marks(text, rng):
    mark = rng.choice(["<|endoftext|>", "</s>", "<|im_end|>", "<eos>", "<s>", "<pad>"])
    sentence = rng.choice(
        ["The model stops at {} and says no more.", 'Append "{}" to each text.', "Why `{}`?", "It ends with {}."]
    )
    return "\n".join(line + " " + sentence.format(mark) for line in text.split("\n\n"))


def _about_escapes(text, rng):
    sentences = [
        "Put \\n where the line ends.",
        'Try print("a\\nb\\n") first.',
        "The escape \\u00e9 is one letter.",
        "Use `\\r\\n`.",
    ]
    return " ".join(line + " " + rng.choice(sentences) for line in text.split("\n") if line)


def _minified(text, rng):
    words = _words(text)
    names = ("".join(word.title() for word in rng.choices(words, k=rng.randint(2, 6))) for _ in range(30))
    return "".join(f"function get{name}(e,t){{return e.{rng.choice(words)}(t)}};" for name in names)


def _urls(text, rng):
    words = [word.lower() for word in _words(text)]
    return "\n".join(
        f"https://www.{''.join(rng.choices(words, k=3))}.com/{rng.choice(words)}/{rng.randrange(9999)}"
        for _ in range(15)
    )


def _compounds(text, rng):
    words = [word.lower() for word in _words(text)]
    return rng.choice(["\n", ", "]).join("".join(rng.choices(words, k=rng.randint(2, 4))).title() for _ in range(30))


def _table(text, rng):
    rows = [f"│ {word:12} │ {rng.randrange(999):3} │" for word in _words(text)[:8]]
    return "\n".join(
        [f"┌{'─' * 14}┬─────┐", *rows, f"└{'─' * 14}┴─────┘", *(f"├─ {word}" for word in _words(text)[8:14])]
    )


# From a document of prose and a random.Random.
LOOKALIKES = {
    "JSON lines": lambda text, rng: json.dumps({"id": rng.randrange(9999), "text": text}),
    "JSON, indented": lambda text, rng: json.dumps([{"role": "user", "content": text}], indent=2, ensure_ascii=False),
    "notebook": _notebook,
    "log": _log,
    "program": _program,
    "TeX": _tex,
    "regular expressions": lambda text, rng: "\n".join(
        rf"^{word}\s+(\w+)\n\n[\u4e00-\u9fff]*\x80$" for word in _words(text)[:20]
    ),
    "about marks": _about_marks,
    "about escapes": _about_escapes,
    "struck out": lambda text, rng: re.sub(r"(?<= )(\w{7,})", r"<s>\1</s>", text) + " It cost <s>ten</s>",
    "LLaMA-2 template": lambda text, rng: f"[INST] <<SYS>>\n{text[:40]}\n<</SYS>>\n\n{text[40:90]} [/INST] {text[90:]}",
    "Alpaca template": lambda text, rng: f"### Instruction:\n{text[:60]}\n\n### Response:\n{text[60:]}",
    "Zephyr template": lambda text, rng: f"<|user|>\n{text[:60]}\n<|assistant|>\n{text[60:]}",
    "DNA": lambda text, rng: _letters(rng, rng.choice(["ACGT", "acgt", "acgun"]), len(text)),
    "proteins": lambda text, rng: rng.choice([str.upper, str.lower])(
        _letters(rng, "AAALLLGGVVEESSIIKKRDTPNQFYMHCW", len(text))
    ),
    "SMILES": lambda text, rng: "".join(
        rng.choices(["C", "CC", "CCCC", "c1ccccc1", "O", "N", "(=O)", "Cl", "[C@H]"], k=90)
    ),
    "base64": lambda text, rng: base64.b64encode(rng.choice([text.encode(), rng.randbytes(len(text))])).decode(),
    "random letters": lambda text, rng: _letters(rng, "abcdefghijklmnopqrstuvwxyz", len(text)),
    "numbers": lambda text, rng: ",".join(str(rng.random()) for _ in range(40)),
    "minified code": _minified,
    "URLs": _urls,
    "compounds": _compounds,
    "capitals": lambda text, rng: typeset(text).upper(),
    "drawn tables": _table,
}
