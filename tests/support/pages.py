"""An owner's first evening with the dashboard, in order. The same tests run wherever it is mounted.

A module that runs them has a `mount` fixture: a printer that is not ready yet, its camera, and a page's address.
"""

import itertools
import re
import time
import zipfile
from urllib.parse import parse_qs, urlsplit

import pytest
from edgeinfer_export.demo.loopback import wait_for
from playwright.sync_api import expect

from edgeinfer.dashboard import routes  # noqa: F401  it fills the table
from edgeinfer.dashboard.deployment import Role
from edgeinfer.dashboard.table import LINK, ROUTES
from edgeinfer.records.history import History
from edgeinfer.watch import links
from tests.support.browser import DESKTOP, PHONE, audit, button, chromium, new_page
from tests.support.mosquitto import Mosquitto
from tests.support.programs import ROOT
from tests.support.servers import web_hook

HONEYCOMB = ROOT.parent / "shared/data/prints/sequences/honeycomb"
HONEYCOMB_ONSET = 58
NAME, FILE = "Ender <b id=injected>", "<img id=injected src=x>.gcode"
OPEN_TO_ALL = {"/assets/<file>", "/api/session"}
WILL_PAUSE = "On a failure it will pause the print."


def section(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title))


def go(page, tab):
    page.get_by_role("navigation").get_by_role("link", name=tab).click()
    expect(page.get_by_role("navigation").get_by_role("link", name=tab)).to_have_attribute("aria-current", "page")


def save(page, **values):
    """Settings that share a form."""
    for name, value in values.items():
        field = page.locator(f"#setting-{name}")
        field.evaluate("field => field.closest('details')?.setAttribute('open', '')")
        field.set_checked(value) if isinstance(value, bool) else field.fill(str(value))
    form = page.locator("form").filter(has=field)
    button(form, "Save").click()
    expect(form.locator("> [role=status]")).to_have_text(re.compile("Saved|Nothing was changed"))
    return form


def goes_on(mount):
    """The printer does, and the watch has seen it."""
    mount.wait_for("printing")
    wait_for("the watch", lambda: (live := mount.get("live"))["printer"] == "printing" and not live["holds"])


def drag(page, *shares):
    stage = page.locator(".stage")
    size = stage.bounding_box()
    start, end = ({"x": x * size["width"], "y": y * size["height"]} for x, y in (shares[:2], shares[2:]))
    stage.drag_to(stage, source_position=start, target_position=end)


