"""The real app in Chromium."""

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


@contextmanager
def running_app(*words, port=None):
    """Yields the first URL that it printed."""
    with app_process("--port", port or servers.free_port(), *words) as process:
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
        self.expects_refusal = False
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
        expect(self.page.get_by_test_id("stException")).to_have_count(0)
        if not self.expects_refusal:
            expect(self.page.locator(".sl-banner.sl-refusal")).to_have_count(0)
        return self

    def sees(self, text):
        expect(self.page.get_by_test_id("stMain")).to_contain_text(text)
        return self

    def press(self, label):
        self.page.get_by_test_id("stMain").locator("button:visible").filter(has_text=label).first.click()
        return self.settled()

    def go(self, page):
        self.page.get_by_test_id("stSidebarNav").get_by_text(page, exact=True).click()
        expect(self.page.locator("h2").first).to_have_text(page)
        return self.settled()

    def type(self, label, text):
        field = self.page.get_by_test_id("stMain").get_by_label(label, exact=True).first
        field.fill(str(text))
        field.press("Enter")
        return self.settled()

    def pick(self, label, option):
        field = self.page.get_by_test_id("stMain").get_by_role("combobox", name=label).first
        field.click()
        field.fill(option)
        self.page.get_by_role("option", name=option, exact=True).first.click()
        return self.settled()
