"""Each operator of the NumPy and ncnn back ends against ONNX Runtime."""

import numpy as np
import pytest
from edgeinfer_export import packing
from edgeinfer_export.packing import add_onnx_stage
from onnx import TensorProto, helper, numpy_helper

from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.runtime.numpy_ops import OPERATORS
from edgeinfer.runtime.stages import build_stage

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(0, 1, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


X, SCALE = floats(1, 4, 7, 6), np.float32(0.02)
UNARY = ["Erf", "Exp", "Flatten", "Gelu", "GlobalAveragePool", "GlobalMaxPool", "HardSigmoid", "HardSwish", "Identity"]
UNARY += [
    "Abs",
    "DynamicQuantizeLinear",
    "Dropout",
    "LeakyRelu",
    "LogSoftmax",
    "Neg",
    "Relu",
    "Shape",
    "Sigmoid",
    "Softmax",
    "Squeeze",
    "Tanh",
    "Transpose",
]
OUTPUTS = {"Split": 2, "DynamicQuantizeLinear": 3}
CASES = [
    *[(op, [X], {}) for op in UNARY],
    *[(op, [X, floats(4, 1, 6)], {}) for op in ("Add", "Sub", "Mul", "Div")],
    *[(op, [X, ints(1, -1)], {"keepdims": 0}) for op in ("ReduceMax", "ReduceMean", "ReduceSum")],
    ("Div", [ints(7, -7), ints(2)], {}),
    ("Gelu", [X], {"approximate": "tanh"}),
    ("Sqrt", [abs(X)], {}),
    ("Log", [abs(X)], {}),
    ("PRelu", [X, floats(4, 1, 1)], {}),
    (
        "ConvTranspose",
        [X, floats(4, 3, 3, 3), floats(3)],
        {"strides": [2, 2], "pads": [1] * 4, "output_padding": [1, 1]},
    ),
    ("ConvTranspose", [X, floats(4, 3, 2, 3)], {"group": 2, "dilations": [2, 1], "pads": [0, 1, 2, 0]}),
    ("Pow", [X, np.float32(2)], {}),
    ("Cast", [X * 9], {"to": TensorProto.INT64}),
    ("Clip", [X, np.float32(0), np.float32(1)], {}),
    ("Concat", [X, X * 2], {"axis": -1}),
    ("Expand", [floats(4, 1), ints(2, 1, 3)], {}),
    ("Gather", [X, ints(-1, 0)], {"axis": 2}),
    ("Gemm", [floats(2, 5), floats(3, 5), floats(3)], {"transB": 1, "alpha": 0.5}),
    ("MatMul", [X, floats(6, 2)], {}),
    ("MatMulInteger", [(X * 40 + 128).astype(np.uint8), (floats(6, 2) * 20).astype(np.int8), np.uint8(120)], {}),
    ("Range", [np.array(0.5, np.float32), np.float32(7), np.float32(1)], {}),
    ("Pad", [X, ints(0, 0, 1, 2, 0, 0, 0, 1)], {}),
    ("Pad", [X, ints(0, 0, 1, 2, 0, 0, 0, 1)], {"mode": "reflect"}),
    ("Reshape", [X, ints(0, 0, -1)], {}),
    ("Slice", [X, ints(1, -1), ints(2**62, -(2**62)), ints(1, 3), ints(2, -1)], {}),
    ("Split", [X, ints(1, 3)], {"axis": 1}),
    ("MatMulInteger", [np.uint8([[1, 200]]), np.int8([[3, 4], [5, -6]]), np.uint8(9), np.int8([1, -2])], {}),
    ("Equal", [ints(1, 2), ints(1, 3)], {}),
    ("IsNaN", [np.float32([1, np.nan])], {}),
    ("Where", [X > 0, X, -X], {}),
    ("Unsqueeze", [X, ints(0, -1)], {}),
    ("LayerNormalization", [X, floats(6), floats(6)], {}),
    ("InstanceNormalization", [X, floats(4), floats(4)], {}),
    ("Resize", [X, floats(0), np.float32([1, 1, 2, 3])], {}),
    (
        "Resize",
        [X, floats(0), np.float32([1, 1, 2, 2])],
        {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    ),
    ("BatchNormalization", [X, floats(4), floats(4), floats(4), abs(floats(4))], {}),
    ("QuantizeLinear", [X, SCALE, np.uint8(100)], {}),
    ("DequantizeLinear", [(X * 30).astype(np.int8), abs(floats(4)), np.arange(4, dtype=np.int8)], {}),
]
for _ in range(25):
    kernel = RNG.integers(1, 4, 2).tolist()
    window = {"kernel_shape": kernel, "strides": RNG.integers(1, 3, 2).tolist()}
    same = RNG.random() < 0.3 and min(kernel) > 1
    window |= (
        {"auto_pad": str(RNG.choice(["SAME_UPPER", "SAME_LOWER"]))}
        if same
        else {"pads": RNG.integers(0, kernel * 2).tolist()}
    )
    group, ceil = int(RNG.choice([1, 2, 4])), {} if same else {"ceil_mode": int(RNG.integers(2))}
    dilated = {} if same else {"dilations": RNG.integers(1, 3, 2).tolist()}
    CASES.append(("Conv", [X, floats(8, 4 // group, *kernel), floats(8)], window | dilated | {"group": group}))
    CASES.append(("MaxPool", [X], window | ceil))
    CASES.append(("AveragePool", [X], window | {"count_include_pad": int(RNG.integers(2))}))


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_matches_onnx_runtime(op, inputs, attributes):
    names, outputs = [f"in{i}" for i in range(len(inputs))], list("abc")[: OUTPUTS.get(op, 1)]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, **attributes)],
        op,
        [helper.make_tensor_value_info("in0", helper.np_dtype_to_tensor_dtype(inputs[0].dtype), inputs[0].shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in zip(names[1:], inputs[1:], strict=True)],
    )
    add_onnx_stage(
        file := ModelFile({}), helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    )
    fast, *others = (
        build_stage(file, file.manifest["stages"][0], backend, 1)(inputs[:1])
        for backend in ("onnxruntime", "numpy", "ncnn")
    )
    for results in others:
        for expected, found in zip(fast, results, strict=True):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_every_operator_has_a_case():
    assert {case[0] for case in CASES} == set(OPERATORS)


def test_a_transformer_in_several_stages_gives_the_same_results(monkeypatch):
    monkeypatch.setattr(packing, "_STAGE_BYTES", 100)
    nodes, weights = [], [numpy_helper.from_array(floats(6), "gain")]
    for block in range(3):
        weights.append(numpy_helper.from_array(floats(6, 6), f"w{block}"))
        nodes.append(helper.make_node("LayerNormalization", [f"x{block}", "gain"], [f"n{block}"]))
        nodes.append(helper.make_node("MatMul", [f"n{block}", f"w{block}"], [f"x{block + 1}"]))
    nodes.append(helper.make_node("Concat", ["x0", "x1", "x3"], ["taps"], axis=-1))
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x0", X.shape), ("taps", None))
    )
    graph = helper.make_model(
        helper.make_graph(nodes, "g", *ends, weights), opset_imports=[helper.make_opsetid("", 17)]
    )
    results = []
    for add, count in ((add_onnx_stage, 1), (packing.add_transformer_stages, 3)):
        add(file := ModelFile({}), graph)
        assert len(file.manifest["stages"]) == count
        tensors = {"x0": X}
        for stage in file.manifest["stages"]:
            run = build_stage(file, stage, "onnxruntime", 1)
            tensors |= zip(stage["outputs"], run([tensors[name] for name in stage["inputs"]]), strict=True)
        results.append(tensors["taps"])
    np.testing.assert_allclose(*results, atol=1e-6)