class PageTests:
    @pytest.fixture(scope="class")
    @classmethod
    def browser(cls):
        with chromium() as browser:
            yield browser

    @pytest.fixture(scope="class")
    @classmethod
    def page(cls, browser, mount):
        with new_page(browser, mount.origin) as page:
            yield page

    @pytest.fixture(scope="class")
    @classmethod
    def hook(cls):
        answers = [200]
        with web_hook(lambda: answers[0]) as (url, heard):
            yield url, heard, answers

    @pytest.fixture(scope="class")
    @classmethod
    def broker(cls, tmp_path_factory):
        broker = Mosquitto(tmp_path_factory.mktemp("broker") / "mosquitto")
        address = broker.ask_for("me", "hunter2")
        broker.start()
        yield address
        broker.stop()

    def test_logged_out_it_is_a_login_form_that_leads_back(self, page, mount):
        assert page.goto(f"{mount.url}#setup").status == 403
        mount.log_in(page, wrongly=True)
        expect(page.get_by_text("password is wrong")).to_be_visible()
        audit(page, "login")
        mount.log_in(page)
        mount.name_the_printer(page)
        expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
        expect(section(page, "1. Printer")).to_contain_text(mount.at_first)

    def test_the_material_changes_only_when_it_is_saved(self, page, mount):
        material = section(page, "3. What you print")
        material.get_by_label("Food paste").check()
        expect(button(material, "Save")).to_be_visible()
        assert mount.settings()["material"] == "filament"
        button(material, "Discard").click()
        expect(material.get_by_label("Filament")).to_be_checked()

    def test_a_refused_value_changes_nothing_and_is_named_beside_its_field(self, page, mount):
        form = save(page, hold=45, sensitivity=7)
        expect(form.locator(".field", has_text="Sensitivity")).to_contain_text("give a number from 0 to 1")
        assert mount.settings()["hold"] == 60
        button(form, "Discard").click()
        save(page, frame_seconds=30)
        save(page, interval=0.3)
        assert (mount.settings()["frame_seconds"], mount.settings()["interval"]) == (30, 0.3)

    def test_a_notification_url_is_tested_and_never_saved_over_a_good_one(self, page, mount, hook):
        (url, heard, answers), notifications = hook, section(page, "5. Notifications")
        notifications.get_by_label("Add a notification URL").fill(f"{url}/hunter2")
        button(page, "Add and test").click()
        expect(notifications.locator(".service")).to_contain_text("A test was sent.")
        assert heard[-1]["title"] == "edgeinfer: a test"
        notifications.get_by_label("Add a notification URL").fill("ntfy.sh/topic")
        button(page, "Add and test").click()
        expect(notifications).to_contain_text("This is not a notification URL")
        assert [one["shown"] for one in mount.settings()["notify"]] == ["json://..."]
        answers[0] = 500
        button(page, "Test URL 1").click()
        expect(notifications.locator(".service")).to_contain_text("The service cannot be reached")
        answers[0] = 200
        save(page, notify_prints=True, page_url=f"{mount.origin}/#setup")  # in OctoPrint, the links need more

    def test_the_broker_shows_a_wrong_password_and_then_that_it_is_connected(self, page, mount, broker):
        mqtt = section(page, "MQTT")
        save(page, mqtt=broker, mqtt_username="me", mqtt_password="wrong")
        expect(mqtt).to_contain_text("refuses the user name or password")
        expect(button(mqtt, "Save anyway")).to_be_visible()
        assert mount.settings()["mqtt"] is None
        save(page, mqtt_password="hunter2")
        expect(mqtt).to_contain_text("The saved broker is connected.")
        expect(mqtt).not_to_contain_text("refuses")
        assert "hunter2" not in f"{mount.settings()}{mount.get('live')}{page.content()}"

    def test_without_a_camera_the_test_pause_has_a_caveat(self, page, mount, footage):
        mount.camera.picture = lambda: None
        expect(section(page, "4. Test pause")).to_contain_text("It cannot see, so it would never pause by itself.")
        mount.camera.picture = footage.showing_healthy()
        expect(section(page, "2. Camera")).to_contain_text("The camera works.")
        expect(section(page, "2. Camera").locator("img").first).to_be_visible()

    def test_the_printer_can_be_made_ready_meanwhile_and_the_message_then_goes(self, page, mount):
        button(page, "Run the test pause").click()
        expect(section(page, "4. Test pause")).to_contain_text(mount.not_ready)
        mount.make_ready()
        expect(section(page, "4. Test pause")).not_to_contain_text(mount.not_ready)
        mount.start_print(FILE)

    def test_a_double_click_on_confirm_is_no_error_and_the_settings_then_say_pause(self, page, mount):
        test = section(page, "4. Test pause")
        expect(test).to_contain_text("On a failure it will only warn")
        expect(test.get_by_label("Only warn")).to_be_checked()
        button(page, "Run the test pause").click()
        expect(test).to_contain_text("The printer says that it is paused")
        mount.wait_for("paused")
        audit(page, "setup")
        test.get_by_role("button", name="It stopped safely").dblclick()
        expect(test.get_by_label("Pause", exact=True)).to_be_checked()
        expect(test).to_contain_text("The test pause is confirmed.")
        assert mount.post("test-pause", step="confirm").ok
        goes_on(mount)
        expect(page.locator(".outlook")).to_contain_text(WILL_PAUSE)
        expect(test.locator(".bad:visible")).to_have_count(0)

    def test_the_owners_own_pause_does_not_bring_back_confirm(self, page, mount):
        mount.press_pause()
        expect(page.locator(".outlook")).to_contain_text("paused by somebody else")
        expect(page.get_by_role("button", name="It stopped safely")).to_have_count(0)
        go(page, "Live")
        button(page, "Resume").click()
        goes_on(mount)

    def test_it_does_not_promise_a_pause_while_muted_or_blind(self, page, mount, footage):
        outlook = page.locator(".outlook")
        button(page, "Mute for this print").click()
        expect(outlook).to_have_text("It would do nothing, because it is muted until this print ends.")
        button(page, "Unmute").click()
        expect(outlook).to_have_text(WILL_PAUSE)
        mount.camera.picture = lambda: None
        expect(outlook).to_contain_text("It would not notice a failure")
        mount.camera.picture = footage.showing_healthy()
        expect(outlook).to_have_text(WILL_PAUSE)
        expect(page.locator(".chart .gap").first).to_be_visible()
        assert page.locator(".chart .scores").get_attribute("d").count("M") >= 2

    def test_areas_are_drawn_and_removed_one_at_a_time(self, page, mount):
        boxes = [(0.02, 0.02, 0.2, 0.3), (0.8, 0.02, 0.98, 0.2)]
        for number, box in enumerate(boxes, 1):
            button(page, "Draw an area to ignore").click()
            drag(page, *box)
            expect(button(page, f"Remove ignored area {number}")).to_be_visible()
        button(page, "Draw the print area").click()
        drag(page, 0.1, 0.1, 0.9, 0.95)
        expect(button(page, "Remove print area")).to_be_visible()
        mount.audit(page, "live")
        button(page, "Remove ignored area 1").dblclick()
        expect(button(page, "Remove ignored area 2")).to_have_count(0)
        live = mount.get("live")
        assert live["ignore"] == [pytest.approx(boxes[1], abs=0.02)]
        assert live["area"] == pytest.approx([0.1, 0.1, 0.9, 0.95], abs=0.02)
        for name in ("Remove ignored area 1", "Remove print area"):
            button(page, name).click()
            expect(button(page, name)).to_have_count(0)

    def test_changing_the_lift_neither_restarts_the_detector_nor_wipes_the_chart(self, page, mount):
        before = mount.get("live")["print"]
        go(page, "Set-up")
        save(page, lift=12)
        after = wait_for("frames", lambda: (now := mount.get("live")["print"])["seconds"] > before["seconds"] and now)
        assert (after["id"], after["blind"], after["points"][0][0]) == (before["id"], before["blind"], 0)
        assert mount.settings()["lift"] == 12
        button(page, "Undo the last change").click()
        expect(page.locator("#setting-lift")).to_have_value("10")

    def test_when_the_login_ends_it_does_not_say_that_nothing_is_watched(self, page, mount):
        go(page, "Live")
        expect(page.locator(".status")).to_contain_text(mount.file_as_shown)
        assert page.locator("#injected").count() == 0
        ended = page.get_by_role("heading", name="Your login has ended")
        wait_for("the form", lambda: page.context.clear_cookies() or ended.is_visible())  # an answer may renew them
        assert "Not watching" not in page.content()
        mount.log_in(page)
        expect(page.locator(".status .state")).to_have_text("Watching")

    def test_on_a_desktop_a_failure_is_paused_resumed_and_then_said_to_be_ignored(self, page, mount, footage):
        page.set_viewport_size(DESKTOP)
        mount.camera.picture = footage.showing_failed()
        expect(page.locator(".entry")).to_contain_text("edgeinfer paused the print")
        mount.wait_for("paused")
        expect(page.get_by_role("progressbar", name="Evidence so far")).to_have_attribute("aria-valuenow", "100")
        mount.audit(page, "paused")
        button(page, "Resume").dblclick()
        goes_on(mount)
        assert mount.post("command", command="resume").ok
        expect(page.locator(".status")).to_contain_text("A place is ignored because")
        expect(page.locator(".status")).to_have_attribute("data-state", "warning")
        expect(page.locator(".box.excused").first).to_be_visible()
        mount.audit(page, "ignoring")
        expect(page.locator(".status .bad:visible")).to_have_count(0)
        page.set_viewport_size(PHONE)

    def test_the_start_and_the_end_of_a_print_are_told(self, page, mount, hook):
        mount.end_print()
        summary = wait_for("the summary", lambda: [one for one in hook[1] if "was cancelled" in one["title"]])[0]
        assert re.search(r"watched for .* min.*, blind for .*, 1 alert\.", summary["message"]), summary["message"]
        assert [one["message"] for one in hook[1] if "watching this" in one["title"]] == [
            f"{mount.file_as_shown} is being watched."
        ]
        expect(page.locator(".status")).not_to_contain_text("is ignored")

    def test_a_print_is_marked_and_exported_and_taught_from_and_that_is_undone(self, page, mount):
        go(page, "Prints")
        page.locator("a.print").click()
        expect(page.locator(".entry")).to_contain_text("edgeinfer paused the print")
        record = mount.get("print", id=mount.get("prints")["prints"][0]["id"])
        onset = next(at for at, one in enumerate(record["frames"]) if one["seconds"] >= min(record["alerts"].values()))
        page.get_by_label("Frame", exact=True).fill(str(onset))
        button(page, "It failed from this frame on").click()
        expect(page.get_by_text(f"Marked failed from frame {onset + 1} on.")).to_be_visible()
        mount.audit(page, "print")
        assert mount.get("print-timelapse", id=record["id"]).startswith(b"GIF")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export").click()
        assert download.value.suggested_filename.endswith(f"-{record['id']}.zip")
        with zipfile.ZipFile(download.value.path()) as export:
            assert re.search(r"\n[\d.]+,+\r\n", export.read("scores.csv").decode())  # the gap
            assert sum(name.endswith(".jpg") for name in export.namelist()) == len(record["frames"]) + 1
        page.get_by_role("link", name="Teach from it").click()
        button(page, "Teach from 1 marked print").click()
        expect(page.get_by_role("row", name="Good frames called failed")).to_contain_text(
            re.compile(r"(\d+ of \d+){2}")
        )
        assert mount.get("live")["model"].endswith("taught")
        mount.audit(page, "prints")
        button(page, "Undo the last teaching").click()
        expect(page.get_by_text("Nothing is taught.")).to_be_visible()
        assert mount.get("live")["model"] == "con4vit"

    def test_on_a_phone_a_real_failure_is_paused_and_resumed_from_its_link(self, browser, page, mount, hook, footage):
        """With rendered footage, where the real print is not there."""
        frames = [file.read_bytes() for file in sorted(HONEYCOMB.glob("*.jpg"))] or footage.jpegs
        onset = HONEYCOMB_ONSET if HONEYCOMB.is_dir() else footage.onset
        frames, onset = frames[mount.skipped_frames :], onset - mount.skipped_frames
        earlier = self.link_in(hook)
        assert mount.post("settings", values={"interval": 0.02}).ok
        mount.camera.picture = itertools.chain(frames, itertools.cycle(frames[-10:])).__next__
        mount.start_print("second.gcode")
        go(page, "Live")
        expect(page.locator(".outlook")).to_contain_text("edgeinfer has paused the print.")
        mount.wait_for("paused")
        assert mount.get("live")["alerts"][0]["frame"] >= onset - 6
        assert mount.post("settings", values={"interval": 0.3}).ok
        link = wait_for("the link", lambda: (found := self.link_in(hook)) != earlier and found)
        with new_page(browser, mount.origin) as stranger:
            stranger.goto(earlier)
            expect(stranger.get_by_text("This alert is over.")).to_be_visible()
            for command in ("resume", "cancel", "mute", "false_alarm", "skip"):
                assert (
                    mount.post("link", who=None, query=parse_qs(urlsplit(earlier).query), command=command).status_code
                    == 400
                )
            stranger.goto(link)
            offered = ["Resume", "Skip a part", "I have seen it", "False alarm", "Cancel the print"]
            expect(stranger.locator(".big button")).to_have_text(offered)
            expect(stranger.get_by_text(f"{mount.file_as_shown}, at ")).to_be_visible()
            for picture in ("The frame that raised", "A close-up", "The minutes before", "picture now"):
                expect(stranger.get_by_role("img", name=picture).first).to_be_visible()
            button(stranger, "Skip a part").tap()
            expect(stranger.locator(".plate .bad")).to_contain_text(re.compile("exclude_object|label"))
            button(stranger, "Back").tap()
            button(stranger, "I have seen it").tap()
            expect(stranger.get_by_text("you will not be reminded")).to_be_visible()
            button(stranger, "Cancel the print").tap()
            expect(stranger.get_by_text("A cancelled print cannot be resumed.")).to_be_visible()
            mount.audit(stranger, "link")
            assert mount.get("live")["printer"] == "paused"
            button(stranger, "No").click()
            button(stranger, "False alarm").click()
            expect(stranger.get_by_text("whatever looks like it in later prints")).to_be_visible()
            button(stranger, "Yes, false alarm").click()  # a second tap so soon could count as a double one
            expect(stranger.get_by_text("You marked it a false alarm")).to_be_visible()
            button(stranger, "Resume").tap()
            goes_on(mount)
            expect(stranger.get_by_text("The print was resumed. This alert is over.")).to_be_visible()
            assert stranger.goto(link[:-1]).status == 403
            expect(stranger.get_by_role("heading", name="This link does not work")).to_be_visible()
        button(page, "Undo").click()
        mount.end_print()

    @staticmethod
    def link_in(hook):
        notice = [one for one in hook[1] if "is failing" in one["title"]][-1]
        assert notice["attachments"][0]["mimetype"] == "image/jpeg"
        return notice["message"].split()[-1]

    def test_every_route_refuses_those_whom_it_is_not_for(self, mount, hook, monkeypatch):
        [token] = parse_qs(urlsplit(self.link_in(hook)).query)["t"]
        name, alert, expiry, signature = token.split(".")
        with monkeypatch.context() as patch:
            patch.setattr(links, "LIFETIME", -1)
            old = links.Links(NAME, history := History(mount.data / "history.sqlite")).url("", alert).partition("=")[2]
            history.close(5)
        later, other = f"{int(time.time()) + 10**6:x}", "0" * len(alert)
        altered = [f"{name}.{other}.{expiry}.{signature}", f"{name}.{alert}.{later}.{signature}", f"00{token}", ""]
        elsewhere = [
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
        ]
        assert {route.rule for route in ROUTES if route.needs == Role.STRANGER} == OPEN_TO_ALL
        for route in ROUTES:

            def is_refused(who, token=token, headers=None, route=route):
                path, query = route.rule.replace("<file>", "app.js")[1:], {"watch": NAME, "t": token}
                return mount.request(who, route.method, path, query, {}, headers).status_code == 403

            assert route.method == "GET" or route.needs == LINK or route.needs >= Role.OPERATOR
            if route.needs == LINK:
                assert not is_refused(None), route
                assert all(is_refused(who, one) for one in (old, *altered) for who in (None, "owner")), route
            else:
                assert is_refused(None) == (route.rule not in OPEN_TO_ALL), route
                assert is_refused("viewer") == (route.needs > Role.VIEWER), route
                assert route.needs < Role.OWNER or is_refused(mount.less_than_owner), route
            if not route.page:
                assert all(is_refused("owner", headers=one) for one in elsewhere), route
            if route.method == "POST":
                assert is_refused("owner", headers={"X-Requested-With": None}), route

    def test_a_page_can_name_no_program_and_no_file(self, mount):
        before = mount.settings()
        for values in (
            *({name: "/bin/true"} for name in ("hook_command", "model", "ca_file", "api_key_file", "mqtt_ca")),
            *({name: str(mount.data)} for name in ("source", "camera", "data", "record", "job", "csv", "pictures")),
            {"notify": {"add": "json://127.0.0.1:1/?%74emplate=/absent"}},
        ):
            assert "cannot be set from a page" in mount.post("settings", values=values | {"hold": 5}).json()["error"]
        assert mount.post("cameras", chosen=[], add=str(mount.data)).status_code == 400
        assert mount.settings() == before

    def test_after_a_switch_to_food_it_says_that_it_only_warns(self, page, mount, footage):
        mount.camera.picture = footage.showing_healthy()
        go(page, "Set-up")
        page.get_by_label("Food paste").check()
        button(section(page, "3. What you print"), "Save").click()
        expect(page.locator(".outlook")).to_contain_text(
            "it will only warn, because the printer or the material has changed"
        )

    def test_back_with_filament_it_has_its_model_and_its_test_again(self, page, mount):
        page.get_by_label("Filament").check()
        button(section(page, "3. What you print"), "Save").click()
        expect(page.locator(".outlook")).to_contain_text("it will pause the print")
        assert mount.get("live")["model"] == "con4vit"

    def test_the_embedded_page_shows_the_picture_and_has_no_buttons(self, page, mount):
        answer = page.goto(f"{mount.url}embed?watch={NAME}")
        expect(page.get_by_role("img")).to_be_visible()
        mount.audit(page, "embed")
        assert page.get_by_role("button").count() == 0
        assert answer.headers["content-security-policy"].endswith("frame-ancestors *")
        assert page.goto(mount.url).headers["content-security-policy"].endswith("frame-ancestors 'self'")
