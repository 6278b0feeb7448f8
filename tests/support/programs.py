import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
IS_LONG = bool(os.environ.get("LONG_TESTS"))  # as `make test-long` sets it


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed: `make test` sets it up")


def program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin") or missing(name)


def rig_program(rig, name):
    return str(ROOT / ".rigs" / rig / "bin" / name) if (ROOT / ".rigs" / rig / "ready").exists() else missing(rig)


def rig_python(name):
    return rig_program(name, "python")
