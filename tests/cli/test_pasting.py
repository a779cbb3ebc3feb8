"""What shardlens tells the user to type goes through a real shell."""

import os
import subprocess
from pathlib import Path

import pytest

from support import texts
from support.doubtful import words
from support.shards import padded, patch, read_pair, write_pair

NAMES = [
    "-dash",
    "two  spaces ",
    'it\'s "so" $(a) `b` \\ !c',
    "line\nbreak\ttab\r\x1b[31m'\\",
    os.fsdecode(b"caf\xe9\xff"),
    "~",
    "~root",
    "[ab]*?{c,d}",
    "2023",
    "0.5 web",
    "数据\u202e\u00a0",
]


def as_bash_reads(line):
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True).stdout
    return [os.fsdecode(word) for word in printed.split(b"\0")[:-1]]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
@pytest.mark.parametrize("place", ["{}", "{}/web"])
def test_the_offered_repair(cli, name, place):
    rows, prefix = texts.documents("gpt2")[:20], Path(place.format(name))
    write_pair(prefix, rows)
    patch(f"{prefix}.bin", 2 * sum(map(len, rows[:5])) + 1, b"", 10**7)
    _, *arguments = as_bash_reads(cli("check", "**").out.splitlines()[-1])
    assert cli(*arguments).status == 0
    assert read_pair(prefix.parent / "repaired" / prefix.name)[0] == rows[:5]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_the_hints_in_errors(cli, name):
    for number in range(2):
        write_pair(f"{name}/part/web{number}", texts.documents("gpt2")[20 * number : 20 * number + 20])
    typed = ["--", f"./{name}" if name.startswith("~") else name]
    (below,) = as_bash_reads(cli("check", *typed).err.rpartition(", give ")[2])
    assert cli("check", below, "--json").json["totals"]["ok"] == 2
    (first,) = as_bash_reads(cli("show", below).err.rpartition("such as ")[2])
    assert cli("show", first, "--json").json["sequences"][0]["ids"] == texts.documents("gpt2")[0]


def test_the_line_that_repeats_a_job(cli):
    write_pair("-a\nb", texts.documents("gpt2")[:20])
    cli("convert", "-o", "out", "--", "-a\nb")
    (line,) = [line for line in cli("jobs").out.splitlines() if "shardlens convert" in line]
    assert cli(*as_bash_reads(line)[1:], "--overwrite").status == 0


def without_index(rows):
    write_pair("a_text_document", rows)
    Path("a_text_document.idx").unlink()


@pytest.mark.parametrize(("pad", "left"), [(0, False), (0, True), (2, False), (2, True), (None, None)])
def test_the_offered_repair_names_what_a_lost_index_held(cli, pad, left):
    documents = [row[-300:] for row in texts.documents("llama2")[:100]]
    rows = [[*row, 5004] for row in words()] if pad is None else padded(documents, pad, 320, left)
    without_index(rows)
    (offer,) = (line for line in cli("check", ".").out.splitlines() if "shardlens repair" in line)
    assert cli(*as_bash_reads(offer)[1:]).status == 0
    assert read_pair("repaired/a_text_document")[0] == rows


def test_no_repair_is_offered_where_nothing_can_stand_in_for_a_lost_index(cli):
    without_index([[*row, *[0] * (20 + number)] for number, row in enumerate(texts.documents("llama2")[:100])])
    printed = cli("check", ".").out
    assert ("shardlens repair" in printed, "--row-length" in printed) == (False, True)


def test_the_offer_for_a_lost_index_and_a_hole_in_cut_data(cli):
    without_index(rows := padded([row[-300:] for row in texts.documents("llama2")[:100]], 0, 320))
    patch("a_text_document.bin", 640 * 80 + 100, b"", 10**7)
    patch("a_text_document.bin", 5120, bytes(4096))
    printed = " ".join(cli("check", ".").out.split())
    assert "Download it again, or drop the sequences touched, if its rows have 320 ids of uint16" in printed
    assert cli("repair", "a_text_document.bin", "-o", "out", "--row-length", "320").status == 0
    found = read_pair("out")[0]
    assert ([row for row in found if row not in rows], len(found) > 65) == ([], True)
