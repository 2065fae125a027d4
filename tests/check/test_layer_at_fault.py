"""Which layer spoils a quantized model, and that none is blamed in a sound one."""

from dataclasses import replace

import numpy as np
import pytest

import convlab as cl
from convlab.check.diagnosis import Examination
from convlab.check.trial import Trial
from convlab.core.samples import fix_sizes, sample_inputs
from convlab.hunting import FAMILIES
from tests.check.faults import built, grid
from tests.quantizing import pair

DATA = np.random.default_rng(0).standard_normal((3, 1, 24, 24, 8), "float32")
FACTORS = np.array([2, 0.5, 1, 1.5, 0.6, 1, 1.8, 0.7])


def network(scaled=1.0, undone=1.0, padding="SAME"):
    """Three layers and a mean. The second has its channels scaled, and the third may undo that."""
    rng, b = np.random.default_rng(1), cl.Builder()
    y = b.input(DATA.shape[1:])
    for number, factor in enumerate((1, scaled, 1 / np.reshape(undone, (-1, 1)))):
        weights = rng.normal(size=(3, 3, 8, 8)) / 8 * factor
        y = b.conv(y, weights, padding=padding if number == 1 else "SAME", name=f"conv{number}")
        y = b.relu(y)
    return b.build(b.op("Mean", y, [1, 2]))


def quantized(graph, data=DATA):
    return cl.quantize(graph, list(data)).graph


FLOATS = network()
INT8 = quantized(FLOATS)


def trials(a, b, data=DATA):
    return [Trial(a, b, {"x": x}, {"x": x}) for x in data]


def find_layer_at_fault(trials):
    return Examination.of(trials).layer_at_fault()


def edited(graph, name, change):
    return cl.Graph([change(n) if n.name == name else n for n in graph.nodes], graph.outputs)


def requantized(factor=1, zero_point=-128):
    def change(node):
        return replace(node, quant=grid(factor * node.quant.scales[0], zero_point))

    return edited(INT8, "conv1", change)


def with_weights(change):
    def changed(node):
        stored = np.clip(change(node.attrs["value"].astype(int)), -127, 127)
        return replace(node, attrs={"value": stored.astype("int8")})

    return edited(INT8, INT8.node("conv1").inputs[1], changed)


@pytest.mark.parametrize(
    "graphs",
    [
        (FLOATS, INT8),
        (INT8, FLOATS),
        (INT8, quantized(FLOATS, 1.3 * DATA)),
        (FLOATS, cl.calibrate(FLOATS, list(DATA)).after),
        (FLOATS, quantized(network(FACTORS, FACTORS))),
        (requantized(1 / 8), requantized(1 / 8)),
    ],
    ids=["int8", "int8 first", "both", "pairs", "equalized", "both clip alike"],
)
def test_no_layer_of_a_sound_model_is_at_fault(graphs):
    assert find_layer_at_fault(trials(*graphs)) is None


@pytest.mark.parametrize("family", ["chains", "branches", "biases"])
def test_no_random_graph_is_wrong_once_quantized(family):
    graphs = [fix_sizes(graph, 0) for graph in FAMILIES[family].samples(10)]
    assert graphs
    for graph in graphs:
        feeds = sample_inputs(graph)
        found = find_layer_at_fault([Trial(graph, cl.quantize(graph).graph, feeds, feeds)])
        assert found is None or found.depends_on_data, found.summary


@pytest.mark.parametrize("order", [1, -1], ids=["second", "first"])
@pytest.mark.parametrize(
    ("spoiled", "cause", "depends_on_data"),
    [
        (requantized(1 / 8), "clipping", True),
        (requantized(100), "a range far too wide", True),
        (requantized(zero_point=120), "a wrong zero point", True),
        (with_weights(lambda w: w + 3), "all about", False),
        (with_weights(lambda w: w[::-1]), "flipped along filter axis 0", False),
        (quantized(network(padding=[(2, 0), (1, 1)])), "pads only in front", False),
        (quantized(network(FACTORS)), "the weights are scaled differently", False),
    ],
)
def test_the_layer_and_the_cause_are_found_behind_a_mean(spoiled, cause, depends_on_data, order):
    found = find_layer_at_fault(trials(*(FLOATS, spoiled)[::order]))
    assert (found.tensor.name_a, found.tensor.name_b)[::order] == ("relu_1", "conv1")
    (named,) = found.causes
    assert cause in named and found.depends_on_data == depends_on_data
    assert not (depends_on_data and found.tensor.agrees)


def test_a_wrong_layer_is_found_behind_one_that_clips():
    found = find_layer_at_fault(trials(FLOATS, with_weights(lambda w: w[::-1]), 20 * DATA))
    assert found.tensor.name_b == "conv1" and not found.depends_on_data
    assert find_layer_at_fault(trials(FLOATS, INT8, 20 * DATA)).causes[0].startswith("clipping")


def test_one_scale_for_unlike_results():
    def model(b, x):
        return b.op("ConcatV2", b.conv(b.mul(x, 1000), name="boxes"), b.conv(x, name="scores"), 3)

    floats = built(model, DATA.shape[1:])
    found = find_layer_at_fault(trials(floats, quantized(floats)))
    assert found.tensor.name_a == "scores"
    assert found.causes[0].startswith("one scale for unlike channels") and found.depends_on_data


def test_one_scale_for_unlike_channels_of_one_output():
    weights = np.random.default_rng(0).normal(size=(1, 1, 8, 2)) * [1000, 1]
    floats = built(lambda b, x: b.conv(x, weights), DATA.shape[1:])
    (cause,) = find_layer_at_fault(trials(floats, quantized(floats))).causes
    assert cause.startswith("one scale for unlike channels") and "leaves channel 1 0 dB" in cause


def test_one_scale_for_unlike_weights():
    weights = np.random.default_rng(0).normal(size=(3, 3, 8, 1)).astype("float32")
    weights[:, :, 0] *= 300
    silent = DATA * (np.arange(8) > 0)
    coarse = grid(np.abs(weights).max() / 127)

    def model(b, x, rounded):
        return b.conv(
            x, pair(b, b.constant(weights), coarse) if rounded else weights, depthwise=True
        )

    a, b = (built(lambda b, x, r=r: model(b, x, r), DATA.shape[1:]) for r in (False, True))
    (cause,) = find_layer_at_fault(trials(a, b, silent)).causes
    assert (
        "one scale for unlike channels: the second's weights reach 127 steps on channel 0" in cause
    )


def test_signal_to_noise_is_that_of_a_calculation_by_hand():
    floats = built(lambda b, x: b.mul(x, 10), (1, 2))
    rounded = built(lambda b, x: pair(b, b.mul(pair(b, x, grid(1)), 10), grid(4)), (1, 2))
    data = np.float32([[[0.25, 1]], [[2.75, -1.5]]])  # become 0, 1, 3, −2, then 0, 12, 32, −20
    last = Examination.of(trials(floats, rounded, data)).layer_errors()[-1]
    accumulated = [(2.5**2 + 27.5**2) / (2.5**2 + 4.5**2), (10**2 + 15**2) / (2**2 + 5**2)]
    assert last.accumulated.channel_snr == pytest.approx(10 * np.log10(accumulated))
    assert last.alone.snr == pytest.approx(10 * np.log10((10**2 + 30**2 + 20**2) / (2**2 + 2**2)))
