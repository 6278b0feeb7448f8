"""An RTSP stream whose frames queue up is connected again, so that what is judged is the present."""

import contextlib
import subprocess
import threading
import time
import types

import cv2
import numpy as np
import pytest
from edgeinfer_export.demo.loopback import HOST, free_port, wait_for

from edgeinfer import EdgeinferError
from edgeinfer.sources import capture, stream
from edgeinfer.sources.opening import open_camera
from tests.support.programs import rig_program


@pytest.mark.parametrize(
    ("stamp_of", "behind_after"),
    [
        (lambda at: 0.1 * at, None),
        (lambda at: 0.07 * at, 16.8),
        (lambda at: 0.1 * at + 4 * (at % 100 > 50), None),
        (lambda at: 0.1 * (at % 70), None),
        (lambda at: 0, None),
        (lambda at: 0.14 * (at // 2), 17),
    ],
    ids=["in time", "slow", "jumping", "starting again", "no timestamps", "slow, in pairs"],
)
def test_only_timestamps_that_fall_behind_the_clock_end_a_connection(monkeypatch, stamp_of, behind_after):
    def grab():
        device.at += 1
        return device.at < 600

    def get(key):
        return 1000 * stamp_of(device.at) if key == cv2.CAP_PROP_POS_MSEC else 100

    device = types.SimpleNamespace(at=0, grab=grab, get=get, release=lambda: released.append(0.1 * device.at))
    released = []
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: device)
    monkeypatch.setattr(capture, "time", types.SimpleNamespace(monotonic=lambda: 0.1 * device.at))
    with pytest.raises(EdgeinferError, match="falls behind" if behind_after else "sends no video"):
        list(capture.rtsp_frames(f"rtsp://{HOST}:1/"))
    assert released == [pytest.approx(behind_after or 60)]


def test_the_new_connection_costs_no_frame():
    def frames():
        if (picture := pictures.pop(0)) is None:
            raise stream.FellBehind("it falls behind")
        yield stream.Frame(picture)

    pictures = [None, b"now"]
    assert stream.Stream(frames, "the camera").newest().picture == b"now"


@contextlib.contextmanager
def real_stream(folder):
    """MediaMTX serves FFmpeg's H.264, ten frames a second. Yields its URL, and how old a picture from it is."""
    port, began, over = free_port(), time.monotonic(), threading.Event()
    off = "".join(f"{server}: false\n" for server in ("rtmp", "hls", "webrtc", "srt"))
    settings = f"rtspAddress: {HOST}:{port}\nrtspTransports: [tcp]\n{off}paths: {{live: }}\n"
    (folder / "mediamtx.yml").write_text(settings)
    url = f"rtsp://{HOST}:{port}/live"
    encoding = (
        "-v error -f rawvideo -pix_fmt gray -s 320x64 -r 10 -i - -c:v libx264 -preset ultrafast -tune zerolatency"
    )
    sending = f"-pix_fmt yuv420p -g 10 -f rtsp -rtsp_transport tcp {url}"

    def film():
        for tick in range(1024):
            if over.wait(began + tick / 10 - time.monotonic()):
                return
            bits = 255 * (tick >> np.arange(10) & 1).astype(np.uint8)
            encoder.stdin.write(np.tile(bits.repeat(32), 64).tobytes())

    def age(frame):
        tick = (frame.rgb()[32, 16::32, 1] > 128) @ (1 << np.arange(10))
        return time.monotonic() - began - tick / 10

    with contextlib.ExitStack() as stack:
        server = subprocess.Popen([rig_program("rtsp", "mediamtx")], cwd=folder, stdout=subprocess.PIPE, text=True)
        stack.enter_context(server)
        stack.callback(server.kill)
        assert any("[RTSP]" in line for line in server.stdout)
        command = [rig_program("rtsp", "ffmpeg"), *encoding.split(), *sending.split()]
        encoder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0))
        stack.callback(encoder.kill)
        (filming := threading.Thread(target=film)).start()
        stack.callback(filming.join)
        stack.callback(over.set)
        assert any("'live'" in line for line in server.stdout)
        yield url, age


@pytest.mark.long
def test_a_real_stream_that_is_decoded_too_slowly_stays_near_the_present(tmp_path, monkeypatch):
    class SlowCapture:
        def __init__(self, *arguments):
            connections.append(real := open_capture(*arguments))
            self.get, self.retrieve, self.release = real.get, real.retrieve, real.release
            self.grab = lambda: time.sleep(slowness) or real.grab()

    def oldest(seconds):
        ages, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            ages.append(age(camera.newest()))
            time.sleep(0.5)
        return max(ages)

    connections, open_capture, slowness = [], cv2.VideoCapture, 0
    monkeypatch.setattr(cv2, "VideoCapture", SlowCapture)
    with real_stream(tmp_path) as (url, age), contextlib.closing(open_camera(url)) as camera:
        wait_for("the present", lambda: age(camera.newest()) < 2)
        assert oldest(8) < 3 and len(connections) == 1
        slowness = 0.4
        mended = oldest(30)
        assert len(connections) > 2
        monkeypatch.setattr(capture, "MOST_LAG_SECONDS", 1e9)
        unmended = oldest(25)
    print(f"at most {mended:.1f} s old, and {unmended:.1f} s without new connections")
    assert mended < 11 and unmended > 15
