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


def rig_python(name):
    return str(ROOT / ".rigs" / name / "bin/python") if (ROOT / ".rigs" / name / "ready").exists() else missing(name)
