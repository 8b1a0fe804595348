"""A real browser for tests of pages: `from support.browser import browser, visit`."""

import os
import shutil

import pytest

from support.servers import require


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = require("chromium", shutil.which("chromium"))
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(
            executable_path=chromium,
            args=["--disable-background-networking"],
            chromium_sandbox=os.geteuid() != 0,  # Chromium's sandbox refuses to start as root
        )
        yield running
        running.close()


@pytest.fixture
def visit(browser):
    """Opens HTML and returns the page, having checked that it is whole, quiet and self-contained."""

    def open_page(html, width=1200):
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        complaints = []
        page.on("request", lambda request: complaints.append(f"fetched {request.url}"))
        page.on("console", lambda message: complaints.append(message.text))
        page.set_content(html)
        assert complaints == []
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].filter(i => !i.naturalWidth).map(i => i.alt)") == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    return open_page
