"""Pools, reductions and norms between Transposes: what is proved equal must be so in NumPy."""

import itertools

import numpy as np
import pytest

import convlab as cl
from convlab.cells.proof import Proof

X = np.random.default_rng(0).normal(size=(2, 3, 3, 3)).astype("float32") - 1
ORDERS = [0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2]
ONES = np.float32([1, 2, 3])


def pool(op, window, padding, zeros=(0, 0)):
    def add(b, x):
        x = b.pad(x, [zeros, (0, 0)]) if any(zeros) else x
        return b.op(op, x, ksize=(1, *window, 1), strides=(1, 1, 1, 1), padding=padding)

    return add


def plain(op, *operands, **attrs):
    return lambda b, x: b.op(op, x, *operands, **attrs)


def mirror(axis, mode):
    return plain("MirrorPad", [(1, 1) if at == axis else (0, 0) for at in range(4)], mode=mode)


KINDS = {
    "pools": [
        pool(op, *how)
        for op in ("MaxPool", "AvgPool")
        for how in [((3, 1), "SAME"), ((1, 3), "SAME"), ((2, 1), "SAME"), ((3, 1), "VALID", (1, 1))]
    ],
    "reductions": [
        plain(op, axes, keep_dims=True)
        for op in ("Sum", "Mean")
        for axes in ([1], [2], [1, 2], [3, 1])
    ],
    "norms": [
        plain("Softmax"),
        plain("LogSoftmax"),
        *(plain("SoftmaxAlong", axis=axis) for axis in (1, 2)),
        *(
            plain("L2Normalize", axis=axis, epsilon=least)
            for axis in (1, 2)
            for least in (0.1, 99.0)
        ),
        *(plain("InstanceNorm", ONES, ONES, data_format=form) for form in ("NHWC", "NCHW")),
    ],
    "mirrors": [mirror(axis, mode) for axis in (1, 2) for mode in ("REFLECT", "SYMMETRIC")],
}


def between_transposes(add, order):
    b = cl.Builder()
    y = add(b, b.transpose(b.input(X.shape), order))
    return b.build(b.transpose(y, np.argsort(order).tolist(), "y"))


@pytest.mark.parametrize("kind", KINDS)
def test_only_what_is_equal_is_proved(kind):
    graphs = [between_transposes(add, order) for add in KINDS[kind] for order in ORDERS]
    results = {graph: cl.run(graph, {"x": X})["y"] for graph in graphs}
    proved = 0
    for a, b in itertools.combinations(graphs, 2):
        if results[a].shape == results[b].shape:
            own = ([node for node in graph.nodes if node.op != "Placeholder"] for graph in (a, b))
            if Proof(a, b, *own).holds([("y", "y")]):
                np.testing.assert_allclose(results[a], results[b], atol=1e-5)
                proved += 1
    assert proved >= 4
