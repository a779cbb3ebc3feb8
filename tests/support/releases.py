"""What a release promises: the calls whose files are kept, and a description of the public interface.

To pin a release, run this with its code: python tests/support/releases.py tests/released/COMMIT
"""

import dataclasses
import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import typer

import shardlens
from shardlens.cli import application

# Signatures and job ids hold absolute paths and file times, so the files are always used from here, with this time.
FOLDER = Path("/tmp/shardlens-released")
MODIFIED = 1_700_000_000

_PAGES = ("jobs.md", "formats.md", "check.md")  # the inputs' text is the manual's own
_PAIRS = "in/a.idx in/b.idx in/c.idx"
_TEXT = "-t in/old.json --input"
JOBS = {
    "convert": f"convert {_PAIRS} -o OUT/x",
    "convert-split": f"convert {_PAIRS} -o OUT/x --format datatrove --max-tokens 1500 -t in/old.json",
    "convert-bare": "convert in/bare/narrow.bin in/bare/wide.bin -o OUT/x --format parquet --eos 1",
    "export": f"export {_PAIRS} -o OUT/x.jsonl -t in/old.json",
    "export-dtype": f"export {_PAIRS} -o OUT/x.parquet -t in/old.json --source-dtype uint16",
    "repair": "repair in/cut.idx -o OUT/x -t in/old.json --drop-duplicates",
    "retokenize": f"retokenize {_PAIRS} -o OUT/x --from in/old.json --to in/new.json",
    "retokenize-rows": "retokenize in/rows.idx -o OUT/x --from in/old.json --to in/new.json --keep-last-row --eos 1",
    "megatron": f"tokenize megatron {_TEXT} in/json -o OUT/x --append-eod",
    "minillm": f"tokenize minillm {_TEXT} in/text -o OUT/ --max-length 64 --dev-num 3",
    "minillm-dolly": f"tokenize minillm-dolly {_TEXT} in/json -o OUT/ --template-file in/templates.json",
    "yuan": f"tokenize yuan {_TEXT} in/text -o OUT/",
    "delphi": f"tokenize delphi {_TEXT} in/json -o OUT/ --seq-len 32 --column text --chunk-size 40",
}
MISREAD = {"convert-columns": "convert in/chat.parquet -o OUT/x --format parquet"}  # 9c2df0a dropped its labels
JSON_CALLS = {
    "check": "check in/a.idx in/cut.idx in/absent -t in/new.json",
    "show": "show in/a.idx -t in/old.json",
    "stats": "stats in/a.idx in/b.idx -t in/old.json --seq-len 64",
    "search": "search in/a.idx the -t in/old.json",
    "identify": "identify in/a.idx --candidate in/old.json",
    "compare": "compare in/old.json in/new.json --input in/text/0.txt",
    "parity": "parity -i in/text/0.txt -v 80 --model-prefix scratch/spm",
    "vocab check": "vocab check in/vocab.txt",
    "vocab repair": "vocab repair in/vocab.txt -o scratch/vocab.txt",
    "vocab train": "vocab train in/text -o scratch/trained --vocab-size 200",
    "convert": "convert in/a.idx -o scratch/x",
    "jobs": "jobs --folder scratch",
    "error": "check in/absent",
}


def words_of(job, stage):
    return (JOBS | MISREAD)[job].replace("OUT", f"{stage}/{job}").split()


def set_times():
    for path in (FOLDER / "in").rglob("*"):
        os.utime(path, (MODIFIED, MODIFIED))


def key_paths(value, prefix=""):
    """Every key of a JSON value, as `shards.findings.code`."""
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in (prefix + key, *key_paths(item, f"{prefix}{key}."))}
    return {path for item in value for path in key_paths(item, prefix)} if isinstance(value, list) else set()


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return "a function" if inspect.isfunction(value) else type(value).__name__ if hasattr(value, "workers") else value


def signatures():
    public = {name: getattr(shardlens, name) for name in shardlens.__all__}
    return {
        name: [f"{p.name} {p.kind.name} {_default(p.default)!r}" for p in inspect.signature(item).parameters.values()]
        for name, item in public.items()
    }


def attributes():
    kinds = [kind for name in shardlens.__all__ if dataclasses.is_dataclass(kind := getattr(shardlens, name))]
    names = {kind.__name__: [*dir(kind), *(field.name for field in dataclasses.fields(kind))] for kind in kinds}
    return {kind: sorted({name for name in found if not name.startswith("_")}) for kind, found in names.items()}


