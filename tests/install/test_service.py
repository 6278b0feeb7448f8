import struct
import subprocess
import sys
from unittest import mock

import pytest
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from packaging.requirements import Requirement

from tests.support.installing import Home
from tests.support.programs import IS_LONG, ROOT


def listed(name):
    return [line for line in (ROOT / "packaging" / name).read_text().splitlines() if not line.startswith("#")]


def required(machine, pointer_bytes):
    """What pip would be told on such a system."""
    with mock.patch("struct.calcsize", lambda code: pointer_bytes if code == "P" else struct.Struct(code).size):
        wanted = map(Requirement, ProjectMetadata(str(ROOT), PluginManager()).core.dependencies)
    return {one.name for one in wanted if not one.marker or one.marker.evaluate({"platform_machine": machine})}


def test_a_32_bit_python_gets_ncnn_and_nothing_heavy_whatever_its_kernel():
    heavy = {"numba", "onnxruntime", "opencv-python-headless"}
    light = required("aarch64", 8) - heavy
    assert required("aarch64", 8) == required("x86_64", 8) == light | heavy
    assert required("armv7l", 4) == required("aarch64", 4) == light | {"ncnn"}
    assert required("armv6l", 4) == light


def test_both_lists_of_requirements_ask_for_the_same_versions():
    assert set(listed("requirements-32-bit.txt")[:-1]) < set(listed("requirements.txt"))


def test_the_onnxruntime_that_crashes_on_a_pi_4_is_excluded():
    [allowed] = [one.specifier for one in map(Requirement, listed("requirements.txt")) if one.name == "onnxruntime"]
    assert list(allowed.filter(["1.20.1", "1.21.0", "1.21.1"])) == ["1.20.1", "1.21.1"]


@pytest.mark.skipif(not IS_LONG or sys.version_info[:2] != (3, 11), reason="`make test-long`, on Bookworm's Python")
def test_bookworms_picamera2_still_loads_after_an_install_and_an_update(tmp_path):
    """The user's site-packages stand in for apt's. simplejpeg is the part of picamera2 that NumPy 2 breaks."""
    home = Home(tmp_path)
    home.environment["PYTHONUSERBASE"] = str(tmp_path / "system")
    (system := tmp_path / "system/lib/python3.11/site-packages").mkdir(parents=True)

    def run(*command):
        return subprocess.check_output(command, env=home.environment, text=True, cwd=tmp_path / "bin")

    run(sys.executable, "-m", "pip", "install", "--target", system, "numpy==1.24.2", "simplejpeg==1.6.6")
    (system / "picamera2.py").write_text("import simplejpeg\n")
    done = home.install(python=sys._base_executable)
    assert done.returncode == 0, done.stdout + done.stderr
    python = home.venv / "bin/python"
    for _ in ("as installed", "as Moonraker updates it"):
        assert run(python, "-c", "import picamera2, cv2, numpy; print(numpy.__version__)").startswith("1.")
        assert "ONNX Runtime and Numba" in run(home.venv / "bin/edgeinfer", "doctor")
        run(python, "-m", "pip", "install", "-U", "-r", home.clone / "packaging/requirements.txt")
