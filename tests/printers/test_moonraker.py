import os
import subprocess
import sys
from pathlib import Path

from tests.support.programs import missing, program, rig_python


def test_against_a_real_moonraker():
    """Left to itself Moonraker looks for its own address and for news, so it gets a network of loopback alone."""
    rig_python("moonraker")
    unshare = [program("unshare"), "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    if subprocess.run([*unshare, "true"]).returncode:
        missing("a network namespace")
    scenarios = Path(__file__).with_name("moonraker_scenarios.py")
    inside = [
        "sh",
        "-c",
        '"$0" link set lo up && exec "$@"',
        program("ip"),
        sys.executable,
        "-m",
        "pytest",
        "-q",
        scenarios,
    ]
    result = subprocess.run([*unshare, *inside], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
