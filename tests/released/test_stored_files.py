"""What users stored with a release still verifies, lists, counts as finished and resumes."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

import shardlens
from shardlens.formats import text_files
from shardlens.transforms import convert, export, repair, retokenize
from support.releases import JOBS, words_of
from support.shards import faults, patch

pytestmark = pytest.mark.usefixtures("release")


def contents(folder):
    """Of the outputs, without the records beside them."""
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if ".shardlens" not in path.name}


@pytest.mark.parametrize("job", [job for job in JOBS if not job.startswith("export")])
def test_manifests_verify(job):
    assert faults(shardlens.check(f"finished/{job}")) == []


def test_a_manifest_still_shows_a_changed_id():
    patch("finished/convert/x.bin", 100, b"\x21\x00")
    assert faults(shardlens.check("finished/convert")) == ["checksum-mismatch"]


@pytest.mark.parametrize("job", JOBS)
def test_a_finished_job_is_listed_and_left_alone(cli, job):
    (stored,), before = shardlens.list_jobs(f"finished/{job}"), contents(f"finished/{job}")
    assert stored.status == "done"
    outputs = cli(*words_of(job, "finished"), "--json").json["outputs"]
    assert [(output["path"], output["status"]) for output in outputs] == [
        (output.path, "finished") for output in stored.result.outputs
    ]
    assert contents(f"finished/{job}") == before
    assert [found.id for found in shardlens.list_jobs(f"finished/{job}")] == [stored.id]


@pytest.mark.parametrize("how", ["again", "resume"])
@pytest.mark.parametrize("job", JOBS)
def test_an_interrupted_job_resumes_to_the_same_bytes(cli, monkeypatch, tmp_path, job, how):
    folder, expected = Path("interrupted", job).absolute(), contents(f"finished/{job}")
    (stored,) = shardlens.list_jobs(folder)
    assert (stored.status, contents(folder)) == ("interrupted", {})
    if how == "resume":
        monkeypatch.chdir(tmp_path)
    outcome = cli(
        *(words_of(job, "interrupted") if how == "again" else ["jobs", "resume", stored.id, "--folder", folder])
    )
    assert "Resumed" in outcome.out, outcome.err
    assert contents(folder) == expected
    assert [(found.id, found.status) for found in shardlens.list_jobs(folder)] == [(stored.id, "done")]


@pytest.mark.parametrize("job", JOBS)
def test_a_count_of_parts_is_not_taken_in_parts_of_another_size(cli, monkeypatch, job):
    for module in (convert, export, repair, retokenize):
        monkeypatch.setattr(module, "PART_TOKENS", 300)
    monkeypatch.setattr(text_files, "PART_BYTES", 300)
    assert "Resumed" in cli(*words_of(job, "interrupted")).out
    assert contents(f"interrupted/{job}") == contents(f"finished/{job}")


def test_a_stored_export_is_not_finished_under_another_dtype(cli):
    assert "other inputs or options" in cli(*words_of("export", "finished"), "--source-dtype", "int16").err
    assert "other inputs or options" in cli(*words_of("export-dtype", "finished")[:-2]).err


def test_an_output_that_lost_its_labels_is_left_alone_with_a_note(cli):
    words, before = words_of("convert-columns", "finished"), contents("finished/convert-columns")
    result = cli(*words, "--json").json
    assert [output["status"] for output in result["outputs"]] == ["finished"]
    assert any("earlier release" in note and "--overwrite" in note for note in result["notes"])
    assert contents("finished/convert-columns") == before
    assert cli(*words, "--overwrite").status == 0
    assert pq.read_table("finished/convert-columns/x.parquet").to_pydict() == pq.read_table(words[1]).to_pydict()
    assert "earlier release" not in cli(*words).out


def test_a_job_that_was_losing_its_labels_starts_afresh(cli):
    words = words_of("convert-columns", "interrupted")
    assert "Resumed" not in cli(*words).out
    assert pq.read_table("interrupted/convert-columns/x.parquet").to_pydict() == pq.read_table(words[1]).to_pydict()
