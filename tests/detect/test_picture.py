from pathlib import Path

import numpy as np
import pytest
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.optics import night_vision, through_webcam
from edgeinfer_export.render.scene import Print

from edgeinfer.detect.picture import PLACEHOLDER, why_unusable
from edgeinfer.sources.images import decode, find_images, read_image
from tests.support.cards import card

REASONS = "< NO CAPTURE DEVICE >\n\nPossible reasons:\n\n- Device unplugged\n\n- Bad config\n\n- Malfunction"
PRINTS = Path(__file__).parents[3] / "shared/data/prints"


@pytest.mark.parametrize("size", [(320, 240), (640, 480), (1920, 1080)])
@pytest.mark.parametrize(
    ("text", "height", "ground"),
    [
        ("NO SIGNAL", 0.17, "black"),
        ("< NO LIVE VIDEO >", 0.06, "black"),
        (REASONS, 0.06, "black"),
        ("CONNECTION TO CAMERA LOST\nSINCE 2026-01-02 03:04:05", 0.05, "gray"),
        ("No signal", 0.1, "blue"),
    ],
    ids=["old ustreamer", "ustreamer", "ustreamer's reasons", "Motion", "a capture card"],
)
def test_a_streamers_card_is_not_a_picture(model, size, text, height, ground):
    assert why_unusable(decode(card(text, size, height, ground), model.input_size)) == PLACEHOLDER


def test_a_print_on_a_plain_ground_is_not_a_card(footage):
    rng = np.random.default_rng(0)
    for rgb in footage.frames[::6]:
        framed = np.zeros_like(rgb)
        framed[70:190, 100:220] = rgb[70:190, 100:220]
        for picture in (rgb, framed, night_vision(framed), through_webcam(rgb, rng, exposure=0.25, noise=0)):
            assert why_unusable(picture) != PLACEHOLDER


def test_nor_is_a_small_print_in_a_dark_enclosure():
    rgb = Print(FIRST_UNSEEN_SEED + 26, fault=None, onset=0.4, size=(320, 240)).webcam_frame(0.7)
    assert why_unusable(through_webcam(rgb, np.random.default_rng(0), exposure=0.25, noise=0, quality=40)) is None


@pytest.mark.skipif(not PRINTS.is_dir(), reason="needs the shared prints")
def test_no_real_frame_is_a_card(model):
    files = find_images(PRINTS)[::12]
    assert [file for file in files if why_unusable(read_image(file, model.input_size)) == PLACEHOLDER] == []
