"""What is not known of a script is marked, nothing of it is run, and reading it has limits."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from shardlens import ShardlensError
from shardlens.training.shell import limits, read


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reading(text, settings=None, environment=None):
    Path("train.sh").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read("train.sh", settings or {}, environment or {}, ".")


def launches(script):
    return [call for call in script.invocations if any(word.text == "go" for word in call.words)]


def outline(script):
    """The only launch, with ? for a word that is not known and * for an open one."""
    (call,) = launches(script)
    return " ".join("*" if word.is_open else "?" if word.doubt else word.text for word in call.words)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('C="go --rank $(hostname) --n 2"; $C', "go --rank * --n 2"),
        ('C="go --rank $(hostname) --n 2"; eval "$C"', "go --rank * --n 2"),
        ('C="go --rank=$(hostname) --n 2"; srun -n 8 bash -lc "$C"', "srun -n 8 go ? --n 2"),
        ('srun singularity exec i bash -c "cd x && pip list && A=1 && go \\$A"', "srun singularity exec i go 1"),
        ('go "$X" $X/web "${A[@]}" "$@"', "go ? ? *"),
        ("A=(a); if probe; then A+=(b); fi; A+=(c); go ${A[@]}", "go a * c"),
        ('A="a 1"; probe && A="$A b"; go $A', "go a 1 *"),
        ('A="a 1"; probe && A="${A}0"; go $A', "go a *"),
        ('if probe; then A=1 B=2; else A=1 B=3; fi; go $A "$B"', "go 1 ?"),
        ('case $(probe) in a) A=1;; b) A=2;; esac; go "$A" "${A:-3}"', "go ? ?"),
        ("if probe; then A=1; else exit 1; fi; go $A", "go 1"),
        ('A=a; for x in $(probe); do C=$B; B=$A; A=b; done; go "$A" "$B" "$C"', "go ? ? ?"),
        ('n=0; while probe; do [ $n = 2 ] && A=1; n=$((n+1)); done; go "${A:-0}"', "go ?"),
        ('for x in 1 2; do probe && break; done; go "$x"', "go ?"),
        ('f() { A=1; probe && return; A=2; }; f; go "$A"', "go ?"),
        ('f() { local A=2; probe && return; A=3; }; A=1; f; go "$A"', "go 1"),
        ('A=($(probe) b); go "${A[1]}" "${#A[@]}"', "go ? ?"),
        ('go "$((X * 2))" "$((1 / 0))" "$((1.5))" "$RANDOM" "$$"', "go ? ? ? ? ?"),
        ('N=$((X * 2)); go "${N:-1}"', "go ?"),
        ('A=1; ((A += $(probe))); B=1; read B; go "$A" "$B"', "go ? ?"),
        ('A=1; f() { local -n r=$1; r=2; }; f A; go "$A"', "go ?"),
        ('set -- -a 2; A=1; while getopts a: o; do case $o in a) A=$OPTARG;; esac; done; go "$A"', "go ?"),
        ('A=1; while getopts a: o; do A=2; done; go "$A"', "go 1"),
        ('declare -A M=([a]=1 [b]=2); go "${M[@]}"', "go *"),
        ('echo 1 > f; probe > f; go "$(cat f)"', "go ?"),
        ('echo 1 > f; sed -i s/1/2/ f; go "$(cat f)"', "go ?"),
        ('mkdir d; A=1; [ -d d ] && A=2; go "$A"', "go ?"),
        ('go "$(find . -name x)" "$(cat none)" "$(echo 1 | bc)" $X/*.bin @(a|b)', "go ? ? ? * ?"),
        ('D=$D/web; O="$O -a"; go "$D" $O', "go ? -a"),
        ('main() { D=$1; go "$D"; }; main "$@"', "go ?"),
        ('add() { A="$A $1 $2"; }; add -b; go $A', "go -b"),
        ('cd $X/a; cd ../..; go "$PWD"', "go ?"),
        ('echo 1 > f; python make.py --output=f; go "$(cat f)"', "go ?"),
        ('again() { n=$((n+1)); probe || again; }; again; go "$n"', "go ?"),
        ("D=$1; go ${D:-none}", "go none"),
        ("while true; do go 1 && break; sleep 1; done", "go 1"),
        ("while true; do go 1; sleep 1; done", "go 1"),
        ("while :; do go 1; n=$((n+1)); done", "go 1"),
        ("until go 1; do sleep 1; done", "go 1"),
        ("sbatch <<E\n#!/bin/bash\n#SBATCH -N 2\ngo \\$SLURM_NNODES\nE", "sbatch go 2"),
        ('sbatch -N 3 --wrap="go \\$SLURM_NNODES"', "sbatch -N 3 go 3"),
        ('#SBATCH -N 2\nif [ -z "$SLURM_JOB_ID" ]; then sbatch $0; exit; fi; go', "go"),
        ("chmod +x train.sh; cp ./train.sh x; go", "go"),
        (b"\xef\xbb\xbfA=1\r\n# \xff\r\ngo \\\r\n $A\r\n", "go 1"),
    ],
)
def test_what_is_known_is_kept_and_nothing_is_guessed(text, expected):
    assert outline(reading(text)) == expected


@pytest.mark.parametrize(
    ("text", "name", "why", "is_unset"),
    [
        ("DATA=$1", "DATA", "the script's first argument", True),
        ("DATA=$SCRATCH/web", "SCRATCH", "SCRATCH is not set", True),
        ("DATA=${ROOT:?give it}", "ROOT", "ROOT is not set", True),
        ("\nDATA=$X/$(python pick.py)", "DATA", "DATA comes from `python` (train.sh, line 2), which is not run", False),
        ("DATA=a; nvidia-smi && DATA=b", "DATA", "depends on `nvidia-smi`", False),
        ("#SBATCH -N 1\nDATA=$SLURM_JOB_ID", "SLURM_JOB_ID", "only when the script runs", False),
    ],
)
def test_a_doubt_names_the_variable_to_set(text, name, why, is_unset):
    doubt = launches(reading(text + '\ngo "$DATA"'))[0].words[1].doubt
    assert (doubt.name, doubt.is_unset) == (name, is_unset)
    assert why in doubt.why


def test_words_that_may_be_there_are_spelled():
    (call,) = launches(reading('A=(a); probe && A+=(--wandb x); go "${A[@]}" $SCRATCH/web'))
    assert [word.text for word in call.words] == ["go", "a", "--wandb x", "$SCRATCH/web"]


def test_commands_carry_their_conditions_and_exits():
    script = reading('probe || exit\ngo 1\nif probe; then go 2; fi\n[ -z "$X" ] && exit 1\ncd sub\ngo 3')
    assert [(bool(call.doubt), call.after_exit, call.folder) for call in launches(script)] == [
        (False, "", None),
        (True, "", None),
        (False, "train.sh exits at line 4", "sub"),
    ]
    assert [doubt.name for doubt in script.unset] == ["X"]


def test_settings_pin_and_the_environment_is_inherited():
    text = 'A=1; B=2; L=(x); L+=(y); go $A $B $C "${L[@]}" "$@"'
    script = reading(text, {"A": "9", "L": "p 'q r'", "@": "a 'b c'", "1": "z"}, {"B": "0", "C": "3", "D": "4"})
    assert [word.text for word in script.invocations[0].words] == ["go", "9", "2", "3", "p", "q r", "z", "b c"]
    assert script.inherited == ("C",)
    assert {"A", "B", "C", "L"} <= script.used


def test_slurm_gives_its_variables():
    head = "#!/bin/bash\n#SBATCH -N4 --ntasks-per-node 2 # two\n#SBATCH --gres=gpu:a100:8\n#SBATCH --export=ALL,A=b\n"
    text = head + ':\n#SBATCH -N 9\ngo $SLURM_NNODES $SLURM_NTASKS $SLURM_GPUS_ON_NODE $A "${SLURM_PROCID:-0}"'
    assert outline(reading(text, environment={"SLURM_NNODES": "1"})) == "go 4 8 8 b ?"


def test_a_missing_source_is_noted():
    script = reading("source env.sh\n. $X/env.sh\ngo")
    assert script.unread == (
        "env.sh, which train.sh sources at line 1: it does not exist",
        "$X/env.sh, which train.sh sources at line 2: its path is not known",
    )
    assert outline(script) == "go"


def test_files_are_also_looked_for_beside_the_script():
    Path("elsewhere").mkdir()
    Path("env.sh").write_text("A=1")
    Path("train.sh").write_text("source env.sh; go $A")
    script = read("train.sh", {}, {}, "elsewhere")
    assert outline(script) == "go 1"
    assert script.files == (os.path.abspath("train.sh"), os.path.abspath("env.sh"))


def test_nothing_is_run_or_written(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    before = set(os.listdir())
    script = reading("touch a; X=$(touch b); eval 'mkdir c'; echo 1 > d; cat <<E >> d\n2\nE\nrm train.sh")
    assert set(os.listdir()) - before == {"train.sh"}
    assert script.written[os.path.abspath("d")].text == "1\n2\n"


def test_no_doubt_holds_a_value():
    text = 'go $($KEY x) $(eval "$KEY") $(cat $KEY) $((KEY)) $(($KEY)) ${!KEY} $(bash -c "$KEY")'
    (call,) = launches(reading(text, environment={"KEY": "hunter2"}))
    assert [word.doubt for word in call.words if "hunter2" in repr(word.doubt)] == []


def test_a_pipe_is_not_opened():
    os.mkfifo("pipe")
    assert outline(reading('source pipe; go "$(cat pipe)"')) == "go ?"
    with pytest.raises(ShardlensError, match="not a regular file"):
        read("pipe", {}, {}, ".")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a\n\0\1", "line 2 holds binary data"),
        ("a\nX=<path to data>\n", "train.sh, line 2 is not valid bash"),
        ('a\ngo "b\nc', "train.sh, line 2 is not valid bash"),
        ("a\nif a; then\nb\n", "train.sh, line . is not valid bash"),
        ("a\nfi\n", "train.sh, line 2 is not valid bash"),
        ("A=(a\nb", "train.sh, line 1 is not valid bash"),
        ("f() { f; }; f", "nested too deeply"),
        ("source train.sh", "nested too deeply"),
        ("A='eval $A'; eval $A", "nested too deeply"),
        ("A=A; go $((A))", "nested too deeply"),
        pytest.param("go " + "$(" * 500 + ")" * 500, "nested too deeply", id="substitutions"),
        pytest.param("{ " * 500 + "a; " + "}; " * 500, "nested too deeply", id="blocks"),
        ("go {1..999999999}", "more than 200,000 words"),
        ("go $(seq 999999999)", "more than 200,000 words"),
        ("A=x; for i in {1..64}; do A=$A$A; done", "a value grows beyond"),
    ],
)
def test_a_script_is_refused(text, message):
    with pytest.raises(ShardlensError, match=message):
        reading(text)


@pytest.mark.parametrize(
    ("limit", "text"),
    [
        ("MAX_COMMANDS", "go"),
        ("MAX_STEPS", "for i in {1..99}; do :; done"),
        ("MAX_FILE_BYTES", "go go go"),
        ("MAX_LISTED", "go *"),
    ],
)
def test_a_limit_is_kept(limit, text, monkeypatch):
    monkeypatch.setattr(limits, limit, 0)
    with pytest.raises(ShardlensError, match=r"train\.sh"):
        reading(text)


@pytest.mark.parametrize("append", ['B="$B 1 $ROOT/part_$i"', 'B+=(1 "$ROOT/part_$i"); n=${#B[@]}'])
def test_a_long_blend_is_read_quickly(append):
    start = time.process_time()
    script = reading(f"for i in {{1..10000}}; do {append}; done; go ${{B[@]}}", {"ROOT": "/data/tokenized" * 4})
    assert len(script.invocations[0].words) == 20_001
    assert time.process_time() - start < 10
