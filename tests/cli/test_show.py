"""Which sequences `show` picks."""

import pytest

import shardlens
from shardlens import ShardlensError
from support.shards import write_pair


@pytest.fixture
def twelve():
    return write_pair("twelve", [[number, number + 1] for number in range(12)])


@pytest.mark.parametrize(
    ("seq", "text"),
    [
        (slice(0, 10, 2), "0:10:2"),
        (slice(None, None, 5), "::5"),
        (slice(-5, -1, 3), "-5:-1:3"),
        (slice(9, 99), "9:99:"),
        (slice(-1, None), "-1"),
        (slice(-3, -2), "-3"),
    ],
)
def test_a_range_picks_what_a_list_would(cli, twelve, seq, text):
    expected = list(range(12))[seq]
    assert [sequence.index for sequence in shardlens.show(twelve, seq=seq).sequences] == expected
    printed = cli("show", twelve, f"--seq={text}", "--json").json
    assert [sequence["ids"][0] for sequence in printed["sequences"]] == expected


@pytest.mark.parametrize("seq", [slice(0, 4, 0), slice(4, 0, -1), "0:4:0", "1:2:3:4", "3:3", 12, -13])
def test_a_range_that_picks_nothing_or_runs_backwards_is_refused(twelve, seq):
    with pytest.raises(ShardlensError):
        shardlens.show(twelve, seq=seq)
