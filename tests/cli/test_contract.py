"""What scripts and programs rely on. A name may be added here, never removed or changed."""

import csv
import inspect
import io
import os
import pty
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import typer

import shardlens
from shardlens.cli import application
from shardlens.commands.registry import COMMANDS
from shardlens.commands.reports import as_csv
from support import processes, texts
from support.shards import patch, write_pair

FUNCTIONS = {
    "open_dataset": "path tokenizer dtype column",
    "check": "paths tokenizer quick vocab_size ignore checksums model column dtype bos eos pad engine workers "
    "scheduler progress",
    "show": "path tokenizer seq offset max_tokens read_on column dtype engine with_tokens",
    "stats": "paths tokenizer top seq_len batch_size eos column dtype workers progress",
    "search": "paths query tokenizer limit column dtype workers progress on_match regex ignore_case save overwrite",
    "overlap": "paths other tokenizer words keys save overwrite limit boilerplate other_tokenizer encoding eos column "
    "dtype workers scheduler progress",
    "diff": "a b tokenizer other_tokenizer eos column workers progress",
    "select": (
        "paths output format drop_overlap drop_matching drop_documents dedupe min_length max_length tokens shuffle "
        "seed words keys boilerplate other_tokenizer encoding keep_last_row tokenizer eos column source_dtype force run"
    ),
    "preflight": "configs settings arguments tokenizer model quick ignore workers scheduler progress",
    "step": "configs iterations tokenizer find settings arguments workers progress",
    "identify": "path candidates column dtype samples",
    "identify_text": "text decoded_with candidates samples",
    "repair": (
        "paths output tokenizer vocab_size drop_doubled drop_filler drop_duplicates drop_empty drop_untrained "
        "train_end_mark mask_padding unshift_labels eos column source_dtype row_length trust_index force run"
    ),
    "retokenize": (
        "paths output target source format map_tokens keep_last_row engine column source_dtype force run roles"
    ),
    "convert": "paths output format dtype max_tokens tokenizer eos column source_dtype force run",
    "export": "paths output tokenizer eos column source_dtype force run",
    "tokenize": "recipe inputs output tokenizer hub_token run options",
    "compare": "a b input text engine_a engine_b encoding workers progress",
    "parity": "input_file model vocab_size model_prefix encoding overwrite workers progress",
    "verify_engine": "tokenizer inputs encoding workers progress",
    "vocab_check": "path",
    "vocab_repair": "path output overwrite",
    "vocab_train": (
        "inputs output vocab_size min_frequency limit_alphabet lowercase strip_accents "
        "clean_text chinese_chars encoding overwrite progress"
    ),
    "list_jobs": "folder",
    "cancel_job": "job_id folder",
    "remove_job": "job_id folder",
    "resume_job": "job_id folder hub_token progress",
    "to_json": "result",
}
TYPES = (
    "CheckReport Comparison Diff Finding Identification Job JobResult Matches Overlap Preflight Run "
    "ShardReport Shown Stats Steps Verification VocabReport VocabResult"
)
HOSTILE = "[red]x[/red] \x1b[31m\x1b]0;t\x07 <script>a</script> :smile:"


def test_the_public_api():
    assert sorted(shardlens.__all__) == sorted([*FUNCTIONS, *TYPES.split(), "Dataset", "ShardlensError"])
    assert {name: " ".join(inspect.signature(getattr(shardlens, name)).parameters) for name in FUNCTIONS} == FUNCTIONS
    assert all(getattr(shardlens, name).__dataclass_params__.frozen for name in TYPES.split())


@pytest.mark.parametrize("name", [*FUNCTIONS, "Run"])
def test_every_argument_is_documented(name):
    item = getattr(shardlens, name)
    named = [p.name for p in inspect.signature(item).parameters.values() if p.kind is not p.VAR_KEYWORD]
    keywords = {"retokenize": ["unk", "target_eos"], "tokenize": ["append_eod", "seq_len", "data_idx"]}
    summary, _, arguments = item.__doc__.partition("\nArgs:\n")
    documented = dict(re.findall(r"(?m)^    (\w+): (.*)", arguments))
    assert summary.strip()
    assert set(documented) >= {*named, *keywords.get(name, ())}
    assert [argument for argument, text in documented.items() if not text.endswith(".")] == []


@pytest.mark.parametrize(
    ("words", "path", "keys"),
    [
        (
            "check healthy -t opt",
            "shards",
            "path format dtype sequences documents tokens tokenizer verdict findings",
        ),
        ("check healthy -t opt", "shards findings", "code severity message evidence fix ranges action"),
        ("show healthy", "sequences", "index ids decodings"),
        ("show healthy", "sequences decodings", "tokenizer text"),
        ("stats healthy", "shards", "path sequences documents tokens min_id max_id lengths"),
        ("search healthy the", "", "count matches"),
        ("search healthy the", "matches", "sequence offset context"),
        ("identify healthy", "", "tokenizer text candidates"),
        ("identify healthy", "candidates", "tokenizer score"),
        ("compare gpt2 opt --input healthy", "", "lines identical ambiguous different examples relation"),
        ("compare gpt2 opt --input healthy", "examples", "line a b"),
        ("vocab check healthy.txt", "", "verdict findings"),
        ("convert healthy -o out", "outputs", "path status format dtype sequences tokens files"),
        ("jobs", "", "jobs"),
        ("check absent", "", "error fix"),
    ],
)
def test_json_keys(cli, healthy, words, path, keys):
    texts.reference("opt")
    Path("healthy.txt").write_text("[UNK]\n")
    found = cli(*words.split(), "--json").json
    for key in path.split():
        found = found[key][0]
    assert set(keys.split()) <= set(found)


