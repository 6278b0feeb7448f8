"""A stand-in for picamera2. It chooses and crops as picamera2 0.3.36 and libcamera's Pi pipeline do."""

import contextlib
import itertools
import sys
import types

import numpy as np
import pytest

from edgeinfer import EdgeinferError
from edgeinfer.sources import picamera
from edgeinfer.sources.opening import open_camera

# Each mode's size, and how much of the sensor it shows.
SENSORS = {
    "v1": {(640, 480): (2560, 1920), (1296, 972): (2592, 1944), (1920, 1080): (1928, 1080), (2592, 1944): (2592, 1944)},
    "v2": {(640, 480): (1280, 960), (1640, 1232): (3280, 2464), (1920, 1080): (1920, 1080), (3280, 2464): (3280, 2464)},
    "v3": {(1536, 864): (3072, 1728), (2304, 1296): (4608, 2592), (4608, 2592): (4608, 2592)},
    "HQ": {
        (1332, 990): (2664, 1980),
        (2028, 1080): (4056, 2160),
        (2028, 1520): (4056, 3040),
        (4056, 3040): (4056, 3040),
    },
    "one mode": {(1456, 1088): (1456, 1088)},
    "never binned": {(1920, 1080): (1920, 1080), (3840, 2160): (3840, 2160)},
}
IDLE, SCANNING, FOCUSED, FAILED = range(4)


class Module:
    def __init__(self, sensor, scans=None):
        self.modes, self.scans, self.now = SENSORS[sensor], scans, 0.0
        self.sensor_resolution, self.camera_controls = max(self.modes), {"AfMode": (0, 2, 0)} if scans else {}
        self.states, self.state, self.triggers, self.rate = iter(()), IDLE, [], None
        self.start = self.close = lambda: None

    def create_video_configuration(self, main, raw, controls):
        return main, raw, controls

    def configure(self, configuration):
        def distance(mode):
            pairs = [(1, wanted[0], mode[0]), (1, wanted[1], mode[1]), (1500, wanted[0] / wanted[1], mode[0] / mode[1])]
            return sum(weight * max((got - asked) / 4, 2 * (asked - got)) for weight, asked, got in pairs)

        self.main, raw, controls = configuration
        wanted = raw["size"]
        self.mode = min(self.modes, key=distance)
        (width, height), aspect = self.modes[self.mode], np.divide(*self.main["size"])
        self.view = min(width, height * aspect), min(height, width / aspect)
        self.camera_controls["ScalerCrop"] = (0, 0, 64, 64), (0, 0, width, height), (0, 0, *self.view)
        self.set_controls(controls)

    def set_controls(self, controls):
        self.rate = controls.get("FrameRate", self.rate)
        if "AfTrigger" in controls:
            assert "AfMode" in self.camera_controls and (controls["AfMode"], controls["AfTrigger"]) == (1, 0)
            self.triggers.append(self.now)
            self.states = itertools.chain([self.state] * 6, self.scans.pop(0))  # six requests are on their way

    def capture_metadata(self):
        self.now, self.state = self.now + 1 / self.rate, next(self.states, self.state)
        return {"AfState": self.state}

    def capture_array(self):
        pixel = [200, 100, 0][:: {"BGR888": 1, "RGB888": -1}[self.main["format"]]]
        return np.broadcast_to(np.array(pixel, np.uint8), (*self.main["size"][::-1], 3))


@pytest.fixture
def plug_in(monkeypatch):
    def plug_in(*arguments):
        module = Module(*arguments)
        monkeypatch.setitem(sys.modules, "picamera2", types.SimpleNamespace(Picamera2=lambda _: module))
        monkeypatch.setattr(picamera, "time", types.SimpleNamespace(monotonic=lambda: module.now))
        return module

    return plug_in


@pytest.mark.parametrize("sensor", SENSORS)
def test_every_module_shows_all_that_its_sensor_sees_in_rgb(plug_in, sensor):
    module = plug_in(sensor)
    with contextlib.closing(open_camera("picamera2")) as camera:
        assert camera.newest().rgb()[0, 0].tolist() == [200, 100, 0]
    assert module.view == pytest.approx(module.sensor_resolution, rel=0.005)
    assert (module.mode == module.sensor_resolution) == (sensor in ("one mode", "never binned"))


@pytest.mark.parametrize("endings", [[FOCUSED], [FAILED, FAILED, FOCUSED]])
def test_a_module_3_is_focused_until_that_works_once_and_gives_no_frame_meanwhile(plug_in, endings):
    module = plug_in("v3", [[SCANNING] * 90 + [ending] for ending in endings])
    for _ in itertools.islice(picamera.picamera_frames(0), 2000):
        assert module.state != SCANNING and module.rate == 5
    assert (len(module.triggers), module.state) == (len(endings), FOCUSED)


def test_a_scan_that_never_ends_does_not_leave_it_blind(plug_in):
    module = plug_in("v3", [[SCANNING]])
    next(picamera.picamera_frames(0))
    assert module.now < 10


def test_without_picamera2_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(EdgeinferError, match="apt install"):
        open_camera("picamera2").newest()
