"""What the frame loop tells the judge of the printer and the host, and what it passes on to the owner."""

import copy
from types import SimpleNamespace

import pytest
from edgeinfer_export.demo.loopback import wait_for

import edgeinfer
from edgeinfer.detect.cadence import SLOW
from edgeinfer.detect.freshness import Freshness
from edgeinfer.detect.growth import ClogCheck
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from tests.support.growing import growing
from tests.support.watching import Rig

FRAMES = [encode_jpeg(rgb) for rgb in growing(8)]


@pytest.fixture(scope="module")
def model():
    return edgeinfer.load("con4vit-food")


def with_camera(rig):
    rig.loop.camera = SimpleNamespace(
        newest=lambda: Frame(FRAMES[rig.loop._frames % len(FRAMES)]),
        close=lambda: None,
        advice=None,
        name="bed",
        orientation=rig.loop.camera.orientation,
    )
    rig.read()
    return rig


def test_the_judge_hears_whether_material_is_being_laid_down(model, tmp_path, monkeypatch):
    rig, heard = Rig(model, tmp_path), []
    monkeypatch.setattr(Freshness, "is_repeat", lambda _, rgb, seconds, moving: heard.append(moving))
    expected = [
        ({"heating": True, "progress": 0.0}, False),
        ({"extruded": 0, "progress": 0.01}, False),
        ({"extruded": 5, "progress": 0.01}, True),
        ({"extruded": 5, "progress": 0.01}, None),
        ({"extruded": 4, "progress": 0.01}, None),  # a retraction
        ({"progress": 0.02}, True),
        ({}, None),
    ]
    for jpeg, (rig.printer.shows, _) in zip(FRAMES, expected, strict=False):
        rig.show([jpeg], 10)
    assert heard == [moving for _, moving in expected]


@pytest.fixture
def scenes(monkeypatch):
    """Those that the clog check is shown."""
    monkeypatch.setattr(ClogCheck, "look", lambda _, scene: seen.append(scene))
    return (seen := [])


@pytest.mark.parametrize(("frame_seconds", "stretch"), [(None, 1), (30, None)])
def test_only_a_camera_in_its_own_time_is_live(model, tmp_path, scenes, frame_seconds, stretch):
    rig = with_camera(Rig(model, tmp_path, frame_seconds=frame_seconds))
    rig.show(FRAMES[:2])  # as a replay does
    rig.loop.step(2)
    assert [scene.stretch for scene in scenes] == [None, stretch]


def test_a_busy_farm_stretches_the_second_look_and_the_owner_is_told(model, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "second_look", copy.copy(model))
    rig, farm = with_camera(Rig(model, tmp_path, interval=0.01)), SimpleNamespace(stretch=3)
    rig.loop.pace.interval = lambda wanted: wanted * farm.stretch
    rig.watch._spawn(lambda: rig.loop.run(rig.watch.stop), patient=True, delay=0)
    assert wait_for("the problem", lambda: rig.watch.events.problems.get("second look")) == SLOW
    farm.stretch = 1
    wait_for("the recovery", lambda: "second look" not in rig.watch.events.problems)


def test_a_repeated_picture_is_no_new_evidence_for_the_checks(model, tmp_path, scenes):
    Rig(model, tmp_path).show([FRAMES[0], FRAMES[1], FRAMES[1], FRAMES[1], FRAMES[2]], 5)
    assert [scene.seconds for scene in scenes] == [5, 20]
