"""Opening a report in headless Chromium."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def chromium():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=found, args=QUIET) as browser:
        yield browser


def open_report(browser, path, width=1300, view="", **options):
    """The page once its charts are drawn, and all that it got wrong: errors, dialogs, requests."""
    page, problems = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options), []
    page.on("console", lambda message: message.type in ("error", "warning") and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda request: request.url.startswith((path.as_uri(), "data:")) or problems.append(request.url))
    page.goto(path.as_uri() + view)
    page.wait_for_selector("body.ready")
    return page, problems
