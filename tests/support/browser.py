"""A real Chromium. Set EDGEINFER_SCREENSHOTS to a folder to keep a picture of each page that is audited."""

import contextlib
import os

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import program

# Chromium looks up its maker's hosts at every start unless nothing resolves.
_HOSTS = "MAP mainsail.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
OFFLINE = [f"--host-resolver-rules={_HOSTS}", "--disable-quic", "--disable-gpu"]
PHONE, DESKTOP = {"width": 375, "height": 740}, {"width": 1200, "height": 900}
_HURRY = "{const now = performance.now.bind(performance); performance.now = () => 4 * now();}"  # so pages ask sooner
_PATIENCE = int(os.environ.get("EDGEINFER_PAGE_SECONDS", 90)) * 1000
expect.set_options(timeout=_PATIENCE)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        yield browser
        browser.close()


@contextlib.contextmanager
def new_page(browser, origin, hurries=True):
    """With cookies of its own. No script may fail, and nothing may be fetched from anywhere else."""
    context, faults = browser.new_context(viewport=PHONE, has_touch=True), []
    context.add_init_script(_HURRY * hurries)
    context.set_default_timeout(_PATIENCE)
    context.on("weberror", lambda error: faults.append(str(error.error)))
    context.on("request", lambda request: origin in request.url or faults.append(request.url))
    yield context.new_page()
    context.close()
    assert [fault for fault in faults if not fault.startswith("data:")] == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def keep_picture(page, name):
    """Of what is in sight."""
    if folder := os.environ.get("EDGEINFER_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


def audit(page, name):
    """On a phone in the light, and on a desktop in the dark: it fits, and axe-core finds nothing serious."""
    before, folder = page.viewport_size, os.environ.get("EDGEINFER_SCREENSHOTS")
    looks = [(PHONE, "light"), (DESKTOP, "dark"), *[(PHONE, "dark"), (DESKTOP, "light")] * bool(folder)]
    if not page.evaluate("'axe' in window"):
        page.evaluate(Axe().axe_script)
    for number, (size, scheme) in enumerate(looks):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        only = {"runOnly": ["color-contrast"]} if number else {}
        found = page.evaluate(
            "options => axe.run({...options, resultTypes: ['violations']}).then(r => r.violations)", only
        )
        serious = [(one["id"], one["nodes"][0]["html"]) for one in found if one["impact"] in ("serious", "critical")]
        assert serious == []
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        if folder:
            page.wait_for_timeout(700)
            page.screenshot(path=f"{folder}/{name}-{size['width']}-{scheme}.png", full_page=True)
    page.set_viewport_size(before)
    page.emulate_media(color_scheme="light")