def flags(group=None, prefix=""):
    """For each command: what each flag takes, and under "" its arguments."""
    found = {}
    for name, command in (group or typer.main.get_command(application())).commands.items():
        takes = found[prefix + name] = {"": [p.nargs for p in command.params if p.param_type_name == "argument"]}
        for option in (p for p in command.params if p.param_type_name == "option"):
            kind = "nothing" if option.is_flag else option.type.name + " ..." * option.multiple
            takes |= dict.fromkeys((*option.opts, *option.secondary_opts), kind)
        found |= flags(command, f"{prefix}{name} ") if hasattr(command, "commands") else {}
    return found


def _write_inputs(manual):
    import numpy as np
    import pandas as pd
    from tokenizers.implementations import ByteLevelBPETokenizer

    from support.shards import joined, patch, rows_of, write_jsonl, write_pair

    texts = [" ".join(text.split()) for text in manual.split("\n\n") if text[:1].isalpha()][:24]
    thirds = [texts[start::3] for start in range(3)]
    Path("in/text").mkdir(parents=True)
    for name, size in (("new", 300), ("old", 340)):
        tokenizer = ByteLevelBPETokenizer()
        tokenizer.train_from_iterator(texts, size, show_progress=False, special_tokens=["<s>", "</s>"])
        tokenizer.save(f"in/{name}.json", pretty=False)
    documents = [[[*encoded.ids, 1] for encoded in tokenizer.encode_batch(third)] for third in thirds]
    for number, third in enumerate(thirds):
        write_pair(f"in/{'abc'[number]}", documents[number])
        Path(f"in/text/{number}.txt").write_text("\n".join(third) + "\n")
        write_jsonl(f"in/json/{number}.jsonl", [{"text": t, "instruction": t[:30], "output": t[30:]} for t in third])
    write_pair("in/rows", rows_of(documents[0], 64))
    write_pair("in/cut", joined(documents))
    patch("in/cut.idx", 34 + 4 * 10, b"", 10**6)
    labels = [[-100, *ids[1:]] for ids in documents[0]]
    pd.DataFrame({"input_ids": documents[0], "labels": labels}).to_parquet("in/chat.parquet")
    Path("in/bare").mkdir()
    np.array(joined(documents[0]), "<u2").tofile("in/bare/narrow.bin")
    np.array(joined(documents[1]), "<u4").tofile("in/bare/wide.bin")
    Path("in/vocab.txt").write_text("[PAD]\nthe\n")
    templates = {"template": "Q: {instruction}\nA:", "template_with_input": "Q: {instruction} {input}\nA:"}
    Path("in/templates.json").write_text(json.dumps(templates))
    set_times()


def _run(words, killed=False):
    """On a made-up host; `killed` ends the process, with no clean-up, once a part is written."""
    script = f"""
import contextlib, os, socket
socket.gethostname = lambda: "login1"
from shardlens.cli import main, terminal
if {killed}:
    terminal.progress = lambda label: contextlib.nullcontext(lambda done, total: os._exit(9))
main({words!r})"""
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def record(target):
    manual = "".join(Path(shardlens.__file__).parents[2].joinpath("docs", page).read_text() for page in _PAGES)
    FOLDER.mkdir()
    os.chdir(FOLDER)
    os.environ["XDG_STATE_HOME"] = str(FOLDER / "scratch")
    _write_inputs(manual)
    for job in JOBS | MISREAD:
        for stage, status in (("finished", 0), ("interrupted", 9)):
            outcome = _run([*words_of(job, stage), "--workers", "1"], killed=bool(status))
            assert outcome.returncode == status, (job, outcome.stderr)
    keys = {name: key_paths(json.loads(_run([*call.split(), "--json"]).stdout)) for name, call in JSON_CALLS.items()}
    shutil.rmtree("scratch")
    interface = {"signatures": signatures(), "attributes": attributes(), "flags": flags()}
    interface["json"] = {name: sorted(paths) for name, paths in keys.items()}
    Path("interface.json").write_text(json.dumps(interface, indent=1) + "\n")
    shutil.move(FOLDER, target)


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1].absolute())
    record(Path(sys.argv[1]).absolute())
