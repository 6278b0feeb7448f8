import cv2
import numpy as np
import pytest
from edgeinfer_export.render.optics import through_webcam

from edgeinfer.detect.freshness import Freshness
from edgeinfer.sources.capture import video_frames
from edgeinfer.sources.images import decode, encode_jpeg


def frozen_at(pictures, step=2, moving=None):
    """The second at which the camera is first called frozen."""
    freshness = Freshness()
    for index, rgb in enumerate(pictures):
        freshness.is_repeat(rgb, index * step, moving)
        if freshness.is_frozen:
            return index * step
    return None


def with_clock(rgb, second, at=(4, 14)):
    return cv2.putText(rgb.copy(), f"2026-01-02 03:{second // 60:02}:{second % 60:02}", at, 0, 0.45, (255,) * 3)


def encoded(rgb, quality=85):
    return decode(encode_jpeg(rgb, quality=quality))


@pytest.fixture
def still(footage):
    return footage.frames[20]


@pytest.mark.parametrize("at", [(4, 14), (150, 234)])
@pytest.mark.parametrize("turns", [0, 1])
def test_a_ticking_clock_does_not_hide_a_freeze(still, at, turns):
    assert frozen_at(encoded(np.rot90(with_clock(still, 2 * tick, at), turns)) for tick in range(40)) == 30


def test_nor_does_encoding_it_at_other_qualities(still):
    qualities = np.random.default_rng(0).integers(75, 83, 90)
    assert frozen_at(encoded(with_clock(still, 2 * tick), int(one)) for tick, one in enumerate(qualities)) <= 120


def test_nor_does_a_video_encoder(still, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "a.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 5, (320, 240))
    for tick in range(600):
        video.write(with_clock(still, tick // 5))
    video.release()
    assert frozen_at(frame.rgb() for _, _, frame in video_frames(tmp_path / "a.mp4", 2)) <= 90


@pytest.mark.parametrize("moving", [None, False])
@pytest.mark.parametrize("noise", [0.2, 2])
def test_a_still_scene_with_little_noise_is_not_frozen(still, noise, moving):
    rng = np.random.default_rng(0)
    soak = (through_webcam(with_clock(still, tick), rng, noise=noise, quality=70) for tick in range(80))
    assert frozen_at(soak, 10, moving) is None


def test_a_heat_soak_may_show_the_very_same_picture_and_printing_may_not(still):
    freshness, frozen = Freshness(), []
    for second in range(0, 700, 10):
        freshness.is_repeat(still, second, moving=600 < second < 680)
        frozen += [second] * freshness.is_frozen
    assert frozen == list(range(630, 700, 10))


def test_a_scene_that_stands_while_the_printer_moves_is_frozen_whatever_its_noise(still, footage):
    rng, freshness, frozen = np.random.default_rng(0), Freshness(), []
    for tick, rgb in enumerate([still] * 21 + footage.frames[21:25]):
        freshness.is_repeat(through_webcam(with_clock(rgb, tick), rng), 10 * tick, moving=True)
        frozen += [10 * tick] * freshness.is_frozen
    assert frozen == [180, 190, 200]


def test_a_print_is_new_in_each_frame_also_if_its_middle_is_ignored(footage):
    for ignored in (np.s_[:0], np.s_[30:210, 40:280]):
        freshness = Freshness()
        for index, rgb in enumerate(footage.frames[18:30] * 3):
            (painted := rgb.copy())[ignored] = 100
            assert not freshness.is_repeat(painted, 30 * index)
