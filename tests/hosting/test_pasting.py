from pathlib import Path

import pytest

from shardlens.hosting.pasting import as_words, paths_in, words_in


@pytest.mark.parametrize(
    ("pasted", "paths"),
    [
        ('"/my data/a.idx"', ["/my data/a.idx"]),
        ("‘/my data/a.idx’ ", ["/my data/a.idx"]),
        (r"/my\ data/a.idx", ["/my data/a.idx"]),
        ('"/my data"/*.bin', ["/my data/*.bin"]),
        ('"a.idx",', ["a.idx"]),
        ("['a.idx', 'b.idx']", ["a.idx", "b.idx"]),
        ("file:///my%20data/a.idx", ["/my data/a.idx"]),
        ("--data-path 0.5 'my a' 0.5 b", ["0.5 'my a' 0.5 b"]),
        ('"0.5 a 0.5 b"', ["0.5 a 0.5 b"]),
        ("/ada's data/bob's.bin", ["/ada's data/bob's.bin"]),
        ("/my data/a", ["/my data/a"]),
        ("[ab].bin", ["[ab].bin"]),
        ("  ", []),
    ],
)
def test_paths_as_people_paste_them(pasted, paths):
    assert paths_in(pasted) == paths


def test_a_file_may_really_have_quotes_in_its_name():
    Path('"a"').touch()
    assert paths_in('"a"') == ['"a"']


@pytest.mark.parametrize("words", [["text"], ["my key", "a,b", "c"], [",=", '"=x']])
def test_words_come_back_from_their_field(words):
    assert words_in(as_words(words)) == words
