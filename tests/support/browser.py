"""The real app in Chromium."""

import csv
import os
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from support import processes, servers

TIMEOUT = int(os.environ.get("SHARDLENS_BROWSER_TIMEOUT_MS", 45_000))
expect.set_options(timeout=TIMEOUT)
# Reports what must never be on a page, for however short a time.
WATCH = """
const seen = new Set();
new MutationObserver(() => {
    const report = (kind, text) => seen.has(text) || (seen.add(text), window.trouble(kind, text));
    document.querySelectorAll('[data-testid=stException]').forEach(it => report('exception', it.textContent));
    document.querySelectorAll('.sl-refusal').forEach(it => report('refusal', it.textContent));
    document.querySelectorAll('.sl-banner, .sl-finding, .sl-faint, .sl-remarks').forEach(
        it => /\\s(--[a-z]|-[ot]\\s)/.test(it.textContent) && report('flag', it.textContent));
}).observe(document, {childList: true, subtree: true});
"""


@contextmanager
def running_app(*words, port=None, **options):
    """Yields the first URL that it printed."""
    with app_process("--port", port or servers.free_port(), *words, **options) as process:
        yield next(line.strip() for line in process.stdout if line.startswith("http"))


@contextmanager
def app_process(*words, **options):
    process = processes.start("app", "--no-browser", *words, stdout=subprocess.PIPE, text=True, **options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path,
            args=[
                "--disable-background-networking",
                "--disable-component-update",
                "--no-proxy-server",
                "--host-resolver-rules=MAP *.test 127.0.0.1",
            ],
        )
        yield browser
        browser.close()


class Visitor:
    def __init__(self, browser, url, scheme="light", signed_in=True):
        self.page = browser.new_context(viewport={"width": 1366, "height": 860}, color_scheme=scheme).new_page()
        self.page.set_default_timeout(TIMEOUT)
        self.home, self.requests = url.partition("?")[0].rstrip("/"), []
        self.expected, self.troubles = [], []
        self.page.expose_function("trouble", lambda kind, text: self.troubles.append((kind, text)))
        self.page.add_init_script(WATCH)
        self.page.on("request", lambda request: self.requests.append(request.url))
        if signed_in:
            self.page.request.get(url)

    def open(self, name="", **params):
        query = {key: value if isinstance(value, list) else str(value) for key, value in params.items()}
        self.page.goto(f"{self.home}/{name}?{urlencode(query, doseq=True)}")
        expect(self.page.locator("h2").first).to_be_visible()
        return self.settled()

    def settled(self):
        self.page.wait_for_timeout(150)
        expect(self.page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
        return self.untroubled()

    def untroubled(self):
        def is_expected(kind, text):
            return kind == "refusal" and any(words in text for words in self.expected)

        unexpected = [trouble for trouble in self.troubles if not is_expected(*trouble)]
        assert not unexpected, unexpected
        return self

    def expects(self, *refusals):
        """Error banners with any of these words."""
        self.expected += refusals
        return self

    @property
    def main(self):
        return self.page.get_by_test_id("stMain")

    def sees(self, text):
        expect(self.main).to_contain_text(text)
        return self.untroubled()

    def sees_no(self, text):
        expect(self.main).not_to_contain_text(text)
        return self.untroubled()

    def field(self, label):
        return self.main.get_by_label(label, exact=True).first

    def tick(self, label):
        self.main.get_by_text(label, exact=True).first.click()
        return self.settled()

    def tick_row(self, row):
        grid = self.main.get_by_test_id("stDataFrame").filter(visible=True).first
        expect(grid.locator("canvas").first).to_be_visible()
        grid.hover(position=(place := {"x": 17, "y": 35 * row + 53}))
        grid.click(position=place, delay=60)
        return self.settled()

    def unfold(self):
        if not self.main.locator("details[open]").filter(has_text="More options").count():
            self.main.get_by_text("More options", exact=True).click()
        return self

    def back(self):
        self.page.go_back()
        return self.settled()

    def table(self, number=0):
        """As its download has it."""
        with self.page.expect_download() as download:
            self.main.get_by_role("button", name="Download CSV").nth(number).click()
        with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def press(self, label):
        self.main.locator("button:visible, a:visible").filter(has_text=label).first.click()
        return self.settled()

    def go(self, page):
        self.page.get_by_test_id("stSidebar").get_by_text(page, exact=True).click()
        expect(self.page.locator("h2").first).to_have_text(page)
        return self.settled()

    def type(self, label, text):
        field = self.field(label)
        field.fill(str(text))
        field.press("Enter")
        return self.settled()

    def pick(self, label, option):
        field = self.main.get_by_role("combobox", name=label).first
        field.click()
        field.fill(option)
        self.page.get_by_role("option", name=option, exact=True).first.click()
        return self.settled()

    def enter(self, label, name):
        """A name that its list lacks."""
        field = self.main.get_by_role("combobox", name=label).first
        field.click()
        field.fill(name)
        self.page.get_by_role("option", name=f"Add: {name}").click()
        return self.settled()

    def leave(self):
        self.untroubled()
        assert [request for request in self.requests if not request.startswith((self.home, "data:", "blob:"))] == []
        self.page.context.close()
