"""A file with no header is read as ids only on evidence, and whatever is ids has it."""

import bz2
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import shardlens
from support import texts
from support.shards import faults, joined

RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. В чащах юга жил бы цитрус? Да, но фальшивый!"
LANGUAGES = {
    "russian": RUSSIAN,
    "french": "Où est passé l'été ? Dès Noël, un zéphyr haï me vêt de glaçons würmiens, et je dîne d'exquis rôtis.",
    "japanese": "いろはにほへと、ちりぬるを。私は東京でコーヒーを飲みながら、古い本を読みました。",
    "korean": "다람쥐 헌 쳇바퀴에 타고파. 오늘은 날씨가 좋아서 공원에 산책을 갔습니다 🙂",
    **dict(zip(("chinese", "arabic", "hindi", "turkish"), texts.OTHER_LANGUAGES, strict=True)),
}


def paragraphs(language, rng):
    if language == "english":
        return [text.encode("ascii", "ignore").decode() for text in texts.prose()[:60]]
    line = " ".join(LANGUAGES.values()) if language == "mixed" else LANGUAGES[language]
    return ["".join(line[start : start + 14] for start in rng.integers(0, len(line), 40)) for _ in range(60)]


def gpt2(count=60_000):
    return np.resize(joined(texts.documents("gpt2")), count)


def byte_ids(language, rng, mark=256, offset=0):
    return np.array(joined([*(byte + offset for byte in text.encode()), mark] for text in paragraphs(language, rng)))


def zipf(rng, size):
    return rng.permutation(size)[np.minimum(rng.zipf(1.2, 50_000), rng.integers(1, size, 50_000))]


def padded(pad):
    return np.array(joined([*row[:9], *[pad] * 2039] for row in texts.documents("gpt2")[:200]))


IDS = {
    "characters": lambda rng: np.unique(list("".join(texts.prose()[:60])), return_inverse=True)[1],
    "code points with a mark": lambda rng: joined([*map(ord, text), 0] for text in paragraphs("chinese", rng)),
    **{f"bytes of {name}": lambda rng, name=name: byte_ids(name, rng) for name in ("english", *LANGUAGES)},
    "bytes of russian, unmarked": lambda rng: list("\n".join(paragraphs("russian", rng)).encode()),
    "bytes of french, unmarked": lambda rng: list("\n".join(paragraphs("french", rng)).encode()),
    "one long text as bytes": lambda rng: [*"".join(texts.prose()).encode("ascii", "ignore"), 256],
    "byt5": lambda rng: byte_ids("chinese", rng, 1, 3),
    "eight codebooks": lambda rng: (rng.integers(0, 1024, (5000, 8)) + 1024 * np.arange(8)).ravel(),
    "codes after a text vocabulary": lambda rng: rng.integers(32_000, 33_024, 40_000),
    "codes among the ideographs": lambda rng: rng.integers(20_000, 28_192, 40_000),
    "codes among the weights": lambda rng: rng.integers(15_000, 16_024, 40_000),
    "codebook by codebook": lambda rng: (rng.integers(0, 2048, (16, 700)) + 2048 * np.arange(16)[:, None]).ravel(),
    **{
        f"uniform under {size}": lambda rng, size=size: rng.integers(0, size, 40_000)
        for size in (2, 5, 256, 300, 1024, 32_000, 50_257, 60_000, 64_000, 65_000)
    },
    **{f"shuffled vocabulary of {size}": lambda rng, size=size: zipf(rng, size) for size in (512, 8000, 65_536)},
    **{f"{count} tokens": lambda rng, count=count: gpt2(count) for count in (1, 5, 24, 40, 300)},
    "40 uniform": lambda rng: rng.integers(0, 50_257, 40),
    "a count": lambda rng: np.arange(30_000),
    **{f"padded with {pad}": lambda rng, pad=pad: padded(pad) for pad in (0, 50_256)},
}


@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
@pytest.mark.parametrize("name", IDS)
def test_ids_of_any_kind_open(name, dtype):
    ids = np.array(IDS[name](np.random.default_rng(0)), dtype)
    ids.tofile("data.bin")
    read = shardlens.open_dataset("data.bin")[0]
    assert read.tobytes() == ids.tobytes()
    assert read.dtype == dtype or len(ids) < 24 or name == "uniform under 2"


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: byte_ids("english", rng, 0),
        lambda rng: byte_ids("russian", rng, 255),
        lambda rng: byte_ids("chinese", rng, 1, 3),
        IDS["characters"],
        IDS["uniform under 5"],
    ],
)
def test_ids_of_one_byte_open_where_that_can_be_told(make):
    ids = make(np.random.default_rng(0))
    ids.astype("u1").tofile("data.bin")
    assert shardlens.open_dataset("data.bin")[0].tolist() == ids.tolist()


