"""The shipped model on whichever back end this machine has. It also runs on emulated ARM, so it needs little."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from edgeinfer.runtime.model import Model, ranking_in
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.runtime.patches import UNSEEN_LOGIT
from edgeinfer.runtime.score_map import pool, probability
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from tests.support.judging import verdict_on


def drawn_print(tangled):
    picture = Image.new("RGB", (1280, 720), (150, 150, 160))
    draw = ImageDraw.Draw(picture)
    draw.polygon([(300, 300), (980, 300), (1250, 700), (30, 700)], (35, 35, 38))
    draw.rectangle((520, 360, 720, 520), (220, 110, 30))
    if tangled:
        rng = np.random.RandomState(1)
        for _ in range(40):
            heading = rng.uniform(0, 6.3) + np.cumsum(np.convolve(rng.normal(0, 0.07, 150), np.ones(12), "same"))
            path = rng.normal((720, 500), (70, 35)) + np.cumsum(
                np.stack([4 * np.cos(heading), 3 * np.sin(heading)], 1), 0
            )
            shade = rng.uniform(0.6, 1.1)
            draw.line([tuple(point) for point in path], (int(220 * shade), int(110 * shade), 30), 3)
    lamp = np.linspace(1, 0.6, 1280)[:, None]  # with no shading it would be taken for a streamer's card
    return encode_jpeg((np.asarray(picture) * lamp).astype(np.uint8))


@pytest.fixture(scope="module")
def detector():
    return Model(ModelFile.open("con4vit"))


@pytest.mark.parametrize(("tangled", "label"), [(False, "ok"), (True, "defect")])
def test_jpeg_to_verdict(detector, tangled, label):
    prediction = verdict_on(detector, drawn_print(tangled))
    assert prediction.label == label
    assert prediction.places.shape == (25, 45)


def test_back_ends_agree(detector):
    if detector.backend == "numpy":
        pytest.skip("this machine has only one")
    rgb = Frame(drawn_print(True)).rgb(detector.input_size)
    portable = Model(detector.file, backend="numpy")
    rankings = [ranking_in(model.run(model.prepare(rgb))) for model in (detector, portable)]
    found = [model.second_look.look_after(rgb, rankings[0])["places"] for model in (detector, portable)]
    seen = found[0] > UNSEEN_LOGIT
    for (ours, theirs), most in ((rankings, 0.4), ([places[seen] for places in found], 1.5)):
        assert np.abs(ours - theirs).max() < most and np.abs(ours - theirs).mean() < 0.2
        assert probability(pool(ours)) == pytest.approx(probability(pool(theirs)), abs=0.05)
