"""Print what `compare` and `parity` found."""

from dataclasses import replace

from shardlens import Comparison, Verification, wording
from shardlens.cli import terminal
from shardlens.cli.flags import Call, Json
from shardlens.cli.terminal import say
from shardlens.commands.compare import Example, Loss

# As much as fits a screen; --json has it all.
_EXAMPLES, _CHARACTERS, _TOKENS = 3, 60, 12


def _print_example(title: str, example: Example) -> None:
    say(f'{title}: "{wording.one_line(example.text[:_CHARACTERS])}"', indent=2)
    spans = replace(example, pieces_a=example.pieces_a[:_TOKENS], pieces_b=example.pieces_b[:_TOKENS]).spans
    for side, span, ids in zip("AB", spans, (example.a, example.b), strict=True):
        say(f"{side}  {wording.one_line(span)}  {list(ids[:_TOKENS])}", indent=4)


def _place(found: Example | Loss) -> str:
    return f"line {found.line:,}" + (f" of {wording.one_line(found.file)}" if found.file else "")


def _print_encodings(found: Comparison) -> None:
    say(
        (f"{wording.count(found.lines, 'line')}: ", "bold"),
        f"{found.identical:,} identical, {found.ambiguous:,} ambiguous, {found.different:,} different",
    )
    for side in "ab":
        name, losses = getattr(found, side).name, found.round_trip_losses[side]
        say(
            f"{side.upper()} ({name}): {found.tokens_per_byte[side]} tokens per byte, {losses:,} don't round-trip",
            indent=2,
        )
    for cause, count in found.causes.items():
        say()
        say((f"{cause}: {wording.count(count, 'line')}", "yellow"))
        for example in [example for example in found.examples if example.cause == cause][:_EXAMPLES]:
            _print_example(_place(example), example)
    for side in "ab":
        for loss in found.round_trip_causes.get(side, ()):
            say()
            say((f"round trip under {side.upper()}, {loss.cause}: {wording.count(loss.lines, 'line')}", "yellow"))
            say(_place(loss), indent=2)
            for title, excerpt in (("in ", loss.text), ("out", loss.decoded)):
                say(f'{title}  "{wording.one_line(excerpt)}"', indent=4)


def compare(call: Call[Comparison], input: str | None = None, text: str | None = None, json: Json = False) -> None:
    found = call()
    terminal.notes(found.warnings)
    if json:
        terminal.print_json(found)
        return
    say((found.answer, "bold"))
    pieces = "Pieces: {shared:,} shared ({moved:,} of them moved), {only_a:,} only in A, {only_b:,} only in B."
    say(pieces.format(**found.vocabulary))
    say()
    rows = ([name, value, found.b.facts()[name]] for name, value in found.a.facts().items())
    terminal.table(["", f"A: {found.a.name}", f"B: {found.b.name}"], rows)
    if probes := [probe for probe in found.probes if probe.cause not in found.causes]:
        say()
        say(("Test texts that they encode differently", "yellow"))
        for probe in probes:
            _print_example(probe.cause, probe)
    if input or text:
        say()
        _print_encodings(found)


def parity(call: Call[Comparison], json: Json = False) -> int:
    """Exits with 1 if any line is encoded differently."""
    found = call()
    terminal.notes(f"Wrote {file}" for file in found.files)
    if json:
        terminal.print_json(found)
    else:
        _print_encodings(found)
    return 1 if found.different else 0


def verify_engine(call: Call[Verification], json: Json = False) -> int:
    """It takes a minute or two. Exits with 1 if the tokenizer has to keep its own engine."""
    found = call()
    terminal.notes(found.notes)
    if json:
        terminal.print_json(found)
    else:
        say((found.answer, "green" if found.agrees else "yellow"), ". ", found.reason)
        say(f"The result is kept in {found.file}", wrap=False)
    return 0 if found.agrees else 1


PRINTERS = {"compare": compare, "parity": parity, "verify-engine": verify_engine}
