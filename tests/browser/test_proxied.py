"""The app in Chromium, through a proxy."""

from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from support import servers
from support.browser import Visitor, running_app
from support.proxy import proxying

pytestmark = pytest.mark.xdist_group("browser")
BASE = "/user/ada@uni.test/app"


@pytest.fixture(scope="module")
def printed():
    with running_app("--base-path", BASE, "--allow-host", "hub.test") as url:
        yield urlsplit(url)


@pytest.mark.parametrize(("strips", "keeps_host"), [(True, True), (False, False)])
def test_links_pages_and_downloads_stay_under_the_base_path(browser, printed, healthy, strips, keeps_host):
    with proxying(printed.port, BASE, strips, keeps_host) as port:
        home, shard = f"http://hub.test:{port}{BASE}/", urlencode({"path": healthy})
        user = Visitor(browser, home, signed_in=False)
        assert user.page.goto(home).status == 403

        user.page.goto(f"{home}decode/?{printed.query}&{shard}&seq=3")
        assert user.sees("Sequence 3 of 120").page.url == f"{home}decode?{shard}&seq=3"
        user.go("Check").sees("Healthy")
        with user.page.expect_download() as download:
            user.page.get_by_role("button", name="Save as a report").click()
        assert healthy.name in Path(download.value.path()).read_text()

        assert [url for url in user.requests if not url.startswith((home, "data:", "blob:"))] == []
        assert {cookie["path"] for cookie in user.page.context.cookies()} == {BASE}
        user.page.context.close()


def test_apps_with_one_port_on_two_nodes_keep_their_own_cookies(browser):
    """One machine can only run them in turn."""
    port, context, cookies = servers.free_port(), browser.new_context(), []
    for _ in range(2):
        with running_app(port=port) as url, proxying(port, "", strips=False, keeps_host=False) as forwarded:
            home = f"http://127.0.0.1:{forwarded}/"
            assert context.request.get(home).status == 403
            context.request.get(f"{home}?{urlsplit(url).query}")
            assert context.request.get(home).status == 200
            cookies.append({(cookie["name"], cookie["value"]) for cookie in context.cookies()})
    context.close()
    assert cookies[0] < cookies[1]
