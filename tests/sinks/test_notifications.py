"""Through the real Apprise, to a web hook on loopback."""

import base64
import threading

import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.printers.base import IDLE, PAUSED
from edgeinfer.sinks import notifications as notify
from edgeinfer.sinks.opening import Outlets
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import decode
from tests.support.servers import web_hook
from tests.support.watching import Rig


def test_an_alert_and_a_failed_pause_arrive_with_pictures(model, tmp_path, failing):
    with web_hook() as (url, heard):
        rig = Rig(model, tmp_path, outlets=Outlets(notify=(url,)))
        rig.printer.answers = [IDLE]
        rig.show(failing)
        rig.service.close()
    assert [one["title"] for one in heard] == ["test: the print is failing", "test: the printer did not stop"]
    marked, plain = (base64.b64decode(one["attachments"][0]["base64"]) for one in heard)
    assert (marked, decode(plain).shape) == (rig.pictures[-1], (240, 320, 3))


def test_a_hung_service_delays_neither_the_pause_nor_another_service(model, tmp_path, failing):
    over = threading.Event()
    with web_hook(lambda: over.wait() and 200) as (hung, _), web_hook() as (url, heard):
        rig = Rig(model, tmp_path, outlets=Outlets(notify=(f"{hung}?rto=600", url)))
        rig.show(failing)
        wait_for("the other service", lambda: heard)
        assert (rig.printer.state, rig.told()[-1]) == (PAUSED, "paused")
        over.set()


def test_a_refused_notice_is_reported_and_tried_again(model, tmp_path, failing, monkeypatch):
    monkeypatch.setattr(notify, "RETRY_SECONDS", (0.01,))
    with web_hook(iter([500, 200]).__next__) as (url, heard):
        (rig := Rig(model, tmp_path, outlets=Outlets(notify=(url,)))).show(failing)
        wait_for("the second try", lambda: rig.told("problem", "recovered") == ["problem", "recovered"])
    assert heard[0] == heard[1]


def test_cannot_see_is_sent_once_it_lasts_and_not_for_every_flap(model, tmp_path, footage):
    with web_hook() as (url, heard):
        rig = Rig(model, tmp_path, outlets=Outlets(notify=(url,)))
        for index in range(400):
            blind = index == 1 or (index > 5 and index % 50 > 0)
            rig.watch.see(
                index, 10 * index, EdgeinferError(f"out at {index}") if blind else Frame(footage.jpegs[index % 9])
            )
        rig.service.close()
    assert [one["message"] for one in heard] == [f"Nothing is being watched: out at {at}." for at in (9, 189, 369)]


@pytest.mark.parametrize("command", ["watch", "doctor"])
def test_a_bad_url_is_refused_without_its_secret(cli, command, tmp_path):
    result = cli(command, tmp_path, "--notify", "nosuch://hunter2")
    assert (result.status, "notification URL 1" in result.out + result.err) == (1, True)
    assert "hunter2" not in result.out + result.err


def test_doctor_sends_a_test(cli, monkeypatch):
    with web_hook() as (url, heard):
        monkeypatch.setenv("EDGEINFER_NOTIFY", url)
        assert (cli("doctor").status, len(heard)) == (0, 1)
