"""From a script, arguments or YAML files to a run's settings."""

import json
import shutil
from pathlib import Path

import pytest

import shardlens
from shardlens import ShardlensError
from support.trainers import GPT2, USUAL, neox, script, write_sources

DATA = "--data-path data/a --split 9,1"
NO_BATCH = f"pretrain_gpt.py --seq-length 32 --micro-batch-size 2 --train-iters 5 {DATA}"


@pytest.fixture(autouse=True)
def _sources():
    write_sources(a=40, b=30)


def read(config, **options):
    return shardlens.preflight(config, quick=True, **options)


def written(text, name="train.sh"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize(
    ("text", "batch"),
    [
        (f"torchrun --nnodes=2 --nproc-per-node 4 {NO_BATCH}", 16),
        (f"python -m torch.distributed.run --nproc_per_node 8 {NO_BATCH} --tensor-model-parallel-size 2", 8),
        (f"#SBATCH -N 3\n#SBATCH --ntasks-per-node=2\nsrun python -u {NO_BATCH}", 12),
        (f"#SBATCH --nodes=2\nsrun --ntasks-per-node 4 python {NO_BATCH} --pipeline-model-parallel-size 2", 8),
        (
            f"#SBATCH --nodes=2\nsrun bash -c 'torchrun --nnodes $SLURM_NNODES --nproc_per_node 2 {NO_BATCH}'",
            8,
        ),
        (f"#SBATCH --ntasks=2\nsrun -n8 python {NO_BATCH}", 16),
        (f"#SBATCH -N 2 --ntasks-per-node=4\nsrun -N1 python {NO_BATCH}", 8),
        (f"torchrun {NO_BATCH} $W\n[ $? = 0 ] || sbatch $0", 2),
        (f"export APPTAINERENV_N=3\napptainer exec i bash -c 'torchrun --nproc_per_node ${{N:-1}} {NO_BATCH}'", 6),
        (f"srun -N2 --tasks-per-node=3 python {NO_BATCH}", 12),
        (f"sbatch <<END\n#!/bin/bash\n#SBATCH -n 7\nsrun python {NO_BATCH}\nEND", 14),
        (f"mpirun -np 5 python {NO_BATCH} 2>&1 | tee log", 10),
    ],
)
def test_the_batch_follows_from_the_processes(text, batch):
    assert read(written(text)).global_batch_size == batch


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        (f"torchrun --nproc_per_node gpu {NO_BATCH}", "WORLD_SIZE", "4"),
        (
            f"G=$(nvidia-smi -L | wc -l)\ntorchrun pretrain_gpt.py {USUAL} {DATA} --global-batch-size $((G * 2))",
            "G",
            "4",
        ),
        (f"torchrun pretrain_gpt.py {USUAL} --data-path $NO_SUCH_FOLDER/a", "NO_SUCH_FOLDER", "data"),
        (f"DATA=$1\ntorchrun pretrain_gpt.py {USUAL} --data-path $DATA", "DATA", "data/a"),
        (f"torchrun pretrain_gpt.py {USUAL} --data-path data/b $NO_SUCH_PREFIX", "NO_SUCH_PREFIX", "data/a"),
        (f"torchrun pretrain_gpt.py {USUAL} $DATA_ARGS", "DATA_ARGS", DATA),
        (f"torchrun pretrain_gpt.py {USUAL} {DATA} --seed $(date +%s)", "seed", "1"),
        (f"MORE=$(python flags.py)\ntorchrun pretrain_gpt.py {USUAL} {DATA} --bf16 $MORE", "MORE", ""),
        (f"if nvidia-smi; then S='--seed 1'; else S=''; fi\ntorchrun pretrain_gpt.py {USUAL} {DATA} $S", "S", ""),
        (f"torchrun pretrain_gpt.py {USUAL} {DATA} --seed 1\ntorchrun pretrain_gpt.py {USUAL} {DATA}", "launch", "2"),
    ],
)
def test_a_needed_value_that_is_not_known_is_named_and_can_be_set(cli, text, name, value):
    outcome = cli("preflight", written(text), "--json")
    assert (outcome.status, f"--set {name}=" in outcome.json["fix"]) == (2, True), outcome.json
    assert cli("preflight", "train.sh", "--quick", "--set", f"{name}={value}", "--json").json["global_batch_size"] == 8


def test_what_the_data_does_not_depend_on_may_stay_unknown(monkeypatch, cli):
    monkeypatch.setenv("WANDB_API_KEY", "s3cret")
    monkeypatch.setenv("STEPS", "7")
    before = "touch ran; echo x > wrote; ID=$(date); W=(); if hostname; then W+=(--wandb-key $WANDB_API_KEY); fi"
    script(f'{DATA} --save $(mktemp -d) --load "$ID" "${{W[@]}}" $EXTRA_ARGS --train-iters ${{STEPS:-9}} "$@"', before)
    outcome = cli("preflight", "train.sh", "--json")
    assert (outcome.json["verdict"], outcome.json["iterations"], "s3cret" in outcome.out + outcome.err) == (
        "ok",
        7,
        False,
    )
    assert [name for name in ("STEPS", "EXTRA_ARGS") if name not in " ".join(outcome.json["notes"])] == []
    assert not Path("ran").exists()
    assert not Path("wrote").exists()


