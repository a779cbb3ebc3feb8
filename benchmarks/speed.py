"""Time whole processes beside their peers: python benchmarks/speed.py CORPUS.jsonl WORK_DIR [ROW...]

Each pair runs in turn after a warm-up of the files, and the medians are compared. The outputs are
compared too. WORK_DIR needs about 55 GB; RUNS in the environment sets the number of runs (3).
"""

import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import timeit
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from huggingface_hub import constants

import inputs
from shardlens.shards.ragged import Ragged
from shardlens.tokenizers import locating

SHARDLENS = [sys.executable, "-m", "shardlens"]
PEERS = [sys.executable, str(Path(__file__).with_name("peers.py"))]
# As it is before shardlens turns off the threads of the tokenizers library, which the peers must keep.
_ENVIRONMENT = dict(os.environ)
_SMALL_ALONE = 6  # several, since a stretch that is no prose makes a check try every tokenizer
# A child's peak memory starts from its parent's, so a small process stands between.
_MEASURE = """import os, subprocess, sys, time
start = time.perf_counter()
child = subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "w"), stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024, os.waitstatus_to_exitcode(status))"""


@dataclass(frozen=True)
class Row:
    name: str
    ours: list[str]
    peer: list[str] | None
    agrees: Callable[[], bool]
    before: Callable[[], object] = lambda: None  # each run


def timed(command: list[str], output: str) -> tuple[float, float]:
    measuring = [sys.executable, "-S", "-c", _MEASURE, output, *command]
    seconds, memory, status = subprocess.check_output(measuring, env=_ENVIRONMENT).split()
    if int(status) > 1:
        raise SystemExit(f"{' '.join(command)} ended with {int(status)}")
    return float(seconds), float(memory)


def file_of(name: str) -> str:
    folder = locating.locate(name, download=True)
    return str(next(path for path in (folder / "tokenizer.json", folder / "tokenizer.model") if path.exists()))


def same(first: str, second: str) -> Callable[[], bool]:
    return lambda: filecmp.cmp(first, second, shallow=False)


def printed(key: str) -> object:
    return json.loads(Path("ours.txt").read_text())[key]


