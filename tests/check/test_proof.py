"""What is proved is equal, and chains that are equal are proved."""

import numpy as np
import pytest

import convlab as cl
from convlab.cells.proof import Proof
from tests.check.faults import built


def is_proved(a, b):
    own = ([node for node in graph.nodes if node.op != "Placeholder"] for graph in (a, b))
    return Proof(a, b, *own).holds([("y", "y")])


def random_pair(rng):
    """A 1-D chain, and a dilated convolution whose padding is right or off by a little."""
    rate, kernel, front, crop, stride = (
        int(n) for n in rng.integers([1, 1, 0, 0, 1], [4, 4, 4, 3, 3])
    )
    size, weights = rate * 6 - front, rng.uniform(1, 2, (kernel, 2, 2))
    inner, shift = rng.integers(0, 2, 2).tolist(), int(rng.choice([0, 0, -1, 1]))

    def chain(b, x):
        y = b.conv(b.space_to_batch(x, rate, [(front, 0)]), weights, stride=stride, padding=[inner])
        return b.op("Tanh", b.bias_add(b.batch_to_space(y, rate, [(crop, 0)]), [1, 2]), name="y")

    def dilated(b, x):
        padding = [(front + inner[0] * rate - crop + shift, inner[1] * rate - shift)]
        y = b.conv(x, weights, dilation=rate, stride=stride, padding=padding)
        return b.op("Tanh", b.add(y, [1, 2]), name="y")

    return built(chain, (2, size, 2)), built(dilated, (2, size, 2))


def test_proved_exactly_when_the_values_agree():
    rng, outcomes = np.random.default_rng(0), []
    while len(outcomes) < 200:
        try:
            a, b = random_pair(rng)
        except cl.ConvlabError:  # the crop leaves nothing
            continue
        feeds = {"x": rng.uniform(-0.1, 0.1, a.type("x").shape)}
        ours, theirs = cl.run(a, feeds)["y"], cl.run(b, feeds)["y"]
        outcomes.append(ours.shape == theirs.shape and np.allclose(ours, theirs, 0, 1e-6))
        assert is_proved(a, b) == outcomes[-1], (a, b)
    assert 40 < sum(outcomes) < 160


def proves(first, second):
    return is_proved(built(first), built(second))


def test_padding_does_not_commute_with_what_moves_zero():
    def padded(op, first):
        if first:
            return lambda b, x: b.op(op, b.pad(x, [(1, 0), (0, 0)]), name="y")
        return lambda b, x: b.pad(b.op(op, x), [(1, 0), (0, 0)], "y")

    assert not proves(padded("Sigmoid", True), padded("Sigmoid", False))


def test_cropped_cells_do_not_come_back_as_padding():
    def trimmed(b, x):
        return b.pad(b.crop(x, [(0, 0), (1, 0), (0, 0), (0, 0)]), [(1, 0), (0, 0)], "y")

    assert not proves(trimmed, lambda b, x: b.op("Identity", x, name="y"))


def test_only_some_ops_may_swap_their_operands():
    def binary(op, order):
        return lambda b, x: b.op(op, *[x, b.relu(x)][::order], name="y")

    assert proves(binary("Mul", 1), binary("Mul", -1))
    assert not proves(binary("Sub", 1), binary("Sub", -1))


@pytest.mark.parametrize(
    ("operands", "verdict", "evidence"),
    [
        (("x", "z"), "identical", "proved"),
        (("z", "x"), "different", "tested"),
        (("x", "x"), "different", "tested"),
    ],
)
def test_a_copy_of_any_op_is_proved_only_on_the_same_operands(operands, verdict, evidence):
    @cl.rule(at="MatMul")
    def copy_product(site):
        return site.replace(site.copy(site.node, *operands), "It is copied.")

    b = cl.Builder()
    graph = b.build(b.op("MatMul", b.input((3, 3)), b.input((3, 3), name="z")))
    check = cl.apply(graph, copy_product).check
    assert (check.verdict, check.evidence) == (verdict, evidence)


def biased(*biases, activation=None):
    def layers(b, x):
        y = b.conv(x, np.arange(1.0, 9).reshape(1, 2, 2, 2), padding="SAME")
        for bias in biases:
            y = b.bias_add(b.op(activation, y) if activation else y, bias)
        return b.pad(y, [(1, 0), (0, 0)], "y")

    return built(layers, (1, 3, 6, 2))


@pytest.mark.parametrize(
    ("first", "second", "proved"),
    [
        (biased([0, 0]), biased(), True),
        (biased([0, 0], [1, 2]), biased([1, 2]), True),
        (biased([0, 1e-30]), biased(), False),
        (biased([0, np.nan]), biased(), False),
        (biased([0, 0], [1, 2]), biased([2, 1]), False),
        (biased([0, 0], activation="Neg"), biased(), False),
    ],
)
def test_a_bias_of_zeros_is_none(first, second, proved):
    assert is_proved(first, second) == is_proved(second, first) == proved


def test_the_bias_that_the_converter_left_behind_a_chain_is_proved_for_its_weights():
    graph = cl.load(cl.sample_model("keras_tcn.tflite"))
    trace = cl.optimize(graph)
    checks = [step.check for step in trace.steps if step.rule == "fold-shift"]
    assert len(checks) == 3
    assert all(check.for_all_sizes and "these weights" in check.finding for check in checks)
    assert cl.compare(graph, trace.graph).for_all_sizes
