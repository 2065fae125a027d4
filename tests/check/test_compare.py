"""Verdicts on whole graphs."""

import json
from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.check import Tolerance
from convlab.core.node import Opaque
from convlab.core.sizes import unknown
from convlab.formats.files import decode, encode
from tests.check.faults import (
    BIAS,
    FAULTS,
    INPUT_GRID,
    WEIGHTS,
    built,
    chain,
    float_layer,
    grid,
    int8_layer,
    recovery,
    shows,
)


def verdict(first, second, shape=(1, 8, 8, 2), **options):
    return cl.compare(built(first, shape), built(second, shape), **options).verdict


def test_a_right_rewrite_is_proved_and_rounding_is_tested():
    proved = cl.compare(chain(), cl.apply(chain(), recovery()).after)
    assert (proved.agrees, proved.evidence) == (True, "proved")
    graph = built(lambda b, x: b.mul(b.conv(x, filters=2), [0.3, 7]))
    tested = cl.compare(graph, cl.optimize(graph).graph, samples=4)
    assert (tested.verdict, tested.evidence, tested.samples) == ("close", "tested", 4)


@pytest.mark.parametrize("hiding", ["nothing", "saturation", "dead", "large bias"])
@pytest.mark.parametrize("fault", FAULTS[:4])
def test_a_wrong_rewrite_never_agrees_wherever_it_hides(fault, hiding):
    graph = chain(hiding)
    wrong = cl.apply(graph, recovery(fault)).after
    result = cl.compare(graph, wrong)
    if hiding in ("saturation", "dead") and result.verdict == "inconclusive":
        assert "values that pass Relu6" in result.finding
    else:
        assert result.verdict == "different" and shows(result, graph, wrong)


def test_a_zero_filter_is_no_agreement():
    graph = chain("zero filter")
    result = cl.compare(graph, cl.apply(graph, recovery("swapped rates")).after)
    assert result.verdict == "inconclusive" and "constant" in result.summary


def test_a_saturated_softmax_is_looked_into():
    def head(scale):
        return lambda b, x: b.op("Softmax", b.add(b.mul(b.mul(x, scale), 0.1), [500, 0]))

    for seed in range(10):
        assert (
            cl.compare(built(head([1, 2])), built(head([1, 3])), seed=seed).verdict == "different"
        )
    folded = built(lambda b, x: b.op("Softmax", b.add(b.mul(x, [0.1, 0.2]), [500, 0])))
    result = cl.compare(built(head([1, 2])), folded)
    assert result.agrees and result.samples > 3


def test_the_summary_has_the_figures():
    a, b = (built(lambda b, x, k=k: b.add(x, k), (1, 4)) for k in ([0, 0, 0, 0], [0, 0.5, 0, 2]))
    result = cl.compare(a, b, {"x": [[1, 1, 1, 6]]}, tolerance=Tolerance(absolute=0.01))
    assert result.summary.startswith(
        "Different: the outputs disagree on sample 1. 'add': shapes 1×4 and 1×4, largest error 2"
        " absolute and 0.333 relative, 2 of 4 elements (50%) differ, the first at [0, 1]:"
        " 1 against 1.5; the tolerance is 0.01 absolute."
    )
    assert (result.worst.first, result.worst.worst) == ((0, 1), (0, 3))
    assert result.inputs["x"].tolist() == [[1, 1, 1, 6]]
    assert cl.compare(a, b, tolerance=3).verdict != "different"


def test_a_small_wrong_term_does_not_hide_beside_a_large_value():
    def layer(error):
        return lambda b, x: b.add(b.mul(b.conv(x, filters=2), [1e6, 1]), [0, error])

    assert verdict(layer(0), layer(1e-4)) == "different"


def test_cancellation_is_rounding():
    assert verdict(lambda b, x: b.add(b.add(x, 100), -100), lambda b, x: b.mul(x, 1)) == "close"


@pytest.mark.parametrize("seed", range(2))
def test_long_sums_of_one_sign_in_deep_stacks_are_rounding(seed):
    def stack(b, x):
        for _ in range(4):
            weights = np.random.default_rng(seed).uniform(0, 1e-3, (3, 3, 200, 200))
            x = b.relu(b.add(b.mul(b.conv(x, weights, padding="SAME"), 1.1), 0.01))
        return x

    graph = built(lambda b, x: stack(b, b.op("Abs", x)), (1, 4, 4, 200))
    assert cl.compare(graph, cl.optimize(graph).graph, seed=seed, samples=1).verdict == "close"