@pytest.mark.parametrize("dtype", ["<u2", "<u4"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda ids, rng: ids.byteswap().tobytes(),
        lambda ids, rng: ids.tobytes()[1:],
        lambda ids, rng: ids.tobytes()[:50_001] + ids.tobytes()[50_002:],
        lambda ids, rng: bytes(90_000) + ids.tobytes()[90_000:],
        lambda ids, rng: bytes(ids.nbytes),
        lambda ids, rng: ids.tobytes() + rng.bytes(ids.nbytes),
        lambda ids, rng: ids.tobytes().replace(b"\n", b"\r\n"),
    ],
)
def test_damaged_ids_get_a_verdict(damage, dtype):
    Path("data.bin").write_bytes(damage(gpt2().astype(dtype), np.random.default_rng(0)))
    assert faults(shardlens.check("data.bin", "gpt2"))


def bfloat16(values):
    return (values.astype("<f4").view("<u4") >> 16).astype("<u2")


def tone(rng, loudness):
    time = np.arange(60_000)
    return loudness * (0.6 * np.sin(time / 9) + 0.3 * np.sin(time / 23.7) + rng.normal(0, 0.02, len(time)))


def picture(rng, channels):
    rows, columns = np.mgrid[:200, :300]
    waves = [120 + 100 * np.sin(rows / 17 + columns / (9 + 5 * n)) + rng.normal(0, 3, rows.shape) for n in range(3)]
    return np.dstack([*waves, np.full(rows.shape, 255)][:channels]).astype("u1")


