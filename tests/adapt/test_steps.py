from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from edgeinfer_export.adapt import student
from edgeinfer_export.adapt.diagnostics import Diagnostics, warnings_from
from edgeinfer_export.adapt.grounding import Ground, ground
from edgeinfer_export.adapt.integrating import integrated
from edgeinfer_export.adapt.registering import Landmarks, Unregistered, check, register
from edgeinfer_export.adapt.views import View, listed_eyes
from edgeinfer_export.lab.listing import Listing
from edgeinfer_export.vessels.crops import about, warp

from edgeinfer import EdgeinferError
from tests.support.specimens import fundus, vessel_map

FIVE = ["background", "capillary", "artery", "vein", "faz"]


def seen(labels, matrix=None, side=200, inverted=False):
    matrix = np.eye(3) if matrix is None else matrix
    pixels, vessels = (warp(one, matrix, (side, side)) for one in (fundus(labels), (labels > 0).astype(np.float32)))
    return Landmarks.of(255 - pixels if inverted else pixels, vessels * (not inverted))


@pytest.mark.parametrize("seed", range(6))
def test_a_known_movement_is_found_also_in_a_modality_with_bright_vessels(seed):
    rng, labels = np.random.default_rng(seed), vessel_map(seed, 320)
    fixed = about((160, 160), 0, 1, (100, 100))
    moving = about(rng.uniform(130, 190, 2), rng.uniform(-12, 12), rng.uniform(0.9, 1.3), (100, 100))
    found = register(seen(labels, fixed), seen(labels, moving, inverted=seed % 2))
    points = rng.uniform(50, 150, (1, 20, 2))
    expected = cv2.perspectiveTransform(points, fixed @ np.linalg.inv(moving))
    assert np.abs(cv2.perspectiveTransform(points, found) - expected).max() < 0.5


def test_other_eyes_and_blank_views_are_rejected():
    views = [*(seen(vessel_map(seed)) for seed in range(5)), seen(np.zeros((200, 200), np.uint8))]
    views.append(Landmarks.of(np.zeros((9, 9, 3), np.uint8), np.zeros((9, 9), np.float32)))
    for one in views:
        for other in (view for view in views if view is not one):
            with pytest.raises(Unregistered):
                register(one, other)


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        (np.diag([2.1, 2.1, 1]), "scale"),
        (np.diag([-1.0, 1, 1]), "scale"),
        (about((0, 0), 16, 1, (0, 0)), "turn"),
        (np.array([[1, 0.6, 0], [0, 1, 0], [0, 0, 1]]), "shear"),
        (np.array([[1, 0, 0], [0, 1, 0], [0.02, 0, 1]]), "perspective"),
    ],
)
def test_the_papers_checks(matrix, words):
    check(about((5, 5), -14, 1.9, (50, 0)))
    with pytest.raises(Unregistered, match=words):
        check(matrix)


def test_another_anchor_is_found_and_an_eye_is_never_forced():
    labels = vessel_map(0, 420)
    left, right, middle = (seen(labels, about((x, 200), 0, 1, (100, 100))) for x in (100, 310, 205))
    found = ground([left, right, middle], "abc")
    assert (found.anchor, round(found.between(1, 0)[0, 2])) == (2, 210)
    stranger = ground([left, middle, seen(vessel_map(1))], "abc")
    assert (stranger.matrices, stranger.reason.startswith("c on a")) == ([], True)


def test_integration_goes_by_region_and_replaces_only_artery_and_vein():
    pixels = np.full((100, 100, 3), 99, np.uint8)
    views = [View(Path(), "macula", False, pixels), *[View(Path(), "", True, pixels)] * 3]
    own = np.ones((100, 100), int)
    own[:20, 50], own[30:70, 50], own[48:52, 40:44] = 2, 2, 4
    theirs = np.where(own == 2, 3, 0)
    chances = [np.eye(5, dtype=np.float32)[labels] for labels in (own, theirs, theirs, theirs)]
    [(target, labels)] = integrated(views, chances, Ground(0, [np.eye(3).tolist()] * 4), FIVE).items()
    assert (target, labels[50, 50], labels[10, 50]) == (0, 2, 3)
    assert np.array_equal(labels[own != 2], own[own != 2])


