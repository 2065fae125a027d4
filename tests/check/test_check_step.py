"""Right steps pass, with the evidence that they deserve, and wrong ones fail wherever they hide."""

from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.check import check_step
from convlab.core.node import Opaque
from convlab.hunting.free_sizes import runtime_pair
from tests.check.faults import (
    FAULTS,
    HIDING_PLACES,
    INPUT_GRID,
    built,
    chain,
    grid,
    int8_layer,
    recovery,
    shows,
    step,
)


@pytest.mark.parametrize("hiding", HIDING_PLACES)
def test_a_right_step_is_proved(hiding):
    check = cl.apply(chain(hiding), recovery()).check
    assert (check.verdict, check.evidence, check.samples) == ("identical", "proved", 0)
    assert "all inputs and all weights" in check.summary


@pytest.mark.parametrize("hiding", HIDING_PLACES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_step_never_agrees_and_a_difference_has_a_witness(fault, hiding):
    if (fault, hiding) == ("no activation", "large bias"):
        hiding = "saturation"  # a Relu of values that are always positive does nothing
    wrong = cl.apply(chain(hiding), recovery(fault))
    if fault == "flipped filter" and "filter" in hiding:  # these filters are their own flips
        assert "these weights" in wrong.check.finding
    elif hiding == "zero filter" and fault in FAULTS[:2]:
        assert wrong.check.verdict == "inconclusive" and "constant" in wrong.check.finding
    elif fault == "bias axis" and hiding in ("saturation", "dead"):
        assert not wrong.check.agrees
    else:
        assert (wrong.check.verdict, wrong.check.evidence) == ("different", "tested")
        assert shows(wrong.check, wrong.before, wrong.after)


def test_a_step_is_judged_on_the_weights_that_it_has():
    def by_rows(bias):
        graph = built(lambda b, x: b.bias_add(x, bias), (1, 4, 4, 4))
        return step(graph, "bias_add", lambda s, x, bias: s.bias_add(x, bias, True)).check

    assert "these weights" in by_rows(np.zeros(4)).finding
    assert by_rows(np.arange(4)).verdict == "different"


def test_dropping_a_zero_bias_is_right():
    def drop(site):
        if not site.value(site.node.inputs[1]).any():
            return site.replace(site.node.inputs[0], "x + 0 = x")
        return None

    graph = built(lambda b, x: b.relu(b.bias_add(b.conv(x), [0])))
    assert cl.apply(graph, cl.rule(at="BiasAdd")(drop)).check.agrees


def test_arithmetic_on_weights_is_tested_and_never_proved():
    graph = built(lambda b, x: b.mul(b.conv(x, filters=2), [0.3, 7]))
    check = cl.apply(graph, "fold-scale").check
    assert (check.verdict, check.evidence) == ("close", "tested")
    assert f"tested on {check.samples} samples" in check.summary and check.samples > 1


def test_weights_that_graph_ops_rearrange_still_prove():
    def to_depth(s, x, w):
        w = s.op("Reshape", s.op("Pad", w, [(0, 1), (0, 1), (0, 0), (0, 0)]), [2, 2, 2, 2, 2, 1])
        w = s.op("Reshape", s.transpose(w, order), [2, 2, 8, 1])
        return s.conv(s.op("SpaceToDepth", s.pad(x, [(0, 1), (0, 1)]), block_size=2), w)

    graph = built(lambda b, x: b.conv(x, stride=2), (1, 9, 9, 2))
    order = (0, 2, 1, 3, 4, 5)
    check = step(graph, "conv", to_depth).check
    assert check.evidence == "proved" and "all weights" in check.summary
    order = (2, 0, 1, 3, 4, 5)
    assert step(graph, "conv", to_depth).check.verdict == "different"


def test_a_large_region_is_proved_or_tested_on_fewer_cells():
    assert cl.apply(chain(size=3000, channels=64), recovery()).check.evidence == "proved"
    graph = built(lambda b, x: b.mul(b.conv(x, stride=2), 3), (1, 3001, 3000, 2))
    check = cl.apply(graph, "fold-scale").check
    assert check.agrees and check.inputs["x"].shape == (1, 7, 6, 2)


@pytest.mark.parametrize("fault", FAULTS[:3])
def test_a_fault_in_a_large_region(fault):
    assert cl.apply(chain(size=120, channels=4), recovery(fault)).check.verdict == "different"


def test_a_step_needs_nothing_outside_its_region():
    inner = chain()
    mystery = cl.Node("x", "Mystery", ("in",), opaque=Opaque("test", (inner.type("x"),)))
    start = replace(inner.node("x"), name="in", outputs=("in",))
    graph = cl.Graph([start, mystery, *(n for n in inner.nodes if n.name != "x")], inner.outputs)
    assert cl.apply(graph, recovery()).check.evidence == "proved"
    assert cl.apply(graph, recovery("swapped rates")).check.verdict == "different"


def test_a_free_batch_is_not_taken_for_one():
    graph = built(lambda b, x: b.relu(x), (None, 4))
    check = step(graph, "relu", lambda s, x: s.relu(s.op("Reshape", x, [1, 4]))).check
    assert check.verdict == "different" and "only the new nodes fail" in check.summary


def test_run_time_paddings_are_proved_for_all_sizes():
    def pair(b, x):
        paddings, crops = runtime_pair(b, x, [3], [(3, 3)])
        return b.op(
            "BatchToSpaceND", b.conv(b.op("SpaceToBatchND", x, [3], paddings)), [3], crops, name="y"
        )

    def recovered(padding):
        return step(
            graph, "y", lambda s, *_: s.conv("x", "conv/filter", dilation=3, padding=padding)
        )

    graph = built(pair, (1, None, 2))
    assert recovered("SAME").check.evidence == "proved"
    assert recovered("SAME").check.for_all_sizes
    assert recovered("causal").check.verdict == "different"


@pytest.mark.parametrize("shape", [None, (None,) * 4])
def test_an_input_without_a_shape_and_weights_that_are_inputs(shape):
    b = cl.Builder()
    x, w = b.op("Placeholder", name="x", shape=shape), b.input((3, 3, 5, 2), name="w")
    b.bias_add(b.op("Conv2D", x, w, name="conv"), b.input((2,), name="bias"))
    assert cl.apply(b.build(), "fuse-bias").check.evidence == "proved"
    wrong = step(b.build(), "conv", lambda s, x, w: s.op("Conv2D", x, s.transpose(w, (1, 0, 2, 3))))
    assert wrong.check.verdict == "different"


def test_a_rule_may_rely_on_what_it_looked_at():
    def dropped(first, look):
        graph = built(lambda b, x: b.op("Tanh", b.op("Abs", b.op(first, x))))
        return step(graph, "abs", lambda s, x: s.producer(x).output if look else x)

    assert dropped("Relu", look=True).check.agrees
    assert dropped("Neg", look=True).check.verdict == "different"
    blind = dropped("Relu", look=False)
    assert shows(blind.check, blind.before, blind.after) and "fed at 'relu'" in blind.check.summary


def test_a_witness_is_not_overruled_by_what_comes_before():
    def graph_of(b, x):
        return b.conv(b.conv(x, stride=2), stride=2, padding="SAME", name="y")

    def centred(s, x, w):
        s.producer(x)
        return s.conv(x, w, stride=2, padding=[(1, 1), (1, 1)])

    for shape in (1, 225, 225, 1), (1, None, None, 1):
        wrong = step(built(graph_of, shape), "y", centred)
        assert wrong.check.verdict == "different" and shows(wrong.check, wrong.before, wrong.after)


def test_a_step_that_is_wrong_only_at_batch_one():
    graph = built(lambda b, x: b.squeeze(x, 1), (None, 1, 5))
    check = step(graph, "squeeze", lambda s, x: s.op("Squeeze", x)).check
    assert check.verdict == "different" and check.inputs["x"].shape == (1, 1, 5)


def test_a_tie_is_reached_or_named():
    def inclusive(bound, first):
        graph = built(lambda b, x: b.op("Greater", b.op(first, x), np.float32(bound)))
        return step(graph, "greater", lambda s, x, at: s.op("GreaterEqual", x, at)).check

    assert inclusive(0, "Relu").verdict == "different"
    unreached = inclusive(0.3, "Neg")
    assert unreached.verdict == "inconclusive" and "a tie in Greater" in unreached.finding


def test_nested_pairs_in_three_axes_are_tested_within_bounds():
    def nested(b, x):
        for block in (7, 6):
            paddings, crops = runtime_pair(b, x, [block] * 3, [(block, block)] * 3)
            y = b.conv(b.op("SpaceToBatchND", x, [block] * 3, paddings))
            x = b.op("BatchToSpaceND", y, [block] * 3, crops)
        return b.mul(b.conv(x, dilation=150, padding="SAME"), 3)

    check = cl.apply(built(nested, (1, None, None, None, 1)), "fold-scale").check
    assert check.agrees and max(x.nbytes for x in check.inputs.values()) <= 1 << 26


def test_housekeeping_is_checked_without_running_and_can_fail():
    graph = built(lambda b, x: b.add(b.op("Identity", x), b.op("Neg", np.float32([1, 2]))))
    assert cl.apply(graph, "tidy").check.evidence == "proved"
    assert step(graph, "neg", lambda s, _: s.constant([-1.0, 2.0])).check.verdict == "different"


def test_one_step_of_an_integer_is_too_much_unless_the_rule_is_lossy():
    def nudged(s, x, w, bias):
        return s.copy(s.node, x, w, s.constant(s.value(bias) + 40, quant=s.type(bias).quant))

    graph = built(int8_layer, quant=INPUT_GRID)
    exact, lossy = (step(graph, "y", nudged, kind).check for kind in ("exact", "lossy"))
    assert (exact.verdict, lossy.verdict) == ("different", "close")
    assert lossy.worst.max_steps == pytest.approx(1, abs=1e-3)
    assert "1 quantization steps" in lossy.summary


def test_a_lossy_step_can_still_be_wrong():
    graph = built(int8_layer, quant=INPUT_GRID)
    wrong = step(graph, "y", lambda s, x, *_: int8_layer(s, x, padding=((2, 0), (1, 1))), "lossy")
    assert wrong.check.verdict == "different"


def test_an_exact_step_keeps_the_quantization():
    graph = built(lambda b, x: b.op("Quantize", x, quant=grid(0.1)))
    other = step(graph, "quantize", lambda s, x: s.op("Quantize", x, quant=grid(0.2)))
    assert other.check.verdict == "different"


def test_a_scale_for_each_channel_is_no_identical_elementwise_op():
    scales = cl.Quantization("int8", (0.1, 0.5), (0, 0), 1)

    def rounded(b, x):
        return b.op("Dequantize", b.op("Quantize", x, quant=scales))

    graph = built(lambda b, x: b.transpose(rounded(b, x), (1, 0)), (2, 2))
    moved = step(graph, "transpose", lambda s, *_: rounded(s, s.transpose("x", (1, 0))))
    assert moved.check.verdict == "different"


def test_a_region_that_cannot_run_is_inconclusive():
    before = built(lambda b, x: b.relu(x, "y"))
    mystery = cl.Node("y", "Mystery", ("x",), opaque=Opaque("test", (before.type("y"),)))
    after = cl.Graph([before.node("x"), mystery], ["y"])
    assert check_step(before, after, {"y": "y"}, ["y"], ["y"]).verdict == "inconclusive"


@pytest.mark.parametrize("factors", [[4], [0, 4], [4, 0], [1, 2]])
def test_a_fault_at_an_activations_ceiling_shows_on_very_few_cells(factors):
    @cl.rule(at="Mul")
    def factor_first(site):
        return site.replace(site.op("Relu6", site.mul("x", site.node.inputs[1])), "It is wrong.")

    b = cl.Builder()
    graph = b.build(b.mul(b.op("Relu6", b.input((1, 1, len(factors)))), factors))
    assert cl.apply(graph, factor_first).check.verdict == "different"
