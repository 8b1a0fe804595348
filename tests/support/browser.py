"""A real browser for tests of pages: `from support.browser import browser, visit`."""

import os
import shutil

import pytest

from support.servers import require

# Text that is too small, labels of an axis that overlap, and tables that do not fit a phone.
_UNREADABLE = """() => {
    const faults = [], all = (selector, within = document) => [...within.querySelectorAll(selector)];
    for (const each of all("figure *")) {
        const size = parseFloat(getComputedStyle(each).fontSize);
        if (each.textContent && size < 11) faults.push(`${size}px: ${each.textContent}`);
    }
    for (const axis of all(".across, .down")) {
        const boxes = all(":scope > span", axis).map(s => s.getBoundingClientRect()).filter(b => b.width);
        boxes.slice(1).forEach((b, at) => {
            const a = boxes[at];
            if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
                faults.push(`overlap: ${axis.textContent}`);
        });
    }
    for (const table of innerWidth < 760 ? all(".scroll") : [])
        if (table.scrollWidth > table.clientWidth) faults.push(`cut off: ${table.textContent}`);
    return faults;
}"""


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
    """Opens HTML and returns the page, having checked that it is self-contained, and reads on a phone too."""

    pages = []

    def open_page(html, width=1200):
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True)
        pages.append(page)
        complaints = []
        page.on("request", lambda request: complaints.append(f"fetched {request.url}"))
        page.on("console", lambda message: complaints.append(message.text))
        page.set_content(html)
        assert complaints == []
        assert page.locator("script").count() == 0
        for each in sorted({1200, 390, width}, key=lambda other: other == width):
            page.set_viewport_size({"width": each, "height": 900})
            assert page.evaluate(_UNREADABLE) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= each
        return page

    yield open_page
    for page in pages:
        page.close()
