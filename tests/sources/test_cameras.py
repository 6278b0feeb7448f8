import base64
import contextlib
import errno
import hashlib
import re
import threading
import time
import types

import cv2
import numpy as np
import pytest
from edgeinfer_export.demo.loopback import free_port, wait_for

from edgeinfer import EdgeinferError
from edgeinfer.sources import capture, stream
from edgeinfer.sources.opening import open_camera
from tests.support.rtsp import rtsp_camera
from tests.support.servers import http_server

STREAM = "multipart/x-mixed-replace; boundary=frame"


def newest(source):
    with contextlib.closing(open_camera(source)) as camera:
        return camera.newest()


def test_a_snapshot_follows_redirects_on_its_own_host_only(footage):
    def answer(request):
        targets = {"/here": "/snapshot", "/away": f"http://localhost:{request.server.server_port}/snapshot"}
        request.reply(status=302, Location=targets[request.path]) if request.path in targets else request.reply(
            footage.jpegs[0]
        )

    with http_server(answer) as url:
        assert newest(f"{url}/here").picture == footage.jpegs[0]
        with pytest.raises(EdgeinferError, match="another host"):
            newest(f"{url}/away")


def test_a_stream_hands_over_its_newest_frame_undecoded(footage):
    more = threading.Event()

    def answer(request):
        request.reply(b"--frame\r\n\r\n" + footage.jpegs[0], Content_Type=STREAM)
        more.wait(60)
        request.wfile.write(b"".join(b"\r\n--frame\r\n\r\n" + jpeg for jpeg in footage.jpegs[1:30]))

    with http_server(answer) as url, contextlib.closing(open_camera(url)) as camera:
        assert camera.newest().picture == footage.jpegs[0]
        more.set()
        wait_for("the stream to be read", lambda: camera._stream._reader.error)
        assert camera.newest().picture == footage.jpegs[29]


def test_a_stalled_stream_is_reported_and_reconnected(footage, monkeypatch):
    jpegs, over = iter(footage.jpegs), threading.Event()

    def answer(request):
        request.reply(next(jpegs), Content_Type=STREAM)
        over.wait(60)

    with http_server(answer) as url, contextlib.closing(open_camera(url)) as camera:
        assert camera.newest().picture == footage.jpegs[0]
        with monkeypatch.context() as patch, pytest.raises(EdgeinferError, match="no frame"):
            patch.setattr(stream, "STALL_SECONDS", 0.05)  # only for the frame that never comes
            camera.newest()
        assert camera.newest().picture == footage.jpegs[1]
        over.set()


def md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
@pytest.mark.parametrize("written", ["p@ss", "p%40ss"])
def test_logins_work_and_are_never_shown(footage, scheme, written):
    def answer(request):
        offered = request.headers.get("Authorization", "")
        got = dict(re.findall(r'(\w+)="?([^",]*)', offered))
        right = got.get("response") == md5(md5("me", "cam", "p@ss"), "n", md5("GET", "/"))
        if right if scheme == "Digest" else offered == "Basic " + base64.b64encode(b"me:p@ss").decode():
            return request.reply(footage.jpegs[0])
        request.reply(status=401, WWW_Authenticate=f'{scheme} realm="cam", nonce="n"')

    with http_server(answer) as url:
        assert newest(url.replace("//", f"//me:{written}@") + "/").picture == footage.jpegs[0]
        with pytest.raises(EdgeinferError, match="401") as refusal:
            newest(url.replace("//", "//me:wr@ng@") + "/?pwd=wr@ng".replace("@", "%40"))
        assert "wr" not in str(refusal.value)


def test_wrong_urls_name_the_cause():
    with http_server(
        lambda request: request.reply(b"<!doctype html>", 200 if request.path == "/webrtc" else 404)
    ) as url:
        causes = {
            f"{url}/webrtc": "web page, not a picture",
            f"{url}/nothing": "HTTP 404",
            f"http://127.0.0.1:{free_port()}/": "connection refused",
            "http://127.0.0.1:port/": "not a valid URL",
            "/webcam/?action=snapshot": "give a folder, a video, an http://",
            f"rtsp://127.0.0.1:{free_port()}/": "sends no video",
            "/dev/video97": "plugged in",
        }
        for source, cause in causes.items():
            with pytest.raises(EdgeinferError, match=cause):
                newest(source)


def test_rtsp_gives_the_picture_and_recovers_from_a_freeze(footage, monkeypatch):
    monkeypatch.setattr(capture, "TIMEOUT_SECONDS", 1)
    showing = [footage.jpegs[0]]
    with rtsp_camera(lambda: showing[0], 320, 240) as url, contextlib.closing(open_camera(url)) as camera:
        assert np.abs(camera.newest().rgb().astype(int) - footage.frames[0]).mean() < 5
        showing[0] = None
        with pytest.raises(EdgeinferError, match=r"sends no video|no frame"):
            for _ in range(200):
                camera.newest()
        showing[0] = footage.jpegs[-1]
        assert np.abs(camera.newest().rgb().astype(int) - footage.frames[-1]).mean() < 5


def test_a_busy_device_points_to_the_snapshot_url(monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(capture.os, "open", busy)
    with pytest.raises(EdgeinferError, match=r"busy.*snapshot URL"):
        newest("/dev/video97")


def test_a_mock_c270_is_asked_for_mjpg_and_only_wanted_frames_are_fetched(footage, monkeypatch):
    settings, counts = {}, {"grabbed": 0, "retrieved": 0}

    def grab():
        counts["grabbed"] += 1
        time.sleep(0.001)
        return True

    def retrieve():
        counts["retrieved"] += 1
        return True, np.frombuffer(footage.jpegs[0], np.uint8)[None]

    device = types.SimpleNamespace(
        set=settings.__setitem__,
        get=lambda key: settings.get(key, 0),
        grab=grab,
        retrieve=retrieve,
        release=lambda: None,
    )
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: device)
    with contextlib.closing(stream.Stream(lambda: capture.v4l2_frames("/dev/null"), "the camera")) as camera:
        assert camera.newest().picture == footage.jpegs[0]
        wait_for("more frames", lambda: counts["grabbed"] > 30)
    assert counts["retrieved"] == 1
    assert (settings[cv2.CAP_PROP_FOURCC], settings[cv2.CAP_PROP_CONVERT_RGB]) == (cv2.VideoWriter.fourcc(*"MJPG"), 0)
