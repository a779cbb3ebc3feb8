import pytest

from support.browser import Visitor, chromium, running_app


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The app's working folder, and its user's."""
    return tmp_path_factory.mktemp("app")


@pytest.fixture(scope="module")
def url(home):
    with running_app(cwd=home) as printed:
        yield printed


@pytest.fixture
def user(browser, url):
    visitor = Visitor(browser, url)
    yield visitor
    visitor.leave()
