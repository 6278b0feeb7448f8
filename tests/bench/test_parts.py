import math
from importlib import resources

import numpy as np
import pytest

from edgeinfer import EdgeinferError, kernels
from edgeinfer.bench import kernel_runs, machine, scene, table
from edgeinfer.bench.kernel_cases import Case
from edgeinfer.bench.timing import Result
from edgeinfer.detect.check import Models, Situation
from edgeinfer.detect.judge import Judge
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_a_peer_that_disagrees_stops_the_benchmark(error):
    s = np.ones((4, 8), np.float32)
    case = Case(
        "squash", lambda **options: kernels.squash(s, **options), s, {"rival": lambda: kernels.squash(s) + error}, 1e-6
    )
    with pytest.raises(EdgeinferError, match="squash differs from rival"):
        kernel_runs.measure(case, 0)


def test_a_result_has_the_medians_and_the_spread_of_ratios_within_each_repeat():
    result = Result.of("case", [1, 2, 4], {"slow": [9, 9, 9], "quick": [3, 4, 8]})
    assert (result.ms, result.peer, result.speedup) == (2, "quick", 2)
    assert (result.ms_spread, result.speedup_spread) == ((1, 4), (2, 3))


def test_the_jpegs_differ_and_are_as_large_as_a_webcams():
    first, second = scene.jpeg(0), scene.jpeg(1)
    assert first != second
    assert 100_000 < len(first) < 200_000


def test_shufflenet_is_folded_to_its_full_size_at_load(tmp_path):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    packaged = (resources.files("edgeinfer.bench") / "graphs/shufflenet.onnx").read_bytes()
    onnxruntime.InferenceSession(packaged, options, providers=["CPUExecutionProvider"])
    graph = onnx.load(options.optimized_model_filepath).graph
    assert "Tile" not in {node.op_type for node in graph.node}
    weights = [tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims]
    assert (
        sum(math.prod(tensor.dims) for tensor in weights) == 1_253_604 - 8_090
    )  # torchvision's, with one bias a filter for its norms' two


def test_a_pi_reports_its_temperature_and_throttling(tmp_path, monkeypatch):
    files = {
        "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
        "sys/class/thermal/thermal_zone0/temp": "81300\n",
        "bin/vcgencmd": "#!/bin/sh\necho throttled=0x50004\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "bin/vcgencmd").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    lines = table.machine_lines(machine.describe(tmp_path))
    assert lines[0].startswith("Raspberry Pi 4 Model B Rev 1.4 (")
    assert lines[2:] == ["temperature: 81 C", "throttling: under-voltage earlier, throttled"]


def test_every_turn_of_the_benchmarks_pictures_is_really_judged(model):
    judge, jpegs, situation = Judge(), [scene.jpeg(seed) for seed in range(2)], Situation(WatchSpec(), Models(model))
    assert all(judge.judge(Frame(jpegs[at % 2]), 30 * at, situation).findings for at in range(12))