def test_a_setting_beats_the_script_and_one_that_does_nothing_is_noted():
    run = read(script(f"{DATA} --train-iters $N", "N=5"), settings=["N=6", "seq-length=16", "TYPO=1"])
    assert (run.iterations, run.seq_length, "TYPO" in run.notes[-1]) == (6, 16, True)


def test_a_scripts_arguments_follow_a_double_dash(cli):
    script('--data-path $1 --split 9,1 "${@:2}"')
    assert cli("preflight", "train.sh", "--json", "--", "data/b", "--train-iters", "3").json["iterations"] == 3
    assert cli("step", "train.sh", "2", "--json", "--", "data/b").json["steps"][0]["samples"][0]["source"] == "data/b"


def test_a_script_that_guards_itself_has_one_launch():
    assert read(script("$ARGS", f"ARGS='{DATA}'\nshardlens preflight -- {USUAL} $ARGS || exit 1")).verdict == "ok"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_as_people_save_them(ending, mark):
    files = {
        "blend.txt": "\n0.75 data/a\n\n0.25\tdata/b\n",
        "lists.json": json.dumps({"train": "3 data/a 1 data/b", "valid": ["data/b"], "test": None}, indent=1),
        "a.sh": f"#!/bin/bash\n\ntorchrun pretrain_gpt.py {USUAL} \\\n --data-args-path blend.txt --split 9,1\n",
        "b.sh": f"torchrun pretrain_gpt.py {USUAL} \\\n --per-split-data-args-path lists.json\n",
        "C.YAML": "train-data-paths:\n - data/a\n - data/b\n\ntrain_data_weights: [3, 1]\n",
    }
    for name, text in files.items():
        Path(name).write_bytes((mark + text.replace("\n", ending)).encode())
    for config in ("a.sh", "b.sh", [neox(), "C.YAML"]):
        assert [(source.path, source.weight) for source in read(config).sources] == [("data/a", 0.75), ("data/b", 0.25)]
    assert ("dos2unix" in "".join(read("a.sh").notes)) == (mark + ending != "\n")


def test_a_list_that_the_script_writes():
    config = script("--data-args-path l.txt --split 9,1", 'for f in data/*.idx; do echo "1 ${f%.idx}"; done > ./l.txt')
    assert [source.path for source in read(config).sources] == ["data/a", "data/b"]


def test_paths_are_tried_from_the_working_folder_and_then_from_the_scripts():
    Path("job/data").mkdir(parents=True)
    for name in ("a.bin", "a.idx", "b.bin", "b.idx"):
        (shutil.move if name.startswith("b") else shutil.copy)(f"data/{name}", "job/data")
    run = read(script("--data-path data/a data/b --split 9,1 --train-iters 2", name="job/train.sh"))
    assert [shard.path for shard in run.shards] == ["data/a.idx", "job/data/b.idx"]
    assert read(script("--data-path a --split 9,1", "cd job/data")).shards[0].path == "job/data/a.idx"


