import contextlib
import errno
import struct
from types import SimpleNamespace

import numpy as np
import pytest
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.printers.base import IDLE, PRINTING
from edgeinfer.sources import controls
from edgeinfer.sources.frames import Frame
from edgeinfer.watch import camera_locks
from tests.support.watching import Rig

# The numbers are those of linux/v4l2-controls.h.
MODE, EXPOSURE, AUTOFOCUS, FOCUS = 0x009A0901, 0x009A0902, 0x009A090C, 0x009A090A
MANUAL, AUTOMATIC, DEVICE = 1, 3, "usb-046d_C270-video-index0"


@pytest.fixture
def webcam(model, tmp_path, monkeypatch):
    """A stand-in whose picture is right at the exposure `suited`, watched at an interval of an hour."""

    def ioctl(_, request, packed):
        control, value = struct.unpack("Ii", packed)
        is_write = request == 0xC008561C
        is_refused = {MODE: value not in (MANUAL, AUTOMATIC), EXPOSURE: levels[MODE] != MANUAL}.get(control)
        if control not in levels or (is_write and is_refused):
            raise OSError(errno.EINVAL, "")
        levels[control] = value if is_write else levels[control]
        return struct.pack("Ii", control, levels[control])

    def newest():
        gain = levels[EXPOSURE] / webcam.suited if levels[MODE] == MANUAL else 1
        return Frame(np.full((60, 80, 3), min(255, 110 * gain), np.uint8))

    def set_printer(state):
        rig.printer.state = state
        rig.read()

    levels = {MODE: AUTOMATIC, EXPOSURE: 166}
    monkeypatch.setattr(controls.fcntl, "ioctl", ioctl)
    monkeypatch.setattr(controls, "BY_ID", tmp_path)
    monkeypatch.setattr(camera_locks, "_SETTLING_SECONDS", 0)
    (tmp_path / DEVICE).touch()
    rig = Rig(model, tmp_path, interval=3600)
    rig.loop.camera._camera = SimpleNamespace(newest=newest, close=lambda: None)
    webcam = SimpleNamespace(levels=levels, suited=170, watch=rig.watch, set_printer=set_printer)
    set_printer(IDLE)
    rig.watch._spawn(lambda: rig.loop.run(rig.watch.stop), patient=True, delay=0)
    with contextlib.closing(rig):
        yield webcam


def locked(webcam):
    return [(one["name"], one["locked"]) for one in webcam.watch.command("camera_locks")]


def test_a_cameras_exposure_is_locked_and_locked_again_after_it_lost_power(webcam):
    webcam.watch.command("lock_camera", DEVICE, True)
    assert locked(webcam) == [("046d C270", "exposure")]  # its focus is fixed
    webcam.levels |= {MODE: AUTOMATIC, EXPOSURE: 20}
    webcam.set_printer(PRINTING)
    assert webcam.watch._locks._queue.flush(60) and webcam.levels == {MODE: MANUAL, EXPOSURE: 166}
    webcam.watch.command("lock_camera", DEVICE, False)
    assert (webcam.levels[MODE], locked(webcam)) == (AUTOMATIC, [("046d C270", "")])
    with pytest.raises(EdgeinferError, match="not plugged in"):
        webcam.watch.command("lock_camera", "history.sqlite", True)


@pytest.mark.parametrize(("suited", "way", "printer"), [(600, "darker", IDLE), (40, "brighter", PRINTING)])
def test_an_exposure_lock_that_changes_the_brightness_is_undone_and_the_focus_stays(webcam, suited, way, printer):
    webcam.set_printer(printer)
    webcam.suited, webcam.levels[AUTOFOCUS], webcam.levels[FOCUS] = suited, 1, 30
    with pytest.raises(EdgeinferError, match=f"made its picture {way}.*focus is locked"):
        webcam.watch.command("lock_camera", DEVICE, True)
    assert (webcam.levels[MODE], webcam.levels[AUTOFOCUS], locked(webcam)) == (AUTOMATIC, 0, [("046d C270", "focus")])
    webcam.set_printer(IDLE)
    webcam.levels[AUTOFOCUS] = 1
    webcam.set_printer(PRINTING)
    assert webcam.watch._locks._queue.flush(60) and (webcam.levels[MODE], webcam.levels[AUTOFOCUS]) == (AUTOMATIC, 0)


def test_a_level_from_the_day_is_not_forced_on_the_night(webcam):
    webcam.watch.command("lock_camera", DEVICE, True)
    webcam.levels[MODE], webcam.suited = AUTOMATIC, 900
    webcam.set_printer(PRINTING)
    assert "darker" in wait_for("the problem", lambda: webcam.watch.events.problems.get("camera lock"))
    assert webcam.levels[MODE] == AUTOMATIC
