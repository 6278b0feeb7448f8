import contextlib

import pytest

from edgeinfer import EdgeinferError
from edgeinfer.printers.base import PAUSED, PRINTING, Unanswered
from tests.support.contract import reaches
from tests.support.printers.bambu import certificate
from tests.support.printers.machine import until

MODELS = ["bambu-p1", "bambu-h2"]


def test_a_printer_without_developer_mode_is_named_before_any_pause(scripted):
    machine, printer = scripted("bambu-h2")
    assert printer.concerns() == []
    machine.is_locked = True
    machine.changed()
    (concern,) = until(printer.concerns)
    assert "will not pause" in concern and "Developer Mode" in concern and not machine.commands
    with pytest.raises(EdgeinferError, match=r"refuses to pause.*Developer Mode") as raised:
        printer.pause(printer.status().job, {})
    assert not isinstance(raised.value, Unanswered)


def test_a_p1_that_does_not_tell_is_judged_by_its_firmware(scripted, follow):
    machine, printer = scripted("bambu-p1")
    assert printer.concerns() == []
    machine.firmware, machine.is_locked = "01.08.02.00", True
    assert "Developer Mode" in follow(machine).concerns()[0]

    vouched_for = follow(machine, printer=machine.settings["printer"] + "&developer_mode=on")
    assert vouched_for.concerns() == []
    with pytest.raises(EdgeinferError, match="Developer Mode"):
        vouched_for.pause(vouched_for.status().job, {})
    assert "will not pause" in vouched_for.concerns()[0]


def test_a_pause_that_is_ignored_names_the_cause_and_takes_no_other_clients_reply(scripted, unanswered):
    machine, printer = scripted("bambu-p1")
    machine.ignores_commands = True
    machine.before_answering = lambda: machine.report(
        {"print": {"command": "pause", "sequence_id": "0", "result": "ok"}}
    )
    assert "Developer Mode" in unanswered(printer, printer.status().job)[1]


def test_everything_is_asked_for_once_and_again_only_after_a_stall(scripted, monkeypatch):
    machine, printer = scripted("bambu-p1")
    monkeypatch.setattr("edgeinfer.printers.linked.QUIET_SECONDS", 0)
    machine.when_next_asked(lambda: machine.become("printing"))
    for noise in (b"\xff", b"[]", {"print": 3}, {"mc_print": {"command": "push_info"}}):
        assert printer.status().file == "part.gcode"
        machine.report(noise)
    assert machine.pushalls == 1

    machine.state = "paused"  # with no report, though it still answers
    monkeypatch.setattr("edgeinfer.printers.bambu.STALL_SECONDS", 0)
    assert printer.status().state == PAUSED and machine.pushalls == 2


def test_a_job_keeps_its_name_through_a_dropped_link_and_a_restart(scripted, follow):
    machine, printer = scripted("bambu-p1")
    job = printer.status().job
    machine.network.cut()
    assert reaches(printer, PRINTING).job == follow(machine).status().job == job


def test_the_certificate_is_checked_before_the_code_is_sent(scripted, follow, tmp_path):
    machine, _ = scripted("bambu-p1")
    address = machine.settings["printer"]
    (tmp_path / "empty").touch()
    for settings, words in [
        ({"ca_file": None}, "printer.cer"),
        ({"ca_file": tmp_path / "empty"}, "holds no PEM certificate"),
        ({"ca_file": certificate(tmp_path / "other", "CA")[0]}, "not trusted.*printer.cer"),
        ({"printer": address.replace(machine.serial, "01P00A000000000")}, f"has the serial number '{machine.serial}'"),
    ]:
        with pytest.raises(EdgeinferError, match=words):
            follow(machine, **settings).status()
    assert machine.pushalls == 0
    assert follow(machine, ca_file=machine.certificate[0]).status().state == PRINTING


@pytest.mark.parametrize("family", MODELS)
def test_one_camera_connection_gives_every_frame(scripted, jpeg, family):
    machine, printer = scripted(family)
    machine.picture = lambda: jpeg
    (webcam,) = printer.cameras()
    with contextlib.closing(webcam.connect()) as camera:
        for _ in range(3):
            rgb = camera.newest().rgb()
            assert rgb.shape == (240, 320, 3) and 165 < rgb.mean() < 185
    assert machine.viewers == 1 and machine.secret not in webcam.url


@pytest.mark.parametrize("family", MODELS)
def test_a_camera_is_checked_too_and_its_errors_hold_no_code(scripted, tmp_path, capfd, family):
    machine, printer = scripted(family)
    camera, code = printer.cameras()[0].connect(), machine.secret
    machine.camera_certificate = certificate(tmp_path, "01P00A000000000", machine.ca)
    with pytest.raises(EdgeinferError, match="serial number"):
        camera.newest()
    assert machine.camera_logins == 0

    machine.camera_certificate, machine.secret = machine.certificate, "changed0"
    with pytest.raises(EdgeinferError, match="check the access code") as raised:
        camera.newest()
    assert machine.camera_logins and code not in str(raised.value) + "".join(capfd.readouterr())


def test_a_cameras_redirect_is_not_followed(scripted):
    machine, printer = scripted("bambu-h2")
    visits = []
    machine.redirect = f"rtsp://127.0.0.1:{machine.listen(visits.append)}/elsewhere"
    with pytest.raises(EdgeinferError, match="gives no picture"):
        printer.cameras()[0].connect().newest()
    assert machine.redirected and not visits


def test_liveview_that_is_off_matters_only_without_another_camera(scripted, follow):
    machine, printer = scripted("bambu-h2")
    machine.liveview = False
    assert "LAN liveview" in until(printer.concerns)[0]
    assert follow(machine, source="/dev/video0").concerns() == []
