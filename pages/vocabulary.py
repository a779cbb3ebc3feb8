import streamlit as st

import shardlens
from pages import _inputs, _widgets
from shardlens import VocabResult


def show_written(result: VocabResult) -> None:
    unknown = "" if result.unknown_share is None else f"; {result.unknown_share:.3%} of the text's tokens are unknown"
    _widgets.banner("ok", f"Wrote {result.pieces:,} pieces{unknown}", "\n".join([*result.files, *result.notes]))


def check_and_repair() -> None:
    file = _inputs.path("vocab.txt", "file", shards_only=False, placeholder="The file that your loader stumbles over")
    if not file:
        _widgets.banner(
            "note",
            "Choose a vocabulary file.",
            "KeyError: '[UNK]', although grep finds [UNK] in the file? This is the place.",
        )
        return
    report = shardlens.vocab_check(file)
    title = {"ok": "Healthy", "warning": "Usable, with warnings", "broken": "Broken"}[report.verdict]
    _widgets.banner(report.verdict, title, f"{report.pieces:,} pieces")
    for number, found in enumerate(report.findings):
        _widgets.finding(found, f"fix {number}")
    if action := next((found.action for found in report.findings if found.action), None):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            output, overwrite = (
                _inputs.text("Write the repaired file to", "output", str(action.options["output"])),
                st.checkbox("Replace it"),
            )
            wanted = st.button("Write it", type="primary")
        if wanted:
            show_written(shardlens.vocab_repair(file, output, overwrite=overwrite))


def train() -> None:
    source = _inputs.path("Text", "input", shards_only=False, placeholder="A text file, a folder of them, or a glob")
    with st.container(horizontal=True):
        output = _inputs.text("Output folder", "output")
        size, frequency = (
            _inputs.number("Vocabulary size", "vocab_size", 30_000),
            _inputs.number("Minimum frequency", "min_frequency", 2, 0),
        )
        alphabet = _inputs.number("Alphabet limit", "limit_alphabet", 10_000)
    with st.container(horizontal=True, gap="medium"):
        lowercase, strip_accents = (
            _inputs.switch("Lowercase", "lowercase"),
            _inputs.switch("Strip accents", "strip_accents"),
        )
        keep_controls, keep_chinese = (
            _inputs.switch("Keep control characters", "raw"),
            _inputs.switch("Keep Chinese words together", "together"),
        )
        overwrite = st.checkbox("Replace existing files")
    if st.button("Train", type="primary", icon=":material/play_arrow:", disabled=not (source and output)):
        result = _widgets.awaited(
            "Training:",
            object(),
            lambda progress: shardlens.vocab_train(
                source,
                output,
                vocab_size=size or 30_000,
                min_frequency=frequency or 0,
                limit_alphabet=alphabet or 10_000,
                lowercase=lowercase,
                strip_accents=strip_accents,
                clean_text=not keep_controls,
                chinese_chars=not keep_chinese,
                overwrite=overwrite,
                progress=progress,
            ),
        )
        show_written(result)


_widgets.header("Vocabulary", "Check, repair or train a WordPiece vocab.txt.")
if _inputs.choice("Task", "task", ["Check and repair", "Train"], label_visibility="collapsed") == "Train":
    train()
else:
    check_and_repair()