def _commands(group, prefix=()):
    for name, command in group.commands.items():
        if not command.hidden:
            yield (*prefix, name)
            yield from _commands(command, (*prefix, name)) if hasattr(command, "commands") else ()


@pytest.mark.parametrize("words", list(_commands(typer.main.get_command(application()))), ids=" ".join)
def test_every_help_has_an_example(cli, words):
    assert f"Example: shardlens {' '.join(words)}" in " ".join(cli(*words, "--help").out.split())


@pytest.mark.parametrize(
    "words",
    [
        "check absent",
        "check healthy --ignore nonsense",
        "check healthy --workers 0",
        "show healthy --seq 999",
        "show healthy --seq x",
        "show healthy --dtype u7",
        "identify",
        "search healthy x --ids",
        "convert healthy -o out --format zip",
        "convert healthy -o healthy.bin/x",
        "export healthy -o .",
        "jobs cancel 0",
        "vocab check absent",
        "parity -i healthy.bin",
        "tokenize minillm --input absent -o x -t gpt2",
        "check ftp://127.0.0.1/a",
    ],
)
def test_a_mistake_gets_a_message_and_status_2(cli, healthy, words):
    outcome = cli(*words.split())
    assert (outcome.status, outcome.out, outcome.err.startswith("error: ")) == (2, "", True)


HEAVY = "transformers streamlit pandas pyarrow numba rich fsspec asyncio ssl shardlens.jobs shardlens.dataset.corpus"


@pytest.mark.parametrize(
    ("words", "also"),
    [("--help", "numpy"), ("--version", "numpy"), ("chek", "numpy"), ("check healthy -t gpt2", "shardlens.training")],
)
def test_help_and_check_import_nothing_heavy(healthy, words, also):
    script = (
        f"import sys\nfrom shardlens.cli import main\ntry: main({words.split()})\nexcept SystemExit: pass\n"
        f"print('loaded', [name for name in {[*HEAVY.split(), also]} if name in sys.modules])"
    )
    assert processes.python(script).stdout.endswith("loaded []\n")


def test_the_help_lists_every_command(cli):
    listed = cli("--help").out.partition("Commands:")[2]
    assert {line.split()[0] for line in listed.strip().splitlines()} == {name.split()[0] for name in COMMANDS} | {"app"}


def test_the_suggested_command_runs_whatever_the_name(cli):
    name = "-it's $(a) `b`; c"
    write_pair(name, texts.documents("gpt2")[:20])
    patch(f"{name}.bin", 3001, b"", 10**7)
    suggested = cli("check", f"./{name}").out.splitlines()[-1]
    assert cli(*shlex.split(suggested)[1:]).status == 0
    assert cli("check", "repaired").status == 0


def test_text_stays_text_in_the_terminal_the_report_and_csv(cli):
    name = HOSTILE.replace("/", "")
    write_pair(name, texts.encoded("gpt2", [HOSTILE, *texts.prose()[:9]]))
    for words in (
        ["check", name, "--report", "r.html"],
        ["check", "."],
        ["show", name],
        ["stats", name],
        ["search", name, "red"],
        ["identify", name],
        ["convert", name, "-o", "out/"],
        ["jobs"],
    ):
        out = cli(*words).out
        assert ("[red]x[" in out, "\\x1b[31m" in out, "\x1b" in out) == (True, True, False)
    assert "&lt;script&gt;" in Path("r.html").read_text()
    assert "<script>" not in Path("r.html").read_text()
    cells = next(csv.reader(io.StringIO(as_csv(["=1+1", " @x", "-2", -2, "a\x1b"], []).decode("utf-8-sig"))))
    assert cells == ["'=1+1", "' @x", "'-2", "-2", "a\\x1b"]


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_in_a_terminal(healthy, environment, coloured):
    ours, theirs = pty.openpty()
    clean = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    processes.start(
        "check",
        healthy,
        stdout=theirs,
        stderr=subprocess.DEVNULL,
        env={**clean, "TERM": "xterm", **environment},
    ).wait()
    assert (b"32m" in os.read(ours, 9999)) == coloured


def test_shells_complete_the_choices_of_a_flag():
    typed = {"COMP_WORDS": "shardlens convert data --format me", "COMP_CWORD": "4"}
    assert processes.run(_SHARDLENS_COMPLETE="complete_bash", **typed).stdout.split() == ["megatron"]


def test_a_pipe_gets_no_progress_and_shells_get_completion(healthy):
    assert processes.run("check", healthy).stderr == ""
    assert (
        "check" in processes.run(_SHARDLENS_COMPLETE="complete_bash", COMP_WORDS="shardlens ch", COMP_CWORD="1").stdout
    )
