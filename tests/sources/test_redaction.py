"""Wherever a camera's URL holds its secret, no message and no log repeats it."""

import contextlib
import logging
import random
import subprocess
import sys

import pytest
from edgeinfer_export.demo.loopback import HOST, free_port

from edgeinfer import EdgeinferError
from edgeinfer.sources.opening import open_camera
from edgeinfer.web import redacted
from tests.support.servers import http_server

PLACES = [
    "{host}/user=admin_password={secret}_channel=1_stream=0.sdp",
    "{host}/cgi-bin/snapshot.cgi?usr=a&pwd={secret}",
    "{host}/{secret}/live",
    "{host}/webcam/{secret}",
    "{host}/stream;token={secret}",
    "{host}?action={secret}",
    "{host}/snapshot#{secret}",
]


def test_no_part_of_any_secret_is_shown():
    rng = random.Random(0)
    for _ in range(5000):
        parts = [rng.choice(["Zq7", "Kx9w", "4711"]) for _ in range(rng.randint(1, 4))]
        secret = "".join(part + rng.choice(["", "://", "%40", *"@/?#:;&=. \\[]é"]) for part in parts)
        place = rng.choice([*PLACES, "Zq7:{secret}@{host}/live", "Zq7:{secret}@{host}/?pwd={secret}"])
        url = place.format(host=rng.choice(["cam.local", "10.0.0.5:554", "[::1]:80"]), secret=secret)
        scheme = rng.choice(["http://", "RTSP://", " https://", "rtsp:/", "htp://", ""])
        if scheme or "://" not in secret:
            shown = redacted(scheme + url)
            assert not any(part in shown for part in ("Zq7", "Kx9w", "4711")), (scheme + url, shown)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("http://octopi.local/webcam2/?action=snapshot", None),
        ("http://[::1]:8080/snapshot.jpg", None),
        ("/dev/video0", None),
        ("../my prints/a.mp4", None),
        ("rtsp://me:p@ss@cam:554/stream1", "rtsp://cam:554/stream1"),
        ("http://cam/api/frame.jpeg?src=a", "http://cam/api/frame.jpeg?..."),
        ("rtsp://cam/streamkey", "rtsp://cam/..."),
    ],
)
def test_what_is_plain_is_kept(url, shown):
    assert redacted(url) == (shown or url)


@pytest.mark.parametrize("place", PLACES)
def test_no_failure_and_no_log_repeats_it(place, caplog):
    caplog.set_level(logging.DEBUG)
    answers = [
        lambda request: request.reply(status=403),
        lambda request: request.reply(b"<html>"),
        lambda request: request.reply(status=302, Location=request.path),
        lambda request: request.wfile.write(b"HTTP/1.0 500 Oh\r\nnot a header\r\n\r\n"),
        lambda request: request.wfile.write(request.path.encode() + b"\r\n"),
    ]
    with http_server(lambda request: answer(request)) as url:
        for answer in answers:  # noqa: B007
            camera = open_camera(place.format(host=url, secret="hunter2"))
            with contextlib.closing(camera), pytest.raises(EdgeinferError) as refusal:
                camera.newest()
            assert "hunter2" not in str(refusal.value) + caplog.text


def test_nor_does_ffmpeg():
    url = PLACES[0].format(host=f"rtsp://{HOST}:{free_port()}", secret="hunter2")
    program = "import sys; from edgeinfer.sources.opening import open_camera; open_camera(input()).newest()"
    said = subprocess.run([sys.executable, "-c", program], input=url, capture_output=True, text=True)
    assert "sends no video" in said.stderr
    assert "hunter2" not in said.stdout + said.stderr
