"""Every page renders without a browser, and refuses only what it has to."""

import hashlib
import json
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
from streamlit.testing.v1 import AppTest

import shardlens
from shardlens.commands.registry import COMMANDS
from shardlens.commands.running import RUN_OPTIONS
from shardlens.commands.tokenize import RECIPES
from shardlens.jobs.requests import JobCommand
from support import texts, trainers
from support.shards import joined, patch, write_litpkds

FOLDER = Path(__file__).parents[2] / "pages"
PAGES = sorted(path.stem for path in FOLDER.glob("[a-z]*.py"))
TAKE_NO_SHARD = {"compare", "engine", "jobs", "parity", "run", "tokenize", "vocabulary"}
REFUSE = {
    "": set(),
    "healthy": set(),
    "chunks": set(),
    "cut": {"convert", "retokenize", "select"},
    "lfs.bin": set(PAGES) - TAKE_NO_SHARD - {"check"},
    "absent": set(PAGES) - TAKE_NO_SHARD,
}


def rendered(page, **params):
    app = AppTest.from_string("import app; app.main()", default_timeout=90).run().switch_page(FOLDER / f"{page}.py")
    app.query_params.update(params)
    assert not app.run().exception
    assert app.header[0].value == page.title()
    return app


def refusals(app):
    return [body for element in app.main.get("html") if "sl-banner sl-refusal" in (body := element.proto.body)]


