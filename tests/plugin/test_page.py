"""In a real Chromium. Set EDGEINFER_SCREENSHOTS to a folder to keep pictures of each step."""

import contextlib
import itertools
import os

import pytest
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.octoprint import USER, long_job
from playwright.sync_api import expect, sync_playwright

from edgeinfer.sources.images import decode
from tests.support.octoprint import PluginRig
from tests.support.programs import program

# Chromium looks up its maker's hosts at every start unless nothing resolves.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--disable-gpu"]
expect.set_options(timeout=90_000)


def keep(page, name):
    if folder := os.environ.get("EDGEINFER_SCREENSHOTS"):
        page.wait_for_timeout(2500)
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=OFFLINE)
        page = browser.new_context(viewport={"width": 1100, "height": 1000}).new_page()
        page.set_default_timeout(90_000)
        yield page
        browser.close()


def test_wizard_print_alert_false_alarm_resume(page, footage, tmp_path):
    errors = []
    page.on("pageerror", lambda error: errors.append(str(error)))
    with contextlib.closing(PluginRig(tmp_path, SnapshotServer(footage.showing_healthy()), {"interval": 0.2})) as rig:
        rig.connect()
        assert rig.ready()["action"] == "warn"
        page.goto(rig.url)
        page.fill("#login-user", USER)
        page.fill("#login-password", rig.password)
        page.click("#login-button")

        page.locator("#wizard_plugin_edgeinfer_link a").click()
        wizard = page.locator("#wizard_plugin_edgeinfer")
        expect(wizard).to_contain_text("The camera works.")
        wizard.get_by_role("button", name="Run the test pause").click()
        expect(wizard).to_contain_text("The printer says that it is paused")
        keep(page, "wizard")
        wizard.get_by_role("button", name="It stopped safely").click()
        expect(wizard).to_contain_text("The test pause is confirmed.")
        rig.wait_for_state("Operational")
        page.locator("#wizard_dialog .button-finish").click()
        expect(page.locator("#wizard_dialog")).to_be_hidden()

        page.evaluate("location.hash = '#tab_plugin_edgeinfer'")
        tab = page.locator("#tab_plugin_edgeinfer")
        expect(tab).to_contain_text("On a failure it will pause the print.")
        rig.camera.picture = itertools.chain(footage.healthy[10:], itertools.cycle(footage.failed)).__next__
        rig.start_print(long_job())
        expect(tab.locator(".ei-alert")).to_contain_text("edgeinfer paused the print")
        expect(page.locator(".ui-pnotify-title").last).to_have_text("edgeinfer paused the print")
        keep(page, "tab")

        phone = page.context.new_page()
        phone.set_viewport_size({"width": 375, "height": 740})
        phone.goto(f"{rig.url}/plugin/edgeinfer/")
        phone.get_by_role("button", name="False alarm").click()
        expect(phone.locator("body")).to_contain_text("Taught from your feedback")
        assert phone.evaluate("document.documentElement.scrollWidth") <= 375
        keep(phone, "phone")
        phone.close()

        tab.get_by_role("button", name="Resume").click()
        rig.wait_for_state("Printing")
        rig.frames_pass(8)
        expect(tab.locator("[data-ref=state]")).to_have_text("Watching")
        expect(page.locator(".ui-pnotify-title", has_text="edgeinfer")).to_have_count(0)
        rig.camera.picture = footage.showing_healthy()
        tab.get_by_role("button", name="Undo").click()
        expect(tab).to_contain_text("Your feedback teaches the detector.")

        rig.call("/api/settings", {"plugins": {"classicwebcam": {"flipH": True}}})
        tab.get_by_role("button", name="Draw an area to ignore").click()
        stage = tab.locator("[data-ref=stage]")
        size = stage.bounding_box()
        stage.drag_to(
            stage, source_position={"x": 2, "y": 2}, target_position={"x": size["width"] / 4, "y": size["height"] / 2}
        )
        expect(tab.get_by_role("button", name="Ignore nothing")).to_be_visible()
        assert rig.call("/api/settings")["plugins"]["edgeinfer"]["ignore"] == [
            pytest.approx([0.75, 0, 1, 0.5], abs=0.02)
        ]
        rig.call("/api/settings", {"plugins": {"classicwebcam": {"rotate90": True}}})
        rig.frames_pass(2)
        assert decode(rig.session.get(f"{rig.url}/plugin/edgeinfer/picture").content).shape == (320, 240, 3)

        page.evaluate("OctoPrint.coreui.viewmodels.settingsViewModel.show('#settings_plugin_edgeinfer')")
        page.select_option("#edgeinfer_action", "cancel")
        expect(page.get_by_text("A cancelled print cannot be resumed")).to_be_visible()
        keep(page, "settings")
        page.select_option("#edgeinfer_action", "pause")
        page.fill("#edgeinfer_model", "<b id=injected>model</b>")
        page.locator("[data-test-id=settings-save]").click()
        expect(tab).to_contain_text("No model '<b id=injected>model</b>'")
        assert page.locator("#injected").count() == 0
        assert rig.state() == "Printing"
    assert errors == []
