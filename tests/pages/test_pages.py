"""Every page renders without a browser: empty, and with a healthy, a broken and an absent shard."""

from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from support.shards import patch

FOLDER = Path(__file__).parents[2] / "pages"


@pytest.mark.parametrize("page", sorted(path.name for path in FOLDER.glob("[a-z]*.py")))
def test_no_state_gives_an_exception(page, healthy):
    Path("lfs.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    for state in ("", "healthy", "cut", "lfs.bin", "absent"):
        if state == "cut":
            patch("healthy.bin", 9001, b"", 10**7)
        app = AppTest.from_string("import app; app.main()", default_timeout=90).run().switch_page(FOLDER / page)
        app.query_params.update(
            {"path": {"cut": "healthy"}.get(state, state), "q": "the", "output": "out", "seq": "x"} if state else {}
        )
        assert not app.run().exception
        assert app.header[0].value == page.removesuffix(".py").title()
