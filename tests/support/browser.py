"""The real app in Chromium."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support import processes, servers

TIMEOUT = int(os.environ.get("SHARDLENS_BROWSER_TIMEOUT_MS", 45_000))
expect.set_options(timeout=TIMEOUT)


@contextmanager
def running_app(*words, port=None):
    """Yields the URL that it printed."""
    process = processes.start(
        "app",
        "--port",
        port or servers.free_port(),
        "--no-browser",
        *words,
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        yield next(line.strip() for line in process.stdout if line.startswith("http"))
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
            executable_path=path, args=["--disable-background-networking", "--disable-component-update"]
        )
        yield browser
        browser.close()


class Visitor:
    def __init__(self, browser, url, scheme="light"):
        self.page = browser.new_context(viewport={"width": 1366, "height": 860}, color_scheme=scheme).new_page()
        self.page.set_default_timeout(TIMEOUT)
        self.home, self.requests = f"http://{urlsplit(url).netloc}", []
        self.expects_refusal = False
        self.page.on("request", lambda request: self.requests.append(request.url))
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
