"""G-code into a design. One job, however it is written, must give one shape."""

import gzip
import random
import subprocess
import sys

import numpy as np
import pytest

from edgeinfer import EdgeinferError
from edgeinfer.design.reading import read_design, read_design_file
from edgeinfer.design.shape import NO_PART
from tests.support.programs import ROOT

SEEDS = range(5)


def read(text, encoding="utf-8"):
    return read_design([text.encode(encoding)])


def rings(seed):
    """Four layers of two polygons that stand apart, each as its closed path."""
    rng, turn = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 7)[:-1]
    shapes = [np.add((x, 100), (rng.uniform(8, 15, 6) * [np.cos(turn), np.sin(turn)]).T) for x in (60, 130)]
    return [np.insert(shape[[*range(6), 0]], 2, z, 1).round(2) for z in (1, 2, 3, 4) for shape in shapes]


def written(paths, start="M83", travel="G0 X{x} Y{y} Z{z}", lay="G1 X{x} Y{y} E1", before="", after="", unit=1):
    lines, at, fed = ["G1 X0 Y0 Z9 F1200", start], np.array([0, 0, 9]), 0
    for number, path in enumerate(paths):
        for step, point in enumerate(path):
            fed += step > 0
            places = dict(
                zip(("x", "y", "z", "dx", "dy", "dz"), (np.append(point, point - at) / unit).round(5), strict=True)
            )
            lines.append((lay if step else travel).format(**places, fed=fed, line=len(lines)))
            lines += [before.format(part=number % 2)] * (step == 0)
            at = point
        lines.append(after.format(part=number % 2))
    return "\n".join(lines)


def apart(points, others):
    """Hausdorff's distance."""
    distances = np.linalg.norm(points[:, None] - others, axis=2)
    return max(distances.min(0).max(), distances.min(1).max())


def along(paths):
    return np.concatenate([np.linspace(path[:-1], path[1:], 24).reshape(-1, 3) for path in paths])


