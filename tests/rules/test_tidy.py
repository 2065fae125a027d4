import numpy as np

import convlab as cl
from convlab.core.node import Node, Opaque
from tests.rewriting import builder, ops, optimized


def test_all_housekeeping_is_one_step():
    b = builder()
    x = b.input((1, 5, 5, 1))
    b.relu(b.relu(x))
    w = b.op("Identity", b.mul(b.op("Identity", b.weights((3, 3, 1, 1))), 2))
    graph = b.build(b.op("Identity", b.op("Identity", b.conv(b.op("Identity", x), w)), name="out"))
    (step,) = cl.optimize(graph).steps
    assert step.why == "3 constant ops folded, 3 Identity ops skipped, 2 unused nodes dropped."
    assert [(node.name, node.op) for node in optimized(graph).nodes if node.inputs] == [
        ("out", "Conv2D")
    ]


def test_every_output_keeps_its_name():
    b = builder()
    x = b.input([3])
    y = b.relu(x)
    first = b.op("Identity", y)
    outputs = [b.op("Identity", x), first, b.op("Identity", y), b.op("Identity", first)]
    graph = b.build(*outputs, b.op("Neg", b.constant([1.0])))
    assert ops(optimized(graph)).count("Identity") == 3


def test_stored_precision_and_broadcasts_stay():
    b = builder()
    half = b.op("Cast", b.weights([300], "float16"), DstT="float32")
    wide = b.add(b.weights((300, 1)), b.weights((1, 300)))
    graph = b.build(b.add(b.add(b.input([300]), half), wide))
    assert not cl.optimize(graph).steps


def test_an_unknown_op_stays_although_no_output_needs_it():
    b = builder()
    graph = b.build(b.op("Neg", b.relu(b.input([3]))))
    logger = Node("log", "Print", ("neg",), opaque=Opaque("graphdef", (graph.type("neg"),)))
    assert not cl.optimize(cl.Graph([*graph.nodes, logger], ["relu"])).steps


def test_a_shape_is_not_frozen():
    b = builder()
    x = b.input((2, 3))
    graph = b.build(b.op("Reshape", x, b.op("Mul", b.op("Shape", x), np.int32([1, 1]))))
    assert "Shape" in ops(optimized(graph))
