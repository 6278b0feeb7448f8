"""Fixtures import what they need when used, since the ARM runs have little installed."""

import fcntl
import json
import os
import signal
import sys
from dataclasses import dataclass

import pytest

from tests.support.programs import IS_LONG

pytest_plugins = ["tests.support.isolation"]
LONG_FIRST = ("plugin", "dashboard", "install", "printers", "lab", "adapt", "kernels", "export", "bench", "watch")

# The second look takes several times as long as the first, so only the tests that ask for `both_looks` pay for it.
os.environ["EDGEINFER_SECOND_LOOK"] = "0"
# A shell's background job ignores Ctrl-C, and so would the programs that the tests send it to.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def both_looks(monkeypatch):
    """The shipped detector as owners get it, also in the programs that the test starts."""
    import edgeinfer

    monkeypatch.delenv("EDGEINFER_SECOND_LOOK")
    return edgeinfer.load("con4vit")


def pytest_collection_modifyitems(items):
    """The folders with long files go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: (*LONG_FIRST, item.path.parent.name).index(item.path.parent.name))


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not IS_LONG:
        pytest.skip("`make test-long` runs it")


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def _no_watch_outlives_its_test(monkeypatch):
    yield
    if watching := sys.modules.get("tests.support.watching"):
        monkeypatch.setattr("edgeinfer.pausing.controller.CLOSING_SECONDS", 0)
        for rig in list(watching.Rig.started):
            rig.close()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def events(self, name):
        return [event for event in self.objects if event["event"] == name]

    def failed_with(self, words):
        return self.status == 1 and len(self.err.splitlines()) == 1 and words in self.err


@pytest.fixture
def cli(capsys, monkeypatch):
    from edgeinfer.cli import main

    monkeypatch.setattr("os.nice", lambda _: 0)
    before = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        capsys.readouterr()
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    yield run
    signal.signal(signal.SIGTERM, before)


@pytest.fixture(scope="session")
def model():
    import edgeinfer

    return edgeinfer.load("con4vit")


@pytest.fixture(scope="session")
def footage():
    from tests.support.footage import Footage

    return Footage()


@pytest.fixture
def mosquitto(tmp_path):
    from tests.support.mosquitto import Mosquitto

    broker = Mosquitto(tmp_path / "mosquitto")
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    """A model file, trained briefly on drawn vessels, with its data beside it."""
    from edgeinfer.cli import main
    from tests.support.specimens import write_masked

    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "segmenter"  # one for all the workers
    root.mkdir(exist_ok=True)
    with (root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (root / "drawn.eim").exists():
            arguments = [write_masked(root / "data"), "-o", root / "drawn.eim", "--work", root / "runs"]
            assert main(["train", "vessels", *map(str, arguments), "--steps", "120", "--size", "0"]) == 0
    return root / "drawn.eim"


@pytest.fixture
def failing(footage):
    return footage.healthy[-5:] + footage.failed