DIALECTS = {
    "relative E": {},
    "absolute E": {"start": "M82", "lay": "G1 X{x} Y{y} E{fed}"},
    "relative moves": {"start": "G91", "travel": "G0 X{dx} Y{dy} Z{dz}", "lay": "G1 X{dx} Y{dy} E1"},
    "inches": {"start": "G20\nM83", "unit": 25.4},
    "terse and numbered": {"lay": "n{line} g01x{x}y{y}e1*57"},
    "remarks": {"lay": "G1 (not X5) X{x} Y{y} E1 ; nor Y7"},
    "retractions and hops": {"travel": "G1 E-2\nG1 Z9\nG1 X{x} Y{y}\nG1 Z{z}\nG1 E2"},
    "two tools": {"before": "T{part}\nM104 S200 T{part}"},
    "paste by G0 and G1": {"lay": "G1 X{x} Y{y}"},
    "paste by speed": {"travel": "G1 X{x} Y{y} Z{z} F6000", "lay": "G1 X{x} Y{y} F600"},
    "paste by hops": {"travel": "G1 Z9\nG1 X{x} Y{y}\nG1 Z{z}", "lay": "G1 X{x} Y{y}"},
    "paste by a valve": {"travel": "G1 X{x} Y{y} Z{z}", "lay": "G1 X{x} Y{y}", "before": "M3", "after": "M5"},
    "paste by a pin": {
        "travel": "G1 X{x} Y{y} Z{z}",
        "lay": "G1 X{x} Y{y}",
        "before": "SET_PIN PIN=air VALUE=0.5",
        "after": "SET_PIN PIN=air VALUE=0",
    },
    "paste that E only primes": {"start": "M83\nG1 X2 E3", "lay": "G1 X{x} Y{y}"},
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_shape(dialect):
    for seed in SEEDS[:2]:
        design = read(written(paths := rings(seed), **DIALECTS[dialect]))
        assert apart(design.points[design.points[:, 2] < 9], along(paths)) < 0.6
        assert (design.layer_height, design.is_guessed) == (1, dialect.startswith("paste"))
        assert (np.diff(design.positions) >= 0).all()


def test_a_moved_origin_and_a_reset_extruder_keep_the_beds_coordinates():
    design = read("M82\nG0 X50 Y50 Z1\nG92 X0 Y0 E100\nG1 X10 E101\nG92 E0\nG1 Y10 E1\nG1 X90 E0.5")
    assert design.bounds == pytest.approx((50, 50, 60, 60), abs=0.5)


@pytest.mark.parametrize("by_radius", [False, True])
def test_arcs_lie_on_their_circle_and_turn_the_right_way(by_radius):
    rng = np.random.default_rng(0)
    for _ in range(20):
        radius, first, turn = rng.uniform(3, 60), rng.uniform(0, 6), rng.uniform(0.5, 6) * rng.choice([-1, 1])
        true = 100 + 100j + radius * np.exp(1j * (first + np.linspace(0, turn, 700)))
        start, end, arm = true[0], true[-1], 100 + 100j - true[0]
        centre = f"R{radius * np.sign(np.pi - abs(turn)):.4f}" if by_radius else f"I{arm.real:.4f} J{arm.imag:.4f}"
        arc = f"G{3 if turn > 0 else 2} X{end.real:.4f} Y{end.imag:.4f} {centre} E5"
        design = read(f"G0 X{start.real:.4f} Y{start.imag:.4f} Z1\n{arc}")
        assert apart(design.points[:, :2], np.column_stack([true.real, true.imag])) < 0.6


def test_a_spiral_of_whole_circles_has_layers():
    design = read("M83\nG0 X120 Y100 Z0\n" + "".join(f"G3 I-20 J0 Z{1.5 * turn} E9\n" for turn in range(1, 9)))
    assert (*design.bounds, design.height, design.layer_height) == pytest.approx((80, 80, 120, 120, 12, 1.5), abs=0.2)


@pytest.mark.parametrize(
    ("before", "after", "names"),
    [
        ("EXCLUDE_OBJECT_START NAME=p{part}", "EXCLUDE_OBJECT_END", ("p0", "p1")),
        ("EXCLUDE_OBJECT_START NAME='a b{part}'\n; printing object other", "", ("a b0", "a b1")),
        ("; printing object crème id:{part}", "; stop printing object", ("crème id:0", "crème id:1")),
        (";MESH:m{part}.stl", ";MESH:NONMESH", ("m0.stl", "m1.stl")),
        ("M486 S{part}\nM486 Acopy", "M486 S-1", ("copy", "copy (2)")),
        ("", "", ("", "")),
    ],
)
def test_parts_are_known_by_their_labels_or_by_standing_apart(before, after, names):
    design = read(written(rings(0), "M83\nG0 X5 Y5 Z1\nG1 X200 E9", before=before, after=after))
    assert design.names == names
    (x, y, _), parts = design.points.T, design.parts
    assert (parts == np.where(y < 10, NO_PART, x > 95)).all()
    if names[0]:
        assert set(parts[design.laid(design.size, [names[0].upper()])]) == {NO_PART, 1}


def test_a_bed_travels_to_a_prime_tower_and_not_to_the_purge_line():
    tower = "".join(f"G0 X200 Y180 Z{z}\nG1 X210 E1\n" for z in range(1, 6))
    text = written(rings(0), "M83\nG0 X5 Y5 Z1\nG1 X200 E9", before="M486 S{part}", after="M486 S-1")
    design = read(f"{text}\n{tower}")
    assert design.travel == (design.bounds[1], 180)


def test_line_ends_encodings_and_chunks_change_neither_the_job_nor_its_count_of_bytes(tmp_path):
    text = "; crème brûlée\n" + written(rings(0))
    plain, rng = read(text), random.Random(0)
    for data in (
        text.replace("\n", "\r\n").encode(),
        text.replace("\n", "\r").encode(),
        text.partition("\n")[2].encode("utf-8-sig"),
        text.encode("cp1252"),
    ):
        cuts = sorted(rng.sample(range(len(data)), 200))
        design = read_design(data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
        assert (design.fingerprint, design.size) == (plain.fingerprint, len(data))
        assert np.array_equal(design.points, plain.points)
    (path := tmp_path / "job.gcode.gz").write_bytes(gzip.compress(text.encode()))
    assert read_design_file(path).fingerprint == plain.fingerprint
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(EdgeinferError, match="cannot read"):
        read_design_file(path)


def test_only_the_moves_make_the_fingerprint():
    text = written(rings(0))
    same = "; sliced again\nM104 S215\nM106 S80\n" + written(rings(0), before="; printing object new{part}")
    others = text, text.replace("Z4", "Z5"), text.replace("E1", "E2"), text.replace("F1200", "F900")
    assert read(same).fingerprint == read(text).fingerprint
    assert len({read(one).fingerprint for one in others}) == 4


def test_time_goes_by_the_moves_or_else_by_the_slicers_word():
    layers = [f"G1 Z{z}\nG1 X{100 * (z % 2)} E1\n" for z in range(1, 41)]
    design = read("M83\nG1 X0 Y0 Z0 F600\n" + "".join(layers))
    assert design.seconds == pytest.approx(404, rel=0.01)
    assert design.height_at(design.position_at(195)) == 20
    assert design.seconds_at(design.position_of_height(21)) == pytest.approx(202, rel=0.01)
    told = "".join(f"M73 P{round(2.5 * at)} R{(40 - at) // 2}\n{layer}" for at, layer in enumerate(layers))
    assert read("M83\nG1 X0 Y0 Z0 F600\n" + told).seconds == pytest.approx(1200, rel=0.05)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"GCDE\1\0\0\0", "binary G-code"),
        (b"PK\3\4", "3MF"),
        (gzip.compress(b"G1 X1"), "compressed"),
        ("G1 X1 E1".encode("utf-16"), "UTF-8"),
        (b"a" * 2**21, "not plain G-code"),
        (b"", "no moves"),
        (b"<html>Not found</html>", "no moves"),
        (b"G1 X1 Y1 Z1\nG1 X" + b"9" * 400, "farther than any printer"),
    ],
    ids=range(8),
)
def test_what_is_no_job_is_refused_in_words(data, words):
    with pytest.raises(EdgeinferError, match=words):
        read_design([data[:2], data[2:]])


def test_a_large_job_grows_coarser_and_not_larger():
    layer = "".join(f"G1 X{200 * (y % 2)} Y{y} E1\n" for y in range(0, 200, 5))
    design = read("M83\nG0 X0 Y0 Z0\n" + "".join(f"G0 X0 Y0 Z{z}\n{layer}" for z in range(1, 31)))
    assert len(design.points) <= 40_000 < len(design.points) * design.cell / 0.5
    assert (*design.bounds, design.height) == pytest.approx((0, 0, 200, 195, 30), abs=design.cell)


@pytest.mark.long
def test_200_mb_take_under_50_mb_of_memory():
    said = subprocess.check_output([sys.executable, "-m", "benchmarks.design_reading"], cwd=ROOT, text=True).split()
    assert int(said[0]) >= 200
    assert int(said[-4]) < 50
