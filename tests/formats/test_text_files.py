"""Text inputs, cut into records."""

import bz2
import struct
from pathlib import Path

import pyarrow as pa
import pytest

from shardlens import storage
from shardlens.formats import text_files


def pzstd(content):
    frame = pa.compress(content, "zstd", asbytes=True)
    return struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame


@pytest.mark.parametrize("compress", [lambda content: bz2.compress(content, 1), bz2.compress, pzstd])
def test_compressed_lines_in_several_frames(compress):
    Path("text").write_bytes(compress(b"one\ntwo\n") + compress(b"three\n"))
    parts = text_files.records_of(storage.require("text"), "utf-8")
    assert [line for part in parts for line in part.decoded()] == ["one", "two", "three"]
