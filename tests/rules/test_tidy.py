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


def flattened(shape):
    """As Keras spells it: the batch is taken from the shape, and packed with the rest."""
    b = builder()
    x = b.relu(b.input(shape))
    batch = b.op("StridedSlice", b.op("Shape", x), [0], [1], [1], shrink_axis_mask=1)
    return b.build(b.op("Reshape", x, b.op("Pack", batch, -1)))


def test_only_fold_sizes_freezes_a_shape():
    assert "Shape" in ops(optimized(flattened((2, 3, 4)), "tidy"))
    (step,) = cl.optimize(flattened((2, 3, 4)), "fold-sizes").steps
    assert ops(step.after) == ["Relu", "Reshape"] and step.check.evidence == "proved"


def test_a_fixed_size_folds_out_of_a_shape_with_free_ones():
    graph = flattened((2, None, 4))
    assert ops(optimized(graph, "fold-sizes")) == ["Relu", "Reshape"]
    assert not cl.explain(flattened((None, None, 4)), "fold-sizes").steps


def test_sizes_that_an_unknown_op_only_declares_do_not_fold():
    b = builder()
    declared = Opaque("tflite", (cl.TensorType("float32", (1, 4)),))
    (boxes,) = b.add_node(Node("boxes", "Detect", (b.input([3]),), opaque=declared))
    assert not cl.optimize(b.build(b.op("Shape", b.relu(boxes)))).steps
