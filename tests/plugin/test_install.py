"""Installing as owners do, into OctoPrints that have no Numba, ONNX Runtime or OpenCV."""

import contextlib
import email
import os
import subprocess
import sys
import tomllib
import zipfile

import pytest
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import wait_for
from edgeinfer_export.demo.octoprint import long_job
from packaging.requirements import Requirement

from tests.support.footage import write_frames
from tests.support.octoprint import PluginRig
from tests.support.programs import ROOT, program, rig_python
from tests.support.servers import http_server

LIGHT = {"numpy", "pillow", "paho-mqtt", "apprise", "requests", "urllib3", "websocket-client"}
LIGHT |= {"flask", "waitress", "tomlkit"}
NO_INDEX = {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def required(lines, machine):
    wanted = map(Requirement, lines)
    return {
        one.name for one in wanted if not one.marker or one.marker.evaluate({"platform_machine": machine, "extra": ""})
    }


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    run(sys.executable, ROOT / "scripts/portable.py", folder, "--offline", env=os.environ | NO_INDEX)
    return next(folder.glob("*.whl"))


def test_32_bit_systems_are_asked_for_nothing_heavy(portable):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert required(declared, "armv7l") == required(declared, "armv6l") == LIGHT < required(declared, "aarch64")
    with zipfile.ZipFile(portable) as wheel:
        metadata = email.message_from_bytes(
            wheel.read(next(name for name in wheel.namelist() if name.endswith("METADATA")))
        )
    assert required(metadata.get_all("Requires-Dist"), "aarch64") == LIGHT


@pytest.mark.parametrize("name", ["octoprint1", "octoprint2"])
def test_the_plugin_manager_installs_it_and_it_pauses(portable, footage, tmp_path, name):
    python = rig_python(name)
    run(python, "-m", "pip", "uninstall", "--yes", "edgeinfer")
    with http_server(
        lambda request: request.reply(portable.read_bytes() if request.path.endswith(".whl") else b"[]")
    ) as url:

        def with_plugin_manager(config):
            config["plugins"]["_disabled"].remove("pluginmanager")
            config["plugins"]["pluginmanager"] = {"repository": f"{url}/plugins.json", "notices": f"{url}/notices.json"}

        camera, settings = SnapshotServer(footage.showing_healthy()), {"action": "pause", "tested": "filament"}
        with contextlib.closing(
            PluginRig(tmp_path, camera, settings, with_plugin_manager, python=python, environment=NO_INDEX)
        ) as rig:
            rig.call("/api/plugin/pluginmanager", {"command": "install", "url": f"{url}/{portable.name}"})
            wait_for(
                "the install",
                lambda: (
                    "edgeinfer" in [plugin["key"] for plugin in rig.call("/plugin/pluginmanager/plugins")["plugins"]]
                ),
                120,
            )
            rig.close()
            rig.start()
            rig.connect()
            assert rig.ready()["backend"] == "numpy"
            rig.call("/plugin/edgeinfer/setup", {"step": "test"})
            assert rig.until("the test pause", lambda status: status["trial"]["state"] != "running")["trial"] == {
                "state": "paused",
                "reason": "",
            }
            rig.end_print()
            rig.start_print(long_job())
            rig.fail_and_pause(footage)
            assert "G1 Z10.3 F300" in rig.sent()
            assert 'data-edgeinfer="panel"' in rig.session.get(f"{rig.url}/plugin/edgeinfer/").text


def test_without_numpy_the_plugin_loads_and_says_what_to_install(footage, tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('libopenblas.so.0: cannot open shared object file')")
    camera = SnapshotServer(footage.showing_healthy())
    with contextlib.closing(PluginRig(tmp_path / "base", camera, {}, environment={"PYTHONPATH": str(tmp_path)})) as rig:
        assert "sudo apt install libopenblas0" in rig.until("the advice", lambda status: status["failures"])["reason"]


def test_it_works_installed_from_a_git_url(footage, tmp_path):
    target, frames = tmp_path / "site", write_frames(tmp_path / "print", footage.healthy[-4:] + footage.failed[:4])
    if subprocess.run([program("git"), "-C", ROOT, "cat-file", "-e", "HEAD:edgeinfer/models/con4vit.eim"]).returncode:
        pytest.skip("this is not a git checkout")
    options = ["--no-deps", "--no-build-isolation", "--target", target]
    run(sys.executable, "-m", "pip", "install", *options, f"git+file://{ROOT}", env=os.environ | NO_INDEX)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert run(sys.executable, "-c", "import edgeinfer; print(edgeinfer.__file__)", **elsewhere).startswith(str(target))
    assert "frame7.jpg: defect" in run(target / "bin/edgeinfer", "predict", frames, **elsewhere)
    assert "DEFECT" in run(target / "bin/edgeinfer", "watch", frames, **elsewhere)
