"""A camera from a few taps, and a part's name from a place in its picture."""

from dataclasses import replace

import numpy as np
import pytest

from edgeinfer import EdgeinferError
from edgeinfer.design.camera import BEDS, FIXED, MOVES_IN_Y, Placement, axes, carried
from edgeinfer.design.naming import part_at
from edgeinfer.design.overlay import job_area, outlines
from edgeinfer.design.placing import Tap, place_camera
from edgeinfer.design.reading import read_design

CORNERS = np.array([(40, 40, 0), (180, 40, 0), (180, 180, 0), (40, 180, 0)])
NOZZLES = np.array([(60, 110, 60), (160, 110, 40)])
HEAD = np.array([110, 110, 20])


def camera(seed, bed=FIXED):
    """From any side, with any usual lens, looking at the bed's middle."""
    rng = np.random.default_rng(seed)
    pose = np.array([rng.uniform(0, 6.28), rng.uniform(0.3, 1.1), rng.normal(0, 0.05), 0, 0, 0, 0, rng.uniform(0, 0.2)])
    pose[6] = np.log(focal := rng.uniform(0.55, 1))
    pose[3:6] = (110, 110, 10) - carried(bed, HEAD) - (120 + 280 * focal) * axes(pose)[2]
    return Placement(pose, np.zeros((8, 8)), 4 / 3, bed)


def taps_of(true, error=0.0):
    rng, places = np.random.default_rng(0), [*((one, HEAD) for one in CORNERS), *((one, one) for one in NOZZLES)]
    return [Tap(point, true.project(point, head)[0] + rng.normal(0, error, 2), head) for point, head in places]


@pytest.mark.parametrize("bed", BEDS)
def test_six_unsteady_taps_place_any_camera_to_a_percent_or_two(bed):
    for seed in range(8):
        true = camera(seed, bed)
        placed = place_camera(taps_of(true, 0.004), 4 / 3, bed)
        for point in np.random.default_rng(seed).uniform((70, 70, 0), (150, 150, 40), (5, 3)):
            assert placed.project(point, point + 10) == pytest.approx(true.project(point, point + 10), abs=0.02)


def test_each_mistake_is_told_apart():
    taps = taps_of(camera(1))
    mistakes = {
        "takes 4 to 40": taps[:3],
        "same position": [*taps[:3], taps[0]],
        "one line": [tap._replace(point=(20 * at, 0, 0)) for at, tap in enumerate(taps)],
        "too close together": [tap._replace(seen=0.5 + tap.seen / 30) for tap in taps],
        "mirrored": [tap._replace(seen=(1 - tap.seen[0], tap.seen[1])) for tap in taps],
        "tap 5 does not fit": [*taps[:4], taps[4]._replace(seen=(0.9, 0.9)), taps[5]],
        "outside the picture": [*taps[:5], taps[5]._replace(seen=(np.nan, 0))],
    }
    for words, wrong in mistakes.items():
        with pytest.raises(EdgeinferError, match=words):
            place_camera(wrong, 4 / 3)
    with pytest.raises(EdgeinferError, match="home the printer"):
        place_camera([tap._replace(head=None) for tap in taps], 4 / 3, MOVES_IN_Y)


def test_the_print_area_holds_the_part_wherever_its_bed_slides_and_grows_with_it():
    design = read_design([b"M83\nG0 X90 Y80 Z1\n", *(b"G1 Z%d\nG2 I20 J20 E1\n" % z for z in range(1, 40, 4))])
    placed = camera(2, MOVES_IN_Y)
    early, late = (job_area(design, placed, position) for position in (40, design.size))
    for y in design.bounds[1::2]:
        [(_, outline)] = outlines(design, placed, head=(0, y, 0))
        assert (late[:2] <= np.min(outline, 0)).all()
        assert (np.max(outline, 0) <= late[2:]).all()
    assert late.top < early.top
    assert (late.right - late.left) * (late.bottom - late.top) < 0.5
    assert job_area(design, replace(placed, pose=placed.pose + np.eye(8)[0] * np.pi), 40) is None


@pytest.mark.parametrize(
    ("columns", "slack", "named"),
    [
        ([4, 5], 0, 0),
        ([8, 9], 0, 1),
        ([6, 7], 0, None),  # between them
        ([4, 5, 17], 0, None),  # and much elsewhere
        ([16, 17], 0, None),
        ([5], 0.15, None),  # with a camera that may be far off
        ([], 0, None),
    ],
)
def test_a_part_is_named_only_beyond_doubt(columns, slack, named):
    parts = [np.array([(x - 0.06, 0.42), (x + 0.06, 0.58)]) for x in (0.25, 0.45)]
    logits = np.full((15, 20), -5.0)
    logits[6:9, columns] = 3
    assert part_at(logits, [*parts, np.empty((0, 2))], 4 / 3, slack) == named
