"""Installing as owners do, into OctoPrints that have no Numba, ONNX Runtime or OpenCV."""

import contextlib
import os
import re
import subprocess
import sys
from urllib.parse import urljoin

import pytest
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import wait_for
from edgeinfer_export.demo.octoprint import long_job
from octoprint_defect import updates
from octoprint_defect.options import Options

from edgeinfer import EdgeinferError
from tests.support.footage import write_frames
from tests.support.installing import git, page_at, repository
from tests.support.octoprint import PluginRig
from tests.support.process import Running
from tests.support.programs import IS_LONG, ROOT, rig_python
from tests.support.servers import http_server

NO_INDEX = {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONPATH": ""}
AS_BUILT = {"PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # to pip, 0 turns the isolation off


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--wheel-dir", folder, ROOT, env=os.environ | NO_INDEX | AS_BUILT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    return repository(tmp_path_factory.mktemp("upstream") / "edgeinfer.git")


@pytest.mark.long
@pytest.mark.parametrize("name", ["octoprint1", "octoprint2"])
def test_the_plugin_manager_installs_it_and_it_pauses(wheel, footage, tmp_path, name):
    python = rig_python(name)
    run(python, "-m", "pip", "uninstall", "--yes", "edgeinfer")
    with http_server(
        lambda request: request.reply(wheel.read_bytes() if request.path.endswith(".whl") else b"[]")
    ) as url:

        def with_plugin_manager(config):
            config["plugins"]["_disabled"].remove("pluginmanager")
            config["plugins"]["pluginmanager"] = {"repository": f"{url}/plugins.json", "notices": f"{url}/notices.json"}

        camera, settings = SnapshotServer(footage.showing_healthy()), {"action": "pause", "tested": "filament"}
        with contextlib.closing(
            PluginRig(tmp_path, camera, settings, with_plugin_manager, python=python, environment=NO_INDEX | AS_BUILT)
        ) as rig:
            rig.call("/api/plugin/pluginmanager", {"command": "install", "url": f"{url}/{wheel.name}"})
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
            rig.ready()
            assert not any("onnxruntime" in one.path for one in rig.child().memory_maps())
            rig.call("/plugin/edgeinfer/setup", {"step": "test"})
            wait_for("the test pause", lambda: rig.live()["test"]["waiting"], 120)
            rig.end_print()
            rig.start_print(long_job())
            rig.fail_and_pause(footage)
            assert "G1 Z10.3 F300" in rig.sent()
            assert 'data-edgeinfer="panel"' in rig.session.get(f"{rig.url}/plugin/edgeinfer/").text


def test_without_numpy_the_plugin_loads_and_says_what_to_install(footage, tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('libopenblas.so.0: cannot open shared object file')")
    camera = SnapshotServer(footage.showing_healthy())
    with contextlib.closing(PluginRig(tmp_path / "base", camera, {}, environment={"PYTHONPATH": str(tmp_path)})) as rig:
        assert rig.until("the advice", lambda status: "sudo apt install libopenblas0" in status["reason"])


@pytest.mark.parametrize("source", ["wheel", "git"] if IS_LONG else ["git"])
def test_installed_outside_the_checkout_it_watches_and_serves_the_page(request, upstream, footage, tmp_path, source):
    target, frames = tmp_path / "site", write_frames(tmp_path / "print", footage.healthy[-4:] + footage.failed[:4])
    wanted = request.getfixturevalue("wheel") if source == "wheel" else f"git+file://{upstream}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--target",
        target,
        wanted,
        env=os.environ | NO_INDEX | AS_BUILT,
    )
    environment = os.environ | {"PYTHONPATH": str(target), "PYTHONSAFEPATH": "1", "EDGEINFER_BACKEND": "numpy"}
    assert run(sys.executable, "-c", "import edgeinfer; print(edgeinfer.__file__)", env=environment).startswith(
        str(target)
    )
    assert "_EDGEINFER" in run(target / "bin/edgeinfer", "doctor", "--klipper-include", env=environment)
    if source == "git":
        assert "frame7.jpg: defect" in run(target / "bin/edgeinfer", "predict", frames, env=environment)
        assert "DEFECT" in run(target / "bin/edgeinfer", "watch", frames, env=environment)
    options = "--config", tmp_path / "farm.toml", "--listen", "127.0.0.1:0", "--json"
    with Running("serve", *options, environment=environment) as serving:
        page, browser = page_at(url := serving.wait("serving")["url"])
        assets = re.findall(r'(?:src|href)="([^"]*assets/[^"]+)"', page.text)
        assert (page.status_code, {browser.get(urljoin(url, asset)).status_code for asset in assets}) == (200, {200})


def test_octoprints_checker_is_told_nothing_without_an_address_and_the_newest_commit_with_one(upstream):
    from octoprint.plugins.softwareupdate.exceptions import NetworkError
    from octoprint.plugins.softwareupdate.version_checks.python_checker import get_latest

    assert updates.check_config(Options({}).update_repository) == {}
    check = updates.check_config(f"file://{upstream}")["edgeinfer"]
    found, is_current = get_latest("edgeinfer", check)
    assert (found["remote"]["value"], is_current) == (git(upstream, "rev-parse", "HEAD"), False)
    with pytest.raises(NetworkError):
        updates.check_config(f"file://{upstream}/absent")["edgeinfer"]["python_checker"].get_latest()


@pytest.mark.long
def test_software_update_follows_the_repository_once_it_is_named(wheel, upstream, footage, tmp_path):
    python, camera = rig_python("octoprint1"), SnapshotServer(footage.showing_healthy())
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-compile",
        "--force-reinstall",
        wheel,
        env=os.environ | NO_INDEX | AS_BUILT,
    )
    with http_server(lambda request: request.reply(b"{}")) as url:

        def with_software_update(config):
            """Nothing else that it knows of is looked for."""
            disabled = config["plugins"]["_disabled"]
            disabled.remove("softwareupdate")
            disabled += ["file_check", "firmware_check"]
            checks = {name: {"type": "always_current"} for name in ("octoprint", "pip")}
            config["plugins"]["softwareupdate"] = {
                "check_overlay_url": url,
                "checks": checks,
                "minimum_free_storage": 1,
            }

        def checked():
            return rig.call("/plugin/softwareupdate/check?force=true")["information"]

        options = {"python": python, "environment": NO_INDEX | AS_BUILT}
        with contextlib.closing(PluginRig(tmp_path, camera, {}, with_software_update, **options)) as rig:
            assert checked().keys() == {"octoprint", "pip"}
            for address in (f"file://{upstream}", "--upload-pack=x"):
                rig.configure(update_repository=address)
            rig.close()
            rig.start()
            found = checked()["edgeinfer"]
            assert (found["updateAvailable"], found["updatePossible"], found["error"]) == (True, True, None)
            assert found["information"]["remote"]["value"] == git(upstream, "rev-parse", "HEAD")
            rig.call("/plugin/softwareupdate/update", {"targets": ["edgeinfer"]})
            [outcome] = wait_for("the update", lambda: rig.call("/plugin/softwareupdate/updatelog")["updatelog"], 300)
            found = checked()["edgeinfer"]
            assert (outcome["success"], found["updateAvailable"], found["error"]) == (True, False, None)


@pytest.mark.parametrize("address", ["example.org/a", "https://me:key@example.org/a", "ext::sh", "https://a/b@{c}"])
def test_an_address_for_updates_that_git_or_pip_would_misread_is_refused(address):
    with pytest.raises(EdgeinferError, match="address to clone from"):
        updates.checked(address)
