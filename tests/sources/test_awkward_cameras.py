"""Cameras that are slow, privately signed, too large, or showing something other than the print."""

import contextlib
import io
import struct
import threading
import time
import types
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from edgeinfer import EdgeinferError, deadlines, web
from edgeinfer.detect.picture import PLACEHOLDER, why_unusable
from edgeinfer.sources import capture, images, stream
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.opening import open_camera, replay
from tests.support.cards import card
from tests.support.rtsp import rtsp_camera
from tests.support.servers import http_server, private_tls


def newest(source, ca_file=None):
    with contextlib.closing(open_camera(source, ca_file)) as camera:
        return camera.newest()


def test_a_private_ca_is_trusted_once_it_is_given_as_the_error_says(tmp_path):
    authority, tls = private_tls(tmp_path)
    (other := tmp_path / "other").mkdir()
    with http_server(lambda request: request.reply(b"picture"), tls) as url:
        assert newest(url, authority).picture == b"picture"
        for ca_file, cause in [
            (None, "--ca-file"),
            (private_tls(other)[0], "--ca-file"),
            (tmp_path / "absent", "cannot use the CA file"),
            (tmp_path / "ca.key", "holds no certificate"),
        ]:
            with pytest.raises(EdgeinferError, match=cause):
                newest(url, ca_file)


@pytest.fixture
def hurried(monkeypatch):
    """Time runs ten times as fast."""
    for module in (deadlines, web):
        monkeypatch.setattr(module, "TIMEOUT_SECONDS", 0.5)


@pytest.mark.parametrize("waits_after", [b"", b"\r\n\r\n", b"pic\r\n"], ids=["headers", "body", "middle"])
def test_a_snapshot_may_wait_for_a_keyframe(hurried, waits_after):
    whole = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\npic\r\n4e20\r\n%s\r\n0\r\n\r\n" % bytes(20_000)
    cut = whole.index(waits_after) + len(waits_after)

    def answer(request):
        request.wfile.write(whole[:cut])
        time.sleep(0.7)
        request.wfile.write(whole[cut:])

    with http_server(answer) as url:
        assert newest(url).picture == b"pic" + bytes(20_000)


@pytest.mark.parametrize("opening", [None, b"HTTP/1.1 200 OK\r\n\r\n--frame\r\n\r\n\xff\xd8\xff"], ids=["hang", "drip"])
def test_but_not_for_ever(monkeypatch, opening):
    monkeypatch.setattr(web, "TIMEOUT_SECONDS", 0.1)
    over = threading.Event()

    def answer(request):
        request.wfile.write(opening or b"")
        while not over.wait(0.02):
            request.wfile.write(b"0" * bool(opening))

    with http_server(answer) as url, pytest.raises(EdgeinferError, match=r"does not answer|took more than"):
        newest(url)
    over.set()


def test_a_streamer_without_a_camera_is_known_by_its_card_or_its_header(footage):
    with http_server(lambda request: request.reply(card())) as url:
        assert why_unusable(newest(url).rgb()) == PLACEHOLDER
    lost = http_server(lambda request: request.reply(footage.jpegs[0], X_UStreamer_Online="false"))
    with lost as url, pytest.raises(EdgeinferError, match="has lost its camera"):
        newest(url)


def test_a_cameras_size_is_refused_from_the_header():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 10_000, 7_900, 8, 2, 0, 0, 0))
    with pytest.raises(EdgeinferError, match="10000x7900, more than the limit of 9 megapixels"):
        Frame(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"no pixels")).rgb()
    jpeg = images.encode_jpeg(np.zeros((33, 44, 3), np.uint8))
    with pytest.raises(EdgeinferError, match="limit of 17 megapixels"):
        Frame(jpeg.replace(struct.pack(">HH", 33, 44), struct.pack(">HH", 6000, 8000), 1)).rgb()


def test_a_12_megapixel_jpeg_is_taken():
    Image.new("L", (4056, 3040), 90).save(buffer := io.BytesIO(), "JPEG")
    assert Frame(buffer.getvalue()).rgb(lambda *_: (240, 320)).shape == (380, 507, 3)


def test_the_limit_holds_for_rtsp(footage, monkeypatch):
    monkeypatch.setattr(images, "MAX_CAMERA_PIXELS", 320 * 240 - 1)
    with rtsp_camera(lambda: footage.jpegs[0], 320, 240) as url, pytest.raises(EdgeinferError, match="320x240, more"):
        newest(url)


def test_and_for_a_mock_v4l2_camera_before_any_frame(monkeypatch):
    sizes = {cv2.CAP_PROP_FRAME_WIDTH: 8000, cv2.CAP_PROP_FRAME_HEIGHT: 6000, cv2.CAP_PROP_FOURCC: 0}
    device = types.SimpleNamespace(set=lambda *_: None, get=sizes.get, release=lambda: None)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: device)
    with pytest.raises(EdgeinferError, match="8000x6000, more"):
        stream.Stream(lambda: capture.v4l2_frames("/dev/null"), "the camera").newest()


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png", "a.apng"])
def test_an_animation_is_a_timelapse(tmp_path, name):
    shown = np.zeros((5, 20, 30, 3), np.uint8)
    for index in range(5):
        shown[index:, :, 6 * index : 6 * index + 6] = (200, 40 * index, 0)
    first, *rest = map(Image.fromarray, shown)
    first.save(path := tmp_path / name, save_all=True, append_images=rest, lossless=True)
    found = list(replay(path))
    assert images.frame_count(path) == 5
    assert [(index, seconds) for index, seconds, _ in found] == [(index, 30 * index) for index in range(5)]
    assert np.array_equal([frame.rgb() for _, _, frame in found], shown)
    first.save(path)
    assert images.frame_count(path) == len(list(replay(path))) == 1


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_a_damaged_animation_gives_frames_or_a_clear_error(tmp_path, kind):
    rng = np.random.default_rng(0)
    first, *rest = map(Image.fromarray, rng.integers(0, 4, (3, 8, 8), np.uint8) * 60)
    first.save(buffer := io.BytesIO(), kind, save_all=True, append_images=rest)
    path, refusals = tmp_path / f"a.{kind}", []
    for length in range(0, len(buffer.getvalue()), 3):
        path.write_bytes(buffer.getvalue()[:length])
        try:
            assert all(frame.rgb().shape == (8, 8, 3) for _, _, frame in replay(path))
        except EdgeinferError as error:
            refusals.append(str(error))
    assert refusals
    assert all(refusal.startswith(f"{path}: ") for refusal in refusals)