def test_a_vessel_keeps_its_kind_along_a_stretch():
    chances = np.tile(np.float32([1, 0, 0]), (40, 40, 1))
    chances[20, 5:35], chances[20, 18:22] = (0.1, 0.8, 0.1), (0.1, 0.3, 0.6)
    view = View(Path(), pixels=np.full((40, 40, 3), 99, np.uint8))
    labels = integrated([view], [chances], Ground(0, [np.eye(3).tolist()]), ["background", "artery", "vein"])[0]
    assert (labels[20, 5:35] == 1).all()
    view.pixels[:, :12] = 0  # the camera's surround
    labels = integrated([view], [chances], Ground(0, [np.eye(3).tolist()]), ["background", "artery", "vein"])[0]
    assert (labels[20, :9].any(), labels[20, 12:35].all()) == (False, True)


@pytest.mark.parametrize("contrast", [-40, 40])
def test_a_vessel_ends_where_its_contrast_has_halved(contrast):
    pixels, chances = np.full((60, 60, 3), 120, np.uint8), np.tile(np.float32([1, 0, 0]), (60, 60, 1))
    pixels[14:16] = pixels[36:45] = 120 + contrast
    pixels[40] = 120  # the wide one reflects the light
    chances[13:17], chances[35:46] = (0.1, 0.9, 0), (0.1, 0, 0.9)
    ground = Ground(0, [np.eye(3).tolist()])
    labels = integrated([View(Path(), pixels=pixels)], [chances], ground, ["background", "artery", "vein"])[0]
    assert [np.flatnonzero(labels[:, 30] == kind).tolist() for kind in (1, 2)] == [[14, 15], [*range(36, 45)]]


def test_the_teacher_changes_kinds_and_not_outlines():
    taught, given = torch.tensor([2, 2, 0, 4, 255]), torch.tensor([3, 0, 2, 1, 255], dtype=torch.uint8)
    assert student.within_outlines(taught, given, FIVE).tolist() == [2, 0, 2, 4, 255]


def test_the_teachers_thresholds():
    def label(chances, ring):
        return student.confident_labels(
            torch.tensor(chances)[None, :, None, None], torch.tensor([[[ring]]]), FIVE
        ).item()

    assert [label([0.1, 0, 0.6, 0.3, 0], 0), label([0.1, 0, 0.45, 0.45, 0], 0), label([0, 0, 1.0, 0, 0], 255)] == [
        2,
        0,
        255,
    ]
    assert [label([1 - faz, 0, 0, 0, faz], ring) for faz in (0.3, 0.8) for ring in range(3)] == [4, 0, 0, 4, 4, 0]
    assert [student.ramp((0.1, 0.9), at) for at in (0, 0.5, 1)] == pytest.approx([0.1, 0.5, 0.9])


def test_warnings_without_masks():
    def diagnostics(agreement, artery):
        return Diagnostics(np.array([agreement]), {"artery": artery}, [])

    assert warnings_from(diagnostics(0.6, 0.03), diagnostics(0.65, 0.035)) == []
    worse, collapsed = warnings_from(diagnostics(0.6, 0.03), diagnostics(0.5, 0.01))
    assert ("agree less" in worse, "artery has collapsed" in collapsed) == (True, True)


def test_eyes_from_a_manifest(tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.png").touch()
    lines = [
        "Path;Patient;Eye;Region;Modality",
        "a.png;7;L;;auxiliary",
        "b.png;7;l;Macula;",
        "c.png;7;R;;",
        "d.png;8;L;;",
    ]
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    assert [[view.path.stem for view in eye.views] for eye in listed_eyes(Listing(tmp_path))] == [
        ["b", "a"],
        ["c"],
        ["d"],
    ]
    (tmp_path / "manifest.csv").write_text("path,eye\na.png,left\n")
    with pytest.raises(EdgeinferError, match=r"line 2.*whose"):
        listed_eyes(Listing(tmp_path))
