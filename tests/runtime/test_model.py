import copy
import json
import os
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

import edgeinfer
from edgeinfer import EdgeinferError
from edgeinfer.runtime import modelfile
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile, shipped_models
from tests.support.programs import ROOT, rig_python

LICENCES = dict.fromkeys(("con4vit", "con4vit-food"), "CC BY-SA 4.0") | {"pcam": "CC0"}


@pytest.mark.parametrize("name", LICENCES)
def test_shipped_models_are_small_int8_and_have_a_card(name):
    assert set(shipped_models()) == set(LICENCES)
    path = ROOT / "edgeinfer/models" / f"{name}.eim"
    assert LICENCES[name] in path.with_suffix(".md").read_text()
    file = ModelFile.open(name)
    assert sum(map(len, file.without_second_look().members.values())) < 8e6
    for plan in (data for member, data in file.members.items() if member.endswith("stage0.json")):
        sizes = [(weight["dtype"], np.prod(weight["shape"])) for weight in json.loads(plan)["weights"].values()]
        assert sum(size for dtype, size in sizes if dtype == "|i1") > 0.8 * sum(size for _, size in sizes)
    assert Model(file).may_pause == (name == "con4vit")


def test_back_ends_agree_through_a_failing_print(model, footage):
    others = [Model(model.file, backend=backend) for backend in ("numpy", "ncnn")]
    for rgb in footage.frames[20:50:2]:
        expected = pytest.approx(model.predict(rgb).scores["defect"], abs=0.05)
        assert [other.predict(rgb).scores["defect"] for other in others] == [expected] * 2


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (900, 7, 3), (64, 48), (50, 50, 4), (50, 50, 1)])
def test_any_picture_shape_gives_scores(model, shape):
    scores = model.predict(np.random.default_rng(0).integers(0, 256, shape, np.uint8)).scores
    assert list(scores) == ["ok", "defect"]
    assert sum(scores.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "picture", [np.zeros((9, 9, 3)), np.zeros((3, 9, 9), np.uint8), np.zeros((0, 9, 3), np.uint8), b"a.jpg", None]
)
def test_what_is_no_picture_is_refused(model, picture):
    with pytest.raises(EdgeinferError, match="uint8 array"):
        model.predict(picture)


def test_a_corrupted_file_is_refused_or_unharmed(model, footage, tmp_path):
    model.file.save(path := tmp_path / "model.eim")
    whole, rng, expected = path.read_bytes(), np.random.default_rng(0), model.predict(footage.frames[0])
    for trial in range(40):
        at = int(rng.integers(len(whole)) if trial % 2 else rng.integers(-400, 400) % len(whole))
        path.write_bytes(whole[:at] if trial % 4 == 0 else whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            loaded = edgeinfer.load(path)
        except EdgeinferError as error:
            assert "model.eim" in str(error)
        else:
            assert loaded.predict(footage.frames[0]) == expected


@pytest.mark.parametrize("backend", ["onnxruntime", "numpy"])
@pytest.mark.parametrize("key", ["labels", "inputs", "outputs", "stages", "thresholds"])
@pytest.mark.parametrize("value", [None, 3, [{}], {"defect": 7}])
def test_a_malformed_manifest_is_a_clear_error(model, backend, key, value):
    with pytest.raises(EdgeinferError, match="damaged"):
        Model(ModelFile(model.file.manifest | {key: value}, model.file.members), backend=backend)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with zipfile.ZipFile(tmp_path / "new.eim", "w") as archive:
        archive.writestr("manifest.json", '{"format": "edgeinfer-model", "version": 99}')
    with pytest.raises(EdgeinferError, match="version 99: upgrade"):
        edgeinfer.load(tmp_path / "new.eim")


def test_an_archive_that_unpacks_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(modelfile, "MAX_UNPACKED_BYTES", 2**20)
    with pytest.raises(EdgeinferError, match="limit of 1 MB"):
        edgeinfer.load("con4vit")


def test_a_kernel_can_be_a_stage(model, footage):
    from edgeinfer import kernels

    manifest = copy.deepcopy(model.file.manifest)
    manifest["stages"].append({"kind": "kernel", "kernel": "squash", "inputs": ["features"], "outputs": ["squashed"]})
    manifest["outputs"]["features"] = "squashed"
    inputs = model.prepare(footage.frames[0])
    squashed = Model(ModelFile(manifest, model.file.members)).run(inputs)["features"]
    np.testing.assert_allclose(squashed, kernels.squash(model.run(inputs)["features"]))


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    ).stdout


PREDICT = "import edgeinfer, numpy; model = edgeinfer.load(); model.predict(numpy.zeros((9, 9, 3), 'uint8'))\n"


def test_telemetry_is_off_before_onnx_runtime_loads():
    spy = """
import os, sys
def spy(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(spy)
"""
    assert set(run_python(spy + PREDICT).split()) == {"1"}


def test_the_numpy_back_end_loads_nothing_heavy():
    heavy = {"numba", "onnxruntime", "ncnn", "onnx", "cv2", "torch"}
    report = f"import sys; print(model.backend, {heavy} & set(sys.modules))"
    assert run_python(PREDICT + report, EDGEINFER_BACKEND="numpy") == "numpy set()\n"


@pytest.mark.parametrize(("absent", "backend"), [("", "ncnn"), ("ncnn=None", "numpy")])
def test_it_falls_back_where_the_fast_libraries_are_absent(absent, backend):
    prelude = f"import sys; sys.modules.update(numba=None, onnxruntime=None, cv2=None, {absent})\n"
    assert run_python(prelude + PREDICT + "print(model.backend)") == f"{backend}\n"


def test_it_runs_with_the_oldest_libraries_that_it_allows():
    command = [rig_python("oldest"), "-m", "pytest", "--noconftest", "-rs", "tests/runtime/test_on_device.py"]
    command += ["tests/kernels/test_startup.py::test_the_cache_is_used_unless_it_is_damaged_or_stale"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, "skipped" in result.stdout) == (0, False), result.stdout


def test_a_watch_of_a_print_loads_neither_numba_nor_opencv(both_looks, footage, tmp_path):
    (tmp_path / "1.jpg").write_bytes(footage.jpegs[0])
    code = "import sys, edgeinfer.cli as cli; cli.main(sys.argv[1:]); print({'numba', 'cv2'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code, "watch", tmp_path, "--json"], capture_output=True, text=True)
    assert ('"score": 0' in done.stdout, done.stdout.splitlines()[-1]) == (True, "set()")


@pytest.fixture
def with_a_large_member(tmp_path):
    ModelFile({}, {"weights": (weights := bytes(range(256)) * 2**14)}).save(path := tmp_path / "large.eim")
    return path, weights


def test_a_large_member_is_not_kept_in_memory_and_outlasts_an_upgrade(with_a_large_member):
    path, weights = with_a_large_member
    tracemalloc.start()
    file = ModelFile.open(path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    ModelFile({}, {"weights": b"newer"}).save(path)
    assert held < len(weights) / 10
    assert (file.members | {"more": b""})["weights"] == weights


def test_a_model_file_that_is_overwritten_in_place_says_so(with_a_large_member):
    file = ModelFile.open(path := with_a_large_member[0])
    path.write_bytes(b"something else")
    with pytest.raises(EdgeinferError, match="overwritten while in use"):
        file.members["weights"]


def test_a_model_file_is_closed_when_it_is_dropped(with_a_large_member):
    before = len(os.listdir("/dev/fd"))
    for _ in range(20):
        ModelFile.open(with_a_large_member[0])
    assert len(os.listdir("/dev/fd")) < before + 20