def test_nan_and_infinity():
    root, other = (
        built(lambda b, x: b.op("Sqrt", x)),
        built(lambda b, x: b.op("Sqrt", b.op("Abs", x))),
    )
    assert cl.compare(root, built(lambda b, x: b.op("Sqrt", b.mul(x, 1)))).verdict == "identical"
    result = cl.compare(root, other)
    assert (result.verdict, result.worst.max_absolute) == ("different", np.inf)
    assert (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))["tensors"][0]["agrees"] is False
    )
    assert verdict(lambda b, x: b.add(x, np.inf), lambda b, x: b.add(x, -np.inf)) == "different"
    assert verdict(lambda b, x: b.add(x, np.nan), lambda b, x: b.mul(x, np.nan)) == "inconclusive"


def test_large_integers_are_compared_exactly():
    a, b = (built(lambda b, x, k=k: b.add(x, 2**60 + k), dtype="int64") for k in (0, 1))
    assert cl.compare(a, b).verdict == "different"


def test_shapes_that_differ():
    result = cl.compare(built(float_layer), built(lambda b, x: float_layer(b, x, padding="VALID")))
    assert result.verdict == "different" and "1×8×8×4 and 1×6×6×4 differ" in result.summary
    assert result.to_dict()["tensors"][0]["max_absolute"] is None
    inputs = cl.compare(built(float_layer), built(float_layer, (1, 9, 8, 2)))
    assert inputs.verdict == "different" and "1×9×8×2" in inputs.summary


def two_outputs(first, second, names):
    return built(lambda b, x: (b.op(first, x, name=names[0]), b.op(second, x, name=names[1])))


def test_outputs_pair_by_name_then_by_value():
    graph = two_outputs("Tanh", "Neg", "pq")
    assert cl.compare(graph, two_outputs("Neg", "Tanh", ["q:0", "p:0"])).agrees
    assert cl.compare(graph, two_outputs("Neg", "Tanh", "pq")).verdict == "different"
    renamed = cl.compare(graph, two_outputs("Neg", "Tanh", "rs"))
    assert renamed.agrees and "'p' with 's', 'q' with 'r'" in renamed.summary
    assert cl.compare(graph, graph.cut(outputs=["p"])).verdict == "different"


def test_a_signature_outranks_the_names_of_tensors():
    a, b = (
        cl.Graph(g.nodes, g.outputs, metadata={"signature": dict(zip(names, ["tanh", "neg"]))})
        for names in ("pq", "qp")
        if (g := two_outputs("Tanh", "Neg", names))
    )
    assert cl.compare(a, b).agrees


def test_inputs_pair_by_name_then_by_value():
    def minus(names, order):
        b = cl.Builder()
        inputs = [b.input((2, 8), name=name) for name in names]
        return b.build(b.op("Sub", *inputs[::order]))

    assert cl.compare(minus("uv", 1), minus("pq", -1)).agrees
    swapped = minus(["serving_default_v:0", "serving_default_u:0"], 1)
    assert cl.compare(minus("uv", 1), swapped).verdict == "different"


def test_free_sizes():
    free = built(float_layer, (None, None, None, 2))
    assert cl.compare(free, built(float_layer, (3, 5, 7, 2))).inputs["x"].shape == (3, 5, 7, 2)
    # SAME at stride 2 pads like this at even sizes only.
    same, even = (
        built(lambda b, x, p=p: b.conv(x, stride=2, padding=p), (1, None, 2))
        for p in ("SAME", [(0, 1)])
    )
    assert {cl.compare(same, even, seed=seed).verdict for seed in range(12)} == {"different"}
    assert cl.compare(same, even, {"x": np.arange(16).reshape(1, 8, 2)}).agrees


