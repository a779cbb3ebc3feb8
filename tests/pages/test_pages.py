"""Every page renders without a browser, and refuses only what it has to."""

from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from support import texts
from support.shards import patch

FOLDER = Path(__file__).parents[2] / "pages"
PAGES = sorted(path.stem for path in FOLDER.glob("[a-z]*.py"))
TAKE_NO_SHARD = {"compare", "jobs", "parity", "tokenize", "vocabulary"}
REFUSE = {
    "": set(),
    "healthy": set(),
    "cut": {"convert", "retokenize"},
    "lfs.bin": set(PAGES) - TAKE_NO_SHARD - {"check"},
    "absent": set(PAGES) - TAKE_NO_SHARD,
}


def rendered(page, **params):
    app = AppTest.from_string("import app; app.main()", default_timeout=90).run().switch_page(FOLDER / f"{page}.py")
    app.query_params.update(params)
    assert not app.run().exception
    assert app.header[0].value == page.title()
    return app


def refusals(app):
    return [body for element in app.main.get("html") if "sl-banner sl-refusal" in (body := element.proto.body)]


@pytest.mark.parametrize("page", PAGES)
def test_no_state_gives_an_exception_or_a_needless_error(page, healthy):
    texts.reference("opt")
    Path("lfs.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    for state, refusing in REFUSE.items():
        if state == "cut":
            patch("healthy.bin", 9001, b"", 10**7)
        shard = {"path": {"cut": "healthy"}.get(state, state), "q": "the", "output": "out", "seq": "x"}
        tokenizers = {"to": "opt", "with": "gpt2", "b": "gpt2"}
        shown = refusals(rendered(page, **tokenizers, **(shard if state else {})))
        assert bool(shown) == (page in refusing), (state, shown)