WEIGHTS = {
    "normal": lambda rng: rng.normal(0, 0.02, 60_000),
    "unit": lambda rng: rng.normal(0, 1, 60_000),
    "positive": lambda rng: rng.random(60_000),
}
FLOATS = {"float64": np.float64, "float32": np.float32, "float16": np.float16, "bfloat16": bfloat16}
OTHERS = {
    **{f"{size} random bytes": (lambda rng, size=size: rng.bytes(size), "random") for size in (100, 999, 9999, 10**6)},
    "deflate": (lambda rng: zlib.compress("".join(texts.prose()).encode()), "compressed"),
    "headless bzip2": (lambda rng: bz2.compress("".join(texts.prose()).encode())[20:], "compressed"),
    **{
        f"{spread} {name}": (lambda rng, draw=draw, cast=cast: cast(draw(rng)), "floating-point")
        for spread, draw in WEIGHTS.items()
        for name, cast in FLOATS.items()
    },
    "widened bfloat16": (lambda rng: bfloat16(WEIGHTS["normal"](rng)).astype("<u4") << 16, "floating-point"),
    "ids as floats": (lambda rng: gpt2().astype("<f4"), "floating-point"),
    "int8 weights": (lambda rng: rng.normal(0, 20, 60_000).astype("i1"), "--dtype"),
    **{f"pcm at {n}": (lambda rng, n=n: tone(rng, n).astype("<i2"), "PCM") for n in (200, 8000, 32_000)},
    "pcm hiss": (lambda rng: rng.normal(0, 3000, 60_000).astype("<i2"), "PCM"),
    **{f"{n} channels": (lambda rng, n=n: picture(rng, n), "--dtype") for n in (1, 3, 4)},
    "json array": (lambda rng: json.dumps(gpt2().tolist()).encode(), "JSON"),
    "json rows": (lambda rng: json.dumps(texts.documents("gpt2")[:9], indent=1).encode(), "JSON"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_bytes_get_no_verdict(cli, name):
    make, words = OTHERS[name]
    Path("data.bin").write_bytes(bytes(make(np.random.default_rng(0))))
    outcome = cli("check", "data.bin")
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


OFFSETS = {
    "a few documents": lambda rng: np.cumsum([0, *map(len, texts.documents("gpt2")[:13])]),
    "ends only": lambda rng: np.cumsum(rng.integers(1, 2000, 300_000)),
    "many empty documents": lambda rng: np.cumsum(rng.integers(0, 900, 5000) * (rng.random(5000) < 0.2)),
    "sentences": lambda rng: np.cumsum(rng.integers(1, 3, 5000)),
    "equal rows": lambda rng: np.arange(0, 2048 * 9000, 2048),
    "books": lambda rng: np.cumsum(rng.integers(70_000, 900_000, 2000)),
    "starts and ends": lambda rng: np.repeat(np.cumsum(rng.integers(1, 2000, 500)), 2)[1:],
}


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("name", OFFSETS)
def test_a_table_of_offsets_gets_no_verdict(cli, name, dtype):
    offsets = OFFSETS[name](np.random.default_rng(0))
    offsets.astype(dtype).tofile("data.bin")
    outcome = cli("check", "data.bin")
    assert (outcome.status, outcome.out, "table of offsets" in outcome.err) == (2, "", True)
    assert shardlens.open_dataset("data.bin", dtype=dtype).tokens == len(offsets)


def test_offsets_beside_their_ids(cli):
    Path("data").mkdir()
    gpt2().astype("<u2").tofile("data/train.bin")
    np.arange(0, 60_001, 500, dtype="<u8").tofile("data/offsets.bin")
    report = shardlens.check("data")
    assert (report.verdict, len(report.shards), "table of offsets" in report.skipped[0].reason) == ("ok", 1, True)
    Path("data/offsets.bin").rename("data/train.idx")
    for path in ("data", "data/train.bin"):
        outcome = cli("check", path)
        assert (outcome.status, ".idx is a bare table of offsets" in outcome.err) == (2, True)


RISING_IDS = {
    "a short count": lambda rng: np.arange(100),
    "a long count": lambda rng: np.arange(5, 60_000),
    "a count between marks": lambda rng: [1, *range(100, 900), 50_256],
    "a count after a mark": lambda rng: [50_256, *range(900)],
    "a count that starts again": lambda rng: np.arange(400_000) % 50_257,
    "a few, padded": lambda rng: [13, 262, 290, 318, 1169, 2159, 15_496, *[50_256] * 1017],
    "a few, padded on the left": lambda rng: [*[0] * 1017, 13, 262, 290, 318, 1169, 2159, 15_496],
    "one id": lambda rng: [7] * 500,
    "32 codebooks": lambda rng: (rng.integers(0, 1024, (500, 32)) + 1024 * np.arange(32)).ravel(),
}


@pytest.mark.parametrize("dtype", ["<u2", "<u4", "<i8"])
@pytest.mark.parametrize("name", RISING_IDS)
def test_ids_that_rise_are_not_taken_for_offsets(name, dtype):
    ids = np.array(RISING_IDS[name](np.random.default_rng(0)), dtype)
    ids.tofile("data.bin")
    assert shardlens.open_dataset("data.bin")[0].tobytes() == ids.tobytes()


def test_ids_of_one_byte_that_cannot_be_told_open_once_that_is_stated():
    ids = np.random.default_rng(0).permutation(256)[IDS["characters"](None)]
    ids.astype("u1").tofile("data.bin")
    with pytest.raises(shardlens.ShardlensError, match="--dtype uint8"):
        shardlens.check("data.bin")
    assert shardlens.check("data.bin", dtype="uint8").totals["tokens"] == len(ids)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("language", ["english", "mixed", *LANGUAGES])
def test_wide_text_is_not_ids(language, encoding):
    Path("data.bin").write_bytes("\r\n".join(paragraphs(language, np.random.default_rng(0))).encode(encoding))
    with pytest.raises(shardlens.ShardlensError, match=f"{encoding[:6].upper()} text"):
        shardlens.check("data.bin")


@pytest.mark.parametrize("command", ["show", "stats", "identify", "convert -o out", "repair -o out"])
def test_every_command_refuses_until_the_dtype_is_stated(cli, command):
    Path("data.bin").write_bytes(np.random.default_rng(0).bytes(20_000))
    assert "random-looking" in cli(*command.split(), "data.bin").err
    assert shardlens.open_dataset("data.bin", dtype="uint16").tokens == 10_000


def test_wide_text_with_a_byte_order_mark_may_have_a_few_control_characters():
    Path("data.bin").write_bytes("\x1f".join(paragraphs("english", None)[:9]).encode("utf-16"))
    with pytest.raises(shardlens.ShardlensError, match="UTF-16 text"):
        shardlens.check("data.bin")


def test_masks_positions_and_offsets_beside_an_array_of_ids():
    Path("data").mkdir()
    ids = gpt2()[: 20 * 1024].reshape(20, 1024)
    np.save("data/train_no_mask.npy", ids)
    np.save("data/attention_mask_train.npy", np.ones_like(ids))
    np.save("data/train_position_ids_0.npy", np.tile(np.arange(1024), (20, 1)))
    np.save("data/corpus.jsonl.idx.npy", np.cumsum(np.random.default_rng(0).integers(50, 9000, 500)))
    report = shardlens.check("data")
    assert (report.verdict, len(report.shards), len(report.skipped)) == ("ok", 1, 3)


def test_the_evidence_for_narrow_ids_that_also_read_as_small_wide_ones():
    np.random.default_rng(0).integers(4, size=9000).astype("<u2").tofile("a.bin")
    (note,) = (found for found in shardlens.check("a.bin").findings if found.code == "no-index")
    assert "the two halves of each value are alike" in note.message