def test_float_against_int8_is_judged_in_steps():
    source, converted = built(float_layer), built(int8_layer, name="input", quant=INPUT_GRID)
    result = cl.compare(source, converted)
    assert result.verdict == "close" and 0.4 < result.worst.max_steps < 1.5
    assert (result.inputs["x"].dtype, result.inputs_b["input"].dtype) == ("float32", "int8")
    assert cl.compare(converted, source, {"x": result.inputs["x"]}).verdict == "close"
    assert cl.compare(source, converted, result.inputs_b).verdict == "close"
    assert cl.compare(source, converted, tolerance=Tolerance(steps=0.1)).verdict == "different"


@pytest.mark.parametrize(
    "fault", [{"padding": ((2, 0), (1, 1))}, {"weights": WEIGHTS[::-1]}, {"bias": BIAS + 0.4}]
)
def test_a_miscompiled_int8_layer(fault):
    converted = built(lambda b, x: int8_layer(b, x, **fault), quant=INPUT_GRID)
    assert cl.compare(built(float_layer), converted).verdict == "different"


def test_pooling_hides_no_fault_in_rounding():
    def pooled(padding):
        def model(b, x):
            y = b.op("Dequantize", int8_layer(b, x, padding=padding))
            return b.op("Quantize", b.op("Mean", y, [1, 2]), quant=grid(0.02))

        return built(model, (1, 64, 64, 2), quant=INPUT_GRID)

    source = built(lambda b, x: b.op("Mean", float_layer(b, x), [1, 2]), (1, 64, 64, 2))
    assert cl.compare(source, pooled("SAME")).verdict != "different"
    result = cl.compare(source, pooled(((2, 0), (1, 1))))
    assert result.verdict == "different" and "pads only in front" in result.summary


def test_a_range_that_clips_everything_is_no_honest_conversion():
    clipped = built(lambda b, x: b.op("Quantize", float_layer(b, x), quant=grid(1e-3)))
    assert not cl.compare(built(float_layer), clipped).agrees


def test_half_precision_weights():
    def half(b, x, weights=WEIGHTS):
        return float_layer(b, x, b.op("Cast", weights.astype("float16"), DstT="float32"))

    assert verdict(float_layer, half) == "close"
    assert verdict(float_layer, lambda b, x: half(b, x, WEIGHTS * 1.05)) == "different"


def test_labels_may_fall_on_either_side_of_a_tie():
    def labels(factor):
        return lambda b, x: b.op("ArgMax", b.mul(x, [1, factor]), 3)

    x = np.random.default_rng(0).uniform(1, 2, (1, 8, 8, 2))
    x[0, 0, 0] = 1
    tied = cl.compare(built(labels(1)), built(labels(1 + 2e-7)), {"x": x})
    assert tied.verdict == "close" and "1 label" in tied.summary
    assert verdict(labels(1), labels(1.5)) == "different"


def test_one_side_or_both_fail_to_run():
    def pick(at):
        return lambda b, x: b.op("GatherV2", x, b.add(b.op("ArgMax", x, 0), at), 0)

    result = cl.compare(built(pick(0), (4,)), built(pick(9), (4,)))
    assert result.verdict == "different" and "only the second graph fails" in result.summary
    assert verdict(pick(8), pick(9), (4,)) == "inconclusive"


def around(before, after, op="Mystery", payload=1, shape=(1, 8)):
    nodes = [
        cl.Node("x", "Placeholder", attrs={"shape": (1, 8)}),
        cl.Node("in", before, ("x",)),
        cl.Node(
            "m", op, ("in",), opaque=Opaque("test", (cl.TensorType("float32", shape),), payload)
        ),
        cl.Node("y", after, ("m",)),
    ]
    return cl.Graph(nodes, ["y"])


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (("Neg", "Tanh"), "identical"),
        (("Abs", "Tanh"), "different"),
        (("Neg", "Abs"), "different"),
        (("Neg", "Tanh", "Mystery", 2), "inconclusive"),
        (("Neg", "Tanh", "Enigma"), "inconclusive"),
        (("Neg", "Tanh", "Mystery", 1, None), "identical"),
        (("Neg", "Abs", "Mystery", 1, None), "inconclusive"),
        (("Abs", "Tanh", "Enigma"), "different"),
        (("Abs", "Tanh", "Mystery", 1, None), "different"),
    ],
)
def test_opaque_ops(other, expected):
    result = cl.compare(around("Neg", "Tanh", shape=(*other[4:], (1, 8))[0]), around(*other))
    assert result.verdict == expected and "Mystery" in result.summary