@pytest.mark.parametrize("page", PAGES)
def test_no_state_gives_an_exception_or_a_needless_error(page, healthy):
    texts.reference("opt")
    Path("lfs.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    write_litpkds("chunks/train", joined(texts.documents("gpt2")[:30]), 4000, fill=50256)
    for state, refusing in REFUSE.items():
        if state == "cut":
            patch("healthy.bin", 9001, b"", 10**7)
        shard = {"path": {"cut": "healthy"}.get(state, state), "q": "the", "output": "out", "seq": "x"}
        shard["other"] = shard["path"]
        tokenizers = {"to": "opt", "with": "gpt2", "b": "gpt2"}
        shown = refusals(rendered(page, **tokenizers, **(shard if state else {})))
        assert bool(shown) == (page in refusing), (state, shown)


@pytest.mark.parametrize(
    ("page", "link", "words"),
    [
        (
            "convert",
            "path=healthy&t=gpt2&format=flat&to_dtype=int32&max_tokens=9000&force=1&eos=50256",
            "convert healthy -o out --format flat --dtype int32 --max-tokens 9000 -t gpt2 --eos 50256 --force",
        ),
        (
            "repair",
            "path=healthy&vocab_size=60000&drop_empty=1",
            "repair healthy -o out --vocab-size 60000 --drop-empty",
        ),
        ("convert", "path=healthy&source_dtype=uint16", "convert healthy -o out --source-dtype uint16"),
        (
            "retokenize",
            "path=healthy&to=opt&from=gpt2&map=,%3D+a%3Db&keep_last_row=1&target_eos=2",
            "retokenize healthy -o out --to opt --from gpt2 --map-token ,= --map-token a=b --keep-last-row --to-eos 2",
        ),
        (
            "tokenize",
            "input=in&t=gpt2&json_keys=a,b&no_specials=1",
            "tokenize megatron --input in -o out -t gpt2 --json-keys a --json-keys b "
            "--tokenizer-hf-no-include-special-tokens",
        ),
        ("tokenize", "recipe=yuan&input=in&t=opt&yuan_t=gpt2", "tokenize yuan --input in -o out -t gpt2"),
        (
            "tokenize",
            "recipe=delphi&input=in.txt&t=gpt2",
            "tokenize delphi --input in.txt -o out -t gpt2 --seq-len 512",
        ),
    ],
)
def test_a_link_fills_in_a_form_but_cannot_overwrite_or_pick_a_cluster(healthy, page, link, words):
    app = rendered(page, **dict(parse_qsl(link)), output="out", workers="1", overwrite="1", scheduler="nowhere")
    assert app.code[0].value.replace(f"{Path.cwd()}/", "") == f"shardlens {words} --workers 1"


def test_the_switches_that_keep_text_as_it_is_reach_the_training():
    Path("in.txt").write_text("\n".join(texts.prose()[:20]))
    app = rendered("vocabulary", task="Train", input="in.txt", output="out", vocab_size="200", raw="1", together="1")
    next(button for button in app.button if button.label == "Train").click().run()
    normalizer = json.loads(Path("out/tokenizer.json").read_text())["normalizer"]
    assert (normalizer["clean_text"], normalizer["handle_chinese_chars"]) == (False, False)


def test_the_check_page_says_what_its_verdict_covers(healthy):
    def shown(**params):
        app = rendered("check", **params)
        return "".join([*(it.proto.body for it in app.main.get("html")), *(it.label for it in app.main.expander)])

    Path("list").write_text(hashlib.md5(Path("healthy.bin").read_bytes()).hexdigest() + "  healthy.bin")
    Path("more.db").write_bytes(b"SQLite format 3\0" + bytes(99))
    page = shown(path=".", checksums="list")
    assert [it for it in ("healthy.bin matches the md5", "changes to healthy.idx", "Skipped 1") if it not in page] == []
    assert f"No verdict: {Path.cwd()}/more.db is an SQLite" in shown(path="more.db")


def test_a_form_lists_what_it_will_replace_and_delete(healthy):
    shardlens.convert(healthy, "out")
    app = rendered("convert", path="healthy", output="out", format="llmc")
    next(box for box in app.checkbox if box.label.startswith("Replace")).check().run()
    replaced, deleted = (
        it.proto.body for it in app.main.get("html") if "sl-remarks" in it.proto.body and "Will" in it.proto.body
    )
    assert ("out.bin" in replaced, "out.idx" in replaced, "out.idx" in deleted) == (True, False, True)


VIEWS = {
    "check": [("check", {})],
    "preflight": [("run", {"config": "train.sh"})],
    "step": [("run", {"config": "train.sh"})],
    "identify": [("identify", {})],
    "repair": [("repair", {})],
    "show": [("decode", {"with": "gpt2"})],
    "search": [("search", {"q": "the"})],
    "overlap": [("overlap", {"other": "healthy"})],
    "diff": [("diff", {})],
    "select": [("select", {})],
    "stats": [("tokens", {"show": "Training"})],
    "retokenize": [("retokenize", {})],
    "convert": [("convert", {})],
    "export": [("convert", {"format": "text"})],
    "jobs": [("jobs", {})],
    "compare": [("compare", {"b": "gpt2", "show": show}) for show in ("Text", "A file or shard")],
    "parity": [("parity", {})],
    "verify-engine": [("engine", {})],
    "vocab check": [("vocabulary", {})],
    "vocab repair": [("vocabulary", {"file": "vocab.txt"})],
    "vocab train": [("vocabulary", {"task": "Train"})],
    **{f"tokenize {recipe}": [("tokenize", {"recipe": recipe})] for recipe in RECIPES},
}
AS_BUTTONS = {"app", "jobs cancel", "jobs resume", "jobs remove"}
OWN_LABELS = {"engine_a": "As AutoTokenizer loads it", "engine_b": "As AutoTokenizer loads it"}
CONTROLS = ("text_input", "text_area", "number_input", "checkbox", "selectbox", "multiselect", "button_group")


@pytest.mark.parametrize("name", sorted(set(COMMANDS) - AS_BUTTONS))
def test_each_option_of_a_command_has_a_control_on_its_page(healthy, name):
    Path("vocab.txt").write_text("[PAD]\nthe\n")
    trainers.script("--data-path healthy")
    apps = [rendered(page, path="healthy", **params) for page, params in VIEWS[name]]
    labels = {control.label for app in apps for kind in CONTROLS for control in app.main.get(kind)}
    options = [*COMMANDS[name].settable, *(RUN_OPTIONS[:3] if isinstance(COMMANDS[name], JobCommand) else ())]
    wanted = {OWN_LABELS.get(it.name, it.title) for it in options if not it.hidden and it.kind != "shards"}
    assert wanted - labels == set()
