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
    """Return the page once its charts are drawn, and a list that collects its errors, dialogs and requests."""
    page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
    problems = []

    def on_console(message):
        if message.type in ("error", "warning"):
            problems.append(message.text)

    def on_dialog(dialog):
        problems.append(dialog.message)
        dialog.dismiss()

    def on_request(request):
        if not request.url.startswith((path.as_uri(), "data:")):
            problems.append(request.url)

    page.on("console", on_console)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", on_dialog)
    page.on("request", on_request)
    page.goto(path.as_uri() + view)
    page.wait_for_selector("body.ready")
    return page, problems