def test_an_opaque_op_inside_a_pair_with_a_free_batch_is_compared_around():
    def paired(activation):
        b = cl.Builder()
        phases = b.space_to_batch(b.input((None, 7, 7, 1)), 7)
        declared = cl.TensorType("float32", (unknown("batch"), 1, 1, 1))
        (y,) = b.add_node(cl.Node("m", "Mystery", (phases,), opaque=Opaque("test", (declared,), 1)))
        return b.build(b.op(activation, b.batch_to_space(y, 7)))

    assert cl.compare(paired("Tanh"), paired("Tanh")).verdict == "identical"
    assert cl.compare(paired("Tanh"), paired("Abs")).verdict == "different"


def test_progress_and_seeds():
    told, graph = [], chain()
    first = cl.compare(graph, graph, progress=told.append, samples=2)
    assert told[:2] == ["sample 1 of 2", "sample 2 of 2"]
    assert np.array_equal(first.inputs["x"], cl.compare(graph, graph).inputs["x"])
    assert not np.array_equal(first.inputs["x"], cl.compare(graph, graph, seed=1).inputs["x"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"z": 1}}, "no input is named 'z'"),
        ({"inputs": {"x": np.zeros(3)}}, "expected float32 1×6×6×6, found 3"),
        ({"inputs": np.zeros(3)}, "input 'x': expected float32"),
        ({"samples": 0}, "1 sample or more"),
        ({"tolerance": float("nan")}, "finite tolerance"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(cl.ConvlabError, match=message):
        cl.compare(chain(), chain(), **options)


@pytest.mark.parametrize(("data", "message"), [([], "is empty"), ([[np.nan, 1]], "holds NaN")])
def test_data_that_would_give_a_false_verdict_is_refused(data, message):
    graph = built(lambda b, x: b.op("Tanh", x), (None, 2))
    with pytest.raises(cl.ConvlabError, match=message):
        cl.compare(graph, cl.quantize(graph).graph, {"x": np.reshape(data, (-1, 2))})


def test_a_graph_is_proved_equal_to_itself_even_if_it_is_dead():
    dead = built(lambda b, x: b.op("Mean", b.relu(b.add(x, -1e9)), [1]))
    assert cl.compare(dead, dead).evidence == "proved"


def test_an_int8_layer_that_is_opened_up_or_has_a_bare_bias():
    graph = built(int8_layer, quant=INPUT_GRID)
    nodes = [replace(node, quant=None) if node.name == "bias" else node for node in graph.nodes]
    for other in (cl.Graph(nodes, ["y"]), cl.apply(graph, "open-int8-conv").after):
        result = cl.compare(built(float_layer), other)
        assert result.verdict == "close" and np.median(result.worst.allowed / result.worst.step) < 6


def test_a_range_may_clip_ahead_of_its_activation():
    def converted(b, x):
        y = b.op("Quantize", float_layer(b, x), quant=grid(6 / 255, -128))
        return b.op(
            "Quantize", b.op("Mean", b.op("Dequantize", b.relu(y)), [1, 2]), quant=grid(0.01)
        )

    assert (
        verdict(lambda b, x: b.op("Mean", b.relu(float_layer(b, x)), [1, 2]), converted)
        != "different"
    )


@pytest.mark.parametrize(("row", "verdict"), [((1, 0), "different"), ((4, 1), "inconclusive")])
def test_a_table_that_rows_of_indices_look_up(row, verdict):
    """Sampled indices stay below the shortest axis, so the last rows are known to be unread."""

    def lookup(table):
        b = cl.Builder()
        return b.build(b.op("GatherNd", table, b.input((8, 2), "int32")))

    table = np.arange(30, dtype="float32").reshape(5, 2, 3)
    changed = table.copy()
    changed[row] += 1
    assert cl.compare(lookup(table), lookup(changed)).verdict == verdict


def test_the_l2_norm_agrees_with_its_spelling_in_each_format():
    b = cl.Builder()
    graph = b.build(b.op("L2Normalize", b.input((2, 3))))
    for path in ("a.pb", "a.onnx"):
        assert cl.compare(graph, decode(encode(graph, path), path)).agrees