def test_yaml_files_are_merged_also_behind_a_script():
    Path("configs").mkdir()
    files = [
        neox("configs/model.yml", global_num_gpus=None),
        written("data-path: data/a\nhostfile: hosts", "configs/data.yml"),
    ]
    written("a slots=4\n# b slots=4\nc slots=2\n", "hosts")
    assert read(files).global_batch_size == 24
    assert (
        read(
            written("python ./deepy.py train.py -d configs model.yml data.yml --wandb_group $(date)")
        ).global_batch_size
        == 24
    )
    assert read(files, settings=["global-num-gpus=1"]).global_batch_size == 4
    (twice,) = read([*files, written("seq_length: 8", "more.yml")], ignore=["split-empty"]).findings
    assert (twice.code, twice.evidence["setting"]) == ("setting-refused", "seq_length")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.sh", "echo hello", "No command in a.sh starts"),
        ("a.sh", "", "No command"),
        ("a.sh", "if true; then", "not valid bash"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL}", "no --data-path"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} --data-path", "is empty"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} {DATA} --train-iters 1e5", "whole number"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} {DATA} --seed 4294967296", "32 bits"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} {DATA} --split 0,1", "first for training"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} --data-path -1 data/a 2 data/b", "from 0 up"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} --data-path nan data/a 2 data/b", "from 0 up"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} {DATA} --step-batch-size-schedule 4K:8", "entries such as"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} --per-split-data-args-path a.sh", "a JSON file"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} --data-args-path absent.txt", "absent.txt"),
        ("a.yml", "a: [", "line 1"),
        ("a.yml", "[" * 100_000, "not readable YAML"),
        ("a.yml", "a: !!python/object/apply:os.getcwd []", "not readable YAML"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} {DATA} --train-iters 9000000000000000", "over the limit"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} {DATA} --train-samples 3", "less than one batch"),
        ("a.sh", f"cp a b\ntorchrun pretrain_gpt.py {USUAL} --data-args-path ./b", "changed by `cp`"),
        ("a.sh", "sed -i s/1/7/ c.yml\npython deepy.py train.py c.yml", "changed by `sed`"),
        ("a.sh", f"rsync -a data/ ssd/\ntorchrun pretrain_gpt.py {USUAL} --data-path ssd/a", "is not there yet"),
        ("a.yml", 'data_path: "a\\0b"\nseq_length: 8\ntrain_iters: 1\ntrain_batch_size: 1', "control character"),
        ("a.sh", f"torchrun pretrain_gpt.py {USUAL} \\\n\n {DATA}", "with a backslash"),
        ("a.yml", "data_path: a\nhostfile: h\nnum_nodes: 1\ntrain_micro_batch_size_per_gpu: 1", "global_num_gpus"),
        ("a.yml", "- a", "holds no settings"),
        (
            "a.yml",
            "data_path: data/a\nseq_length: 8\ntrain_iters: 1\ntrain_micro_batch_size_per_gpu: 1",
            "global_num_gpus",
        ),
        ("a.yml", "train_data_paths: [data/a]\ntrain_data_weights: [1, 2]", "a weight for each of 1 path"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_input_names_its_cause(name, text, words):
    with pytest.raises(ShardlensError) as raised:
        read(written(text, name))
    assert words in str(raised.value)


@pytest.mark.parametrize(
    "words",
    [
        "preflight",
        "preflight data",
        "preflight data/a.bin",
        "preflight train.sh train.sh",
        "step train.sh",
        "preflight train.sh --set X",
        "step train.sh 1 --find a",
    ],
)
def test_a_mistake_gets_a_message_and_status_2(cli, words):
    script(f"{DATA} {GPT2}")
    outcome = cli(*words.split())
    assert (outcome.status, outcome.err.startswith("error: ")) == (2, True)


@pytest.mark.parametrize(
    ("before", "words"),
    [
        ("source absent.sh", "may set SEED"),
        ('eval "$(python settings.py)"', "may set SEED"),
        ('source "$(vault --token s3cret)"', "may set SEED"),
        ("export $(xargs < my.env)", "may set SEED"),
        ("true \\\n # --lr 1\n --bf16", "line 3, flags stand as a command"),
        ("[ -d absent ] || exit 1", "exits at line 1"),
        ("cd data", "changes to data, which lacks it"),
        ("cd $NO_SUCH_FOLDER", "--set NO_SUCH_FOLDER="),
        ("source /no/conda/etc/profile.d/conda.sh", ""),
        ('eval "$(conda shell.bash hook)"; cd $SLURM_SUBMIT_DIR', ""),
        ("SEED=2; source absent.sh", ""),
    ],
)
def test_what_the_job_may_do_otherwise_is_a_warning(before, words):
    run = read(script(f"{DATA} --seed ${{SEED:-1}} --wandb-exp-name preflight", before))
    assert [(it.code, words in f"{it.message} {it.fix}") for it in run.findings if it.severity != "note"] == [
        ("launch-uncertain", True)
    ] * bool(words)
    assert len(shardlens.step("train.sh", 1).warnings) == bool(words)
    assert "s3cret" not in json.dumps(shardlens.to_json(run))


def test_a_locale_that_may_order_the_sources_otherwise_is_noted():
    for name in ("a.bin", "a.idx"):
        shutil.move(f"data/{name}", f"data/Z{name}")
    config = script("--data-path $(for f in data/*.idx; do echo ${f%.idx}; done) --split 9,1")
    assert ["locale" in "".join(read(config, settings={"LC_ALL": name}).notes) for name in ("C", "en_US")] == [
        False,
        True,
    ]


def test_a_weight_next_to_nothing():
    assert [it.samples for it in read(script("--data-path 1e-320 data/a 1 data/b --split 9,1")).sources] in (
        [0, 160],
        [1, 159],
    )


@pytest.mark.parametrize(
    "launcher",
    [
        "srun --container-mounts=/x:/y,$PWD/data:/mnt/d/",
        "docker run -v $PWD/data:/mnt/d:ro i",
        "apptainer exec -B $PWD/data:/mnt/d i",
    ],
)
def test_a_containers_paths_lead_to_the_mounted_folder(launcher):
    run = read(written(f"{launcher} torchrun pretrain_gpt.py {USUAL} --split 9,1 --data-path /mnt/d/a $W"))
    assert (run.verdict, run.shards[0].path) == ("ok", str(Path("data/a.idx").absolute()))


def test_a_cache_folder_that_is_not_known_is_not_checked():
    run = read(script(f"{DATA} --data-cache-path /scratch/$SLURM_JOB_ID", "#SBATCH -N 1"))
    assert (run.verdict, "SLURM_JOB_ID" in run.not_checked[0]) == ("ok", True)
    assert shardlens.step("train.sh", 1).iterations == (1,)
