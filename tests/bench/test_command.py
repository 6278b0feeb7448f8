import json
import os
import subprocess
import sys

import pytest

from edgeinfer.cli import main

# What a 32-bit Pi lacks. A module that is None in sys.modules cannot be imported.
WITHOUT_PEERS = """
import sys
sys.modules.update(dict.fromkeys(["numba", "onnxruntime", "cv2", "skimage", "onnx", "torch", "matplotlib"]))
"""
BENCH = """
import sys
from edgeinfer.cli import bench, main
from edgeinfer.bench import timing
bench._SECONDS_A_CASE, timing.REPEATS = 0, 1
sys.exit(main(["bench", *sys.argv[1:]]))
"""


def bench(folder, *arguments, prelude=""):
    environment = {name: value for name, value in os.environ.items() if name != "EDGEINFER_BACKEND"}
    command = [sys.executable, "-c", prelude + BENCH, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)


@pytest.mark.long
def test_json_covers_kernels_stages_and_startup_and_the_plot_is_drawn(tmp_path):
    for module in ("numba", "onnxruntime", "cv2", "matplotlib"):
        pytest.importorskip(module)
    done = bench(tmp_path, "--json", "--plot", "speed.png", "--report", "pi.md")
    assert done.returncode == 0, done.stderr
    rows = {row["case"]: row for row in map(json.loads, done.stdout.splitlines())}
    for row in rows.values():
        assert row["speedup"] == pytest.approx(row["peer_ms"] / row["ms"])
        assert row["peers"][row["peer"]] == row["peer_ms"] == min(row["peers"].values())
        assert row["machine"]["versions"]["numpy"]
    assert {"copy_ms", "compile_ms", "numpy_ms", "difference"} <= rows["acsf 5x5"].keys()
    for model in ("con4vit", "con4vit-food"):
        for stage in ("decode", "check and resize", "network", "JPEG to verdict"):
            assert rows[f"{model}: {stage}"]["peer"] == "ShuffleNetV2"
    wholes = ("con4vit: JPEG to verdict", "con4vit: JPEG through both looks", "con4vit-food: JPEG to verdict")
    assert len({rows[case]["peer_ms"] for case in wholes}) == 1
    assert rows["con4vit: JPEG through both looks, ncnn"]["peer_ms"] == rows[wholes[1]]["ms"]
    first, both = (rows[f"con4vit: a watch, {way}"] for way in ("first look", "both looks"))
    assert 10 < first["peak_mb"] < both["peak_mb"]
    assert (tmp_path / "pi.md").read_text().count("s of CPU a minute") == 4
    assert rows["pcam: network"]["peer"] == "float32 ONNX Runtime"
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_needs_only_what_a_32_bit_pi_has(tmp_path):
    done = bench(tmp_path, prelude=WITHOUT_PEERS)
    assert (done.returncode, done.stderr) == (0, "")
    verdict = next(line for line in done.stdout.splitlines() if line.startswith("con4vit: JPEG to verdict"))
    assert "none installed" in verdict
    assert "back end ncnn" in done.stdout
    assert "this machine will take the second look every" in done.stdout


def test_a_plot_without_matplotlib_names_the_extra_before_any_timing(tmp_path):
    done = bench(tmp_path, "--plot", "speed.png", prelude=WITHOUT_PEERS)
    assert (done.returncode, done.stdout) == (1, "")
    assert "[report]" in done.stderr


def test_an_unknown_plot_format_is_refused_before_any_timing(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    assert main(["bench", "--plot", str(tmp_path / "speed.txt")]) == 1
    printed = capsys.readouterr()
    assert not printed.out
    assert ".png, .svg or .pdf" in printed.err