class Bench:
    def __init__(self, corpus: Path) -> None:
        self.corpus = str(corpus)

    @cached_property
    def texts(self) -> list[str]:
        return inputs.texts_of(Path(self.corpus))

    @cached_property
    def opt(self) -> Ragged:
        return inputs.encoded("opt", self.texts)

    def large(self, name: str, size: float, packed: bool = False) -> str:
        if not Path(f"{name}.idx").exists():
            inputs.write_large(Path(name), self.opt, int(size), packed)
        timed(["cat", f"{name}.bin", f"{name}.idx"], os.devnull)
        return name

    def start(self) -> Iterator[Row]:
        numpy = [sys.executable, "-c", "import numpy"]
        for flag in ("--help", "--version"):
            yield Row(flag, [*SHARDLENS, flag], numpy, lambda: "shardlens" in Path("ours.txt").read_text())
        for path in inputs.write_small(Path("small"), self.opt, 1000)[:_SMALL_ALONE]:
            ours = [*SHARDLENS, "check", str(path), "--json"]
            yield Row(f"check 1MB, {path.name}", ours, numpy, lambda: printed("verdict") == "ok")

    def many(self) -> Iterator[Row]:
        inputs.write_small(Path("small"), self.opt, 1000)
        ours, peer = ([*SHARDLENS, "check", path, "--json"] for path in ("small", self.large("1GB", 1e9)))
        yield Row("check 1,000 shards of 1MB", ours, peer, lambda: printed("verdict") == "ok")

    def check(self) -> Iterator[Row]:
        for name, size, flags in (("8GB", 8e9, []), ("8GB", 8e9, ["--quick"]), ("800MB", 8e8, [])):
            ours = [*SHARDLENS, "check", self.large(name, size), "--json", *flags]
            yield Row(
                " ".join(["check", *flags, name]),
                ours,
                ["cat", f"{name}.bin", f"{name}.idx"],
                lambda: printed("verdict") == "ok",
            )

    def labels(self) -> Iterator[Row]:
        """The smallest shows what the start takes."""
        for name, size in (("1GB", 1e9), ("10GB", 1e10), ("5MB", 5e6)):
            inputs.write_labelled(folder := Path(f"arrow-{name}"), self.opt, int(size))
            timed(peer := [*PEERS, "maxima", str(folder)], os.devnull)
            ours = [*SHARDLENS, "check", str(folder), "--json"]
            yield Row(f"check {name} of Arrow with labels", ours, peer, lambda: printed("verdict") == "ok")

    def search(self) -> Iterator[Row]:
        ours = [*SHARDLENS, "search", self.large("8GB", 8e9), "the return value of", "--json"]
        yield Row("search 8GB", ours, ["cat", "8GB.bin", "8GB.idx"], lambda: bool(printed("count")))

    def convert(self) -> Iterator[Row]:
        for name, size in (("4GB", 4e9), ("400MB", 4e8)):
            ours = [*SHARDLENS, "convert", self.large(name, size), "-o", "out/a", "--format", "datatrove"]
            yield Row(
                f"convert {name}",
                ours,
                ["cp", "--reflink=never", f"{name}.bin", "peer/a"],
                same("out/a.ds", "peer/a"),
            )

    def overlap(self) -> Iterator[Row]:
        """The items are from a tenth of the corpus, and the data is the rest. The peer is given its text."""
        known = [text for number, text in enumerate(self.texts) if number % 10]
        inputs.write_items(Path("items.jsonl"), self.texts[::10], known, 10_000)
        inputs.write_pair(Path("known"), rows := inputs.encoded("opt", known))
        os.makedirs("known-text", exist_ok=True)
        for half in (0, 1):
            lines = (json.dumps({"text": text}) + "\n" for text in known[half::2])
            Path(f"known-text/{half}.jsonl").write_text("".join(lines))

        def finds_the_known() -> bool:
            return (
                len(
                    {it["item"] for it in json.loads(Path("ours.txt").read_text())["matches"]}
                    & {*range(0, 10_000, 100)}
                )
                > 90
            )

        for times in (1, 10, 100):
            if not Path(f"{(name := 'known' if times == 1 else f'known-{times}')}.idx").exists():
                inputs.write_large(Path(name), rows, times * rows.values.nbytes, packed=False)
            ours = [*SHARDLENS, "overlap", name, "--with", "items.jsonl", "--json", "--limit", "2000"]
            peer = [*PEERS, "decontaminate", "known-text", "items.jsonl", "peer"] if times == 1 else None
            yield Row(f"overlap, {times * len(rows.values):,} tokens", ours, peer, finds_the_known)

    def select(self) -> Iterator[Row]:
        for name, size in (("400MB", 4e8), ("4GB", 4e9)):
            source = self.large(name, size)

            def has_the_same_documents(source: str = source) -> bool:
                return b"same-documents" in subprocess.check_output([*SHARDLENS, "diff", source, "out/a"])

            ours = [*SHARDLENS, "select", source, "-o", "out/a", "--shuffle"]
            peer = ["cp", "--reflink=never", f"{name}.bin", "peer/a"]
            yield Row(f"select --shuffle {name}", ours, peer, has_the_same_documents)

    def retokenize(self) -> Iterator[Row]:
        inputs.write_pair(Path("opt"), self.opt)
        flags = ["-o", "out/a", "--from", "opt", "--to", "llama2"]
        peer = [*PEERS, "retokenize", "opt", str(locating.locate("opt", True)), file_of("llama2"), "peer/a"]
        yield Row("retokenize", [*SHARDLENS, "retokenize", "opt", *flags], peer, same("out/a.bin", "peer/a"))
        tenfold = self.large("tenfold", 10 * self.opt.values.nbytes)
        yield Row(
            "retokenize, ten times the input",
            [*SHARDLENS, "retokenize", tenfold, *flags],
            None,
            Path("out/a.idx").exists,
        )

    def _tokenize(self, corpus: str, *flags: str) -> list[str]:
        return [*SHARDLENS, "tokenize", "megatron", "--input", corpus, "-o", "out/a", *flags]

    def tokenize(self) -> Iterator[Row]:
        peer = [*PEERS, "datatrove", self.corpus, file_of("gpt2"), "peer"]
        pairs = [same(f"out/a_text_document.{half}", f"peer/00000_tokens.{half}") for half in ("bin", "idx")]
        yield Row(
            "tokenize gpt2",
            self._tokenize(self.corpus, "-t", "gpt2", "--append-eod"),
            peer,
            lambda: all(pair() for pair in pairs),
        )
        plain = self._tokenize(self.corpus, "-t", str(Path(file_of("gpt2")).parent), "--append-eod")
        yield Row(
            "tokenize, a fine-tune's copy of gpt2",
            self._tokenize(self.corpus, "-t", inputs.write_tuned(Path("tuned"), file_of("gpt2")), "--append-eod"),
            [word.replace("out/a", "peer/a") for word in plain],
            same("out/a_text_document.bin", "peer/a_text_document.bin"),
        )
        Path("tenfold.jsonl").write_bytes(Path(self.corpus).read_bytes() * 10)
        yield Row(
            "tokenize gpt2, ten times the input",
            self._tokenize("tenfold.jsonl", "-t", "gpt2"),
            None,
            Path("out/a_text_document.idx").exists,
        )

    def reference(self) -> Iterator[Row]:
        for name, dtype, kind in (
            ("yuan2", "int32", "SentencePiece"),
            ("t5", "uint16", "HuggingFace"),
            ("smollm2", "uint16", "HuggingFace"),
        ):
            ours = self._tokenize(
                self.corpus,
                "-t",
                name,
                "--tokenizer-type",
                f"{kind}Tokenizer",
                "--tokenizer-hf-no-include-special-tokens",
            )
            yield Row(
                f"tokenize {name}",
                ours,
                [*PEERS, "batch", self.corpus, file_of(name), dtype, "peer/a"],
                same("out/a_text_document.bin", "peer/a"),
            )

    def compare(self) -> Iterator[Row]:
        lines = (line.strip() for text in self.texts for line in text.splitlines())
        Path("lines.txt").write_text("\n".join(filter(None, lines)), encoding="utf-8")

        def agrees() -> bool:
            return printed("identical") == int(Path("peer.txt").read_text())

        ours = [*SHARDLENS, "compare", "opt", "llama2", "--input", "lines.txt", "--json"]
        yield Row("compare", ours, [*PEERS, "two_engines", "lines.txt", file_of("opt"), file_of("llama2")], agrees)
        ours = [
            *SHARDLENS,
            "parity",
            "-i",
            "lines.txt",
            "--model",
            file_of("llama2"),
            "--overwrite",
            "--json",
        ]
        yield Row("parity", ours, [*PEERS, "two_engines", "lines.txt", file_of("llama2"), "spm_parity.json"], agrees)

    def dataset(self) -> Iterator[Row]:
        """Not processes: `open_dataset` on 20 million sequences, beside the trainers' way of reading them."""
        import shardlens

        path, count = self.large("20GB", 20_480_000_000, packed=True), 20_000_000
        rows = np.random.default_rng(0).integers(count, size=20_000).tolist()
        start = time.perf_counter()
        data = shardlens.open_dataset(path)
        data.sequences[count // 2]
        print(f"| open_dataset and one read | {time.perf_counter() - start:.2f} s | | | | |")
        ids, lengths = np.memmap(f"{path}.bin", "<u2", "r"), np.memmap(f"{path}.idx", "<i4", "r", 34, count)
        pointers = np.memmap(f"{path}.idx", "<i8", "r", 34 + 4 * count, count)
        readers = (data.sequences.__getitem__, lambda row: np.array(ids[pointers[row] // 2 :][: lengths[row]]))
        agrees = all(np.array_equal(readers[0](row), readers[1](row)) for row in rows)
        ours, peer = (timeit.timeit(partial(deque, map(read, rows), 0), number=1) / len(rows) for read in readers)
        times = f"{ours * 1e6:.0f} µs | {peer * 1e6:.0f} µs | {ours / peer:.2f}"
        print(f"| random read, beside memmap | {times} | | {'yes' if agrees else 'NO'} |", flush=True)
        yield from ()

    def step(self) -> Iterator[Row]:
        """The first query builds the indexes of all 20 sources, which the later ones find in the cache."""
        script, cache = inputs.write_run(Path("run"), self.opt), Path("cache").resolve()
        _ENVIRONMENT.setdefault("HF_HOME", constants.HF_HOME)  # or it would move with the cache
        _ENVIRONMENT["XDG_CACHE_HOME"] = str(cache)

        def query(iteration: int) -> list[str]:
            return [*SHARDLENS, "step", str(script), str(iteration), "--json"]

        def agrees() -> bool:
            return len(json.loads(Path("ours.txt").read_text())["steps"][0]["samples"]) == inputs.RUN_BATCH

        yield Row("step, first query", query(41_230), None, agrees, partial(shutil.rmtree, cache, ignore_errors=True))
        yield Row("step, a later query", query(97_000), None, agrees)
        ours = [*SHARDLENS, "preflight", str(script), "--quick", "--json"]
        yield Row(
            "preflight --quick", ours, None, lambda: printed("samples") == inputs.RUN_ITERATIONS * inputs.RUN_BATCH
        )

    def app(self) -> Iterator[Row]:
        """Not processes: the calls behind the pages, in a server that has read the index."""
        import shardlens
        from shardlens.commands.lengths import length_distributions

        views: dict[str, Callable[[str, int], object]] = {
            "first verdict": lambda path, turn: shardlens.check(path, quick=True),
            "next sequence": lambda path, turn: shardlens.show(
                path, ["opt", "llama2"], seq=turn * 40, with_tokens=True
            ),
            "length plot": lambda path, turn: [length_distributions(path, of) for of in ("sequences", "documents")],
        }
        paths = [self.large("20GB", 20_480_000_000, packed=True), self.large("1MB", 1e6, packed=True)]
        for name, view in views.items():
            times: list[list[float]] = [[], []]
            for turn in range(12):
                for path, seconds in zip(paths, times, strict=True):
                    start = time.perf_counter()
                    view(path, turn)
                    seconds.append(time.perf_counter() - start)
            large, small = (statistics.median(seconds[1:]) for seconds in times)
            print(
                f"| app, {name}: 20 GB beside 1 MB | {large * 1e3:.0f} ms | "
                f"{small * 1e3:.0f} ms | {large / small:.2f} | | |",
                flush=True,
            )
        yield from ()


def measure(row: Row, runs: int) -> None:
    ours, peer = [], []
    for _ in range(runs):
        for folder in ("out", "peer"):
            shutil.rmtree(folder, ignore_errors=True)
        os.mkdir("peer")
        row.before()
        os.sync()  # so that no run pays for the writes of the one before
        ours.append(timed(row.ours, "ours.txt"))
        os.sync()
        peer += [timed(row.peer, os.devnull if row.peer[0] == "cat" else "peer.txt")] if row.peer else []
    seconds, memory = statistics.median(time for time, _ in ours), max(memory for _, memory in ours)
    beside = f"{(other := statistics.median(time for time, _ in peer)):.2f} s | {seconds / other:.3f}" if peer else "|"
    print(
        f"| {row.name} | {seconds:.2f} s | {beside} | {memory / 1e6:.0f} MB | {'yes' if row.agrees() else 'NO'} |",
        flush=True,
    )


if __name__ == "__main__":
    bench = Bench(Path(sys.argv[1]).resolve())
    os.makedirs(sys.argv[2], exist_ok=True)
    os.chdir(sys.argv[2])
    print("| work | shardlens | peer | ratio | peak memory | outputs agree |")
    for group in sys.argv[3:] or (
        "start",
        "many",
        "check",
        "labels",
        "search",
        "convert",
        "overlap",
        "select",
        "retokenize",
        "tokenize",
        "reference",
        "compare",
        "dataset",
        "step",
        "app",
    ):
        for row in getattr(bench, group)():
            measure(row, int(os.environ.get("RUNS", 3)))
