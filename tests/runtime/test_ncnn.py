"""The patterns that ncnn takes over, and their near misses, against NumPy. It also runs on emulated ARM."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from edgeinfer.runtime.numpy_graph import NumpyGraph

pytest.importorskip("ncnn")
from edgeinfer.runtime import ncnn_graph

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(0, 1, shape).astype(np.float32)


class Plan:
    """Its input is "x"."""

    def __init__(self):
        self.nodes, self.weights, self.data = [], {}, b""

    def __call__(self, op, *inputs, outputs=1, **attributes):
        names = [f"t{len(self.nodes)}.{number}" for number in range(outputs)]
        self.nodes.append({"op": op, "inputs": [*map(self.name, inputs)], "outputs": names, "attributes": attributes})
        return names if outputs > 1 else names[0]

    def name(self, value):
        if isinstance(value, str):
            return value
        array, name = np.asarray(np.float32(value) if type(value) is float else value), f"c{len(self.weights)}"
        self.weights[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": len(self.data)}
        self.data += array.tobytes()
        return name

    def graph(self, outputs, rewrite=None):
        return NumpyGraph({"weights": self.weights, "nodes": self.nodes}, self.data, ["x"], outputs, rewrite)

    def on_ncnn(self, *outputs):
        return self.graph(list(outputs), partial(ncnn_graph.with_ncnn, threads=1))

    def check(self, x, outputs, left_to_numpy, tolerance):
        """`tolerance` is a share of the largest result, or of 1."""
        native, before = self.on_ncnn(*outputs), x.copy()
        assert [node["op"] for node in native._nodes if node["op"] != "ncnn"] == left_to_numpy
        for found, expected in zip(native([x]), self.graph(outputs)([x]), strict=True):
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            assert np.abs(found - expected.astype(float)).max() <= tolerance * max(np.abs(expected).max(), 1)
        assert (x == before).all()


@pytest.mark.parametrize("seed", range(40))
def test_convolutions_of_every_form(seed):
    rng, add = np.random.default_rng(seed), Plan()
    group, inputs, outputs = map(int, rng.choice([1, 1, 3, 4, 8], 3))
    kernel, strides, dilations = ([int(rng.choice(sizes))] * 2 for sizes in ((1, 3, 3, 5), (1, 1, 2), (1, 1, 2)))
    for pair in (kernel, strides, dilations):
        pair[0] += int(rng.random() < 0.2)
    window = {"strides": strides, "dilations": dilations, "pads": rng.integers(0, 3, 4).tolist(), "group": group}
    y = add("Conv", "x", floats(group * outputs, inputs, *kernel), floats(group * outputs), **window)
    add.check(floats(1, group * inputs, *rng.integers(16, 22, 2)), [y], [], 1e-4)


def quantized_convolution(add, zero):
    x = add("DequantizeLinear", add("QuantizeLinear", "x", 0.02, zero), 0.02, zero)
    y = add("Conv", x, floats(8, 4, 3, 2), floats(8), strides=[2, 1], pads=[1, 1, 1, 0])
    return add("QuantizeLinear", y, 0.05, zero)


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(131), np.int8(-5)])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_quantized_convolution_gives_the_same_levels(zero, batch):
    add = Plan()
    y = add("DequantizeLinear", add("Transpose", quantized_convolution(add, zero)), 0.05, zero)
    add.check(floats(batch, 4, 7, 5), [y], ["QuantizeLinear", "Transpose", "DequantizeLinear"], 0.01)


def test_levels_that_leave_the_graph_are_still_bytes():
    add = Plan()
    add.check(floats(1, 4, 7, 5), [quantized_convolution(add, np.uint8(9))], ["QuantizeLinear"] * 2, 0.01)


def feed_forward(add, width, columns, half=0.5, least=-127):
    x = add("LayerNormalization", "x", floats(width), floats(width), epsilon=1e-6)
    levels, scale, zero = add("DynamicQuantizeLinear", x, outputs=3)
    weight, steps = RNG.integers(-127, 128, (width, columns), np.int8), np.abs(floats(columns)) / 500
    weight[0, 0] = least
    product = add("Cast", add("MatMulInteger", levels, weight, zero), to=1)
    hidden = add("Add", add("Mul", product, add("Mul", scale, steps)), floats(columns))
    gelu = add("Mul", add("Mul", hidden, add("Add", add("Erf", add("Div", hidden, 2**0.5)), 1.0)), half)
    return hidden, add("Mul", gelu, floats(columns))


@pytest.mark.parametrize(("rows", "width", "columns"), [(1, 33, 5), (5, 33, 5), (8, 32, 8), (16, 64, 24), (13, 35, 13)])
def test_an_int8_feed_forward_layer_is_all_on_ncnn(rows, width, columns):
    add = Plan()
    add.check(floats(1, rows, width), [feed_forward(add, width, columns)[1]], [], 0.01)


def test_a_linear_layer_takes_its_bias_and_activation_along():
    add = Plan()
    y = add("Relu", add("Add", floats(6), add("MatMul", "x", floats(9, 6))))
    add.check(floats(2, 7, 9), [y], [], 1e-5)


def test_near_misses_are_left_to_numpy():
    x, gelu = floats(5, 32), ["Div", "Erf", "Add", "Mul", "Mul", "Mul"]
    add = Plan()
    add.check(x, [feed_forward(add, 32, 8, half=0.6)[1]], gelu, 0.01)
    add = Plan()
    add.check(x, list(feed_forward(add, 32, 8)), gelu, 0.01)
    add = Plan()
    add.check(x, [feed_forward(add, 32, 8, least=-128)[1]], [node["op"] for node in add.nodes[1:]], 0.01)
    add = Plan()
    add.check(x, [add("Add", add("MatMul", "x", floats(32, 5)), floats(5, 1))], ["Add"], 1e-5)


@pytest.mark.parametrize(("heads", "keys"), [((1,), (1,)), ((1, 3), (1, 3)), ((2, 3), (1, 3))])
@pytest.mark.parametrize("places", [1, 7, 16])
def test_attention(heads, keys, places):
    add = Plan()
    shares = add("Softmax", add("MatMul", "x", floats(*keys, 8, 12)), axis=-1)
    add.check(floats(*heads, places, 8), [add("MatMul", shares, floats(*keys, 12, 4))], [], 1e-5)


@pytest.mark.parametrize("shape", [(1, 3, 5, 5), (1, 4, 2, 5), (4, 5, 5), (1, 4, 0, 5)])
def test_a_tensor_that_does_not_fit_is_refused_before_ncnn_reads_it(shape):
    add = Plan()
    for y in (add("Conv", "x", floats(8, 4, 3, 3)), add("MatMul", "x", floats(6, 2))):
        with pytest.raises(ValueError, match="cannot take"):
            add.on_ncnn(y)([floats(*shape)])


def test_threads_share_a_graph_and_earlier_results_stay_as_they_were():
    add = Plan()
    graph, inputs = add.on_ncnn(feed_forward(add, 32, 8)[1]), floats(20, 5, 32)
    expected = [graph([x])[0].copy() for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(lambda x: graph([x])[0], inputs)), expected)
