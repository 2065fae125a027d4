"""One network with its channels first, against the same with its channels last."""

import numpy as np
import pytest

import convlab as cl
from convlab.check import align
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.formats.files import decode, encode
from tests.check.faults import shows

TO_FIRST, TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def network(first, size=(8, 6), channels=3, fault=None, ends=None, batch=1):
    """Three layers. `ends` gives the output another layout than the input's."""
    rng, b = np.random.default_rng(0), cl.Builder()
    y = b.input((batch, channels, *size) if first else (batch, *size, channels))
    for number in range(3):
        wrong = fault if number == 1 else None
        weights = rng.normal(size=(3, 3, channels if not number else 4, 4)).astype("float32") / 4
        weights = weights.swapaxes(0, 1) if wrong == "transposed" else weights
        bias = rng.normal(size=4).astype("float32") * (wrong != "bias")
        padding = ((2, 0), (1, 1)) if wrong == "padding" else "SAME"
        strides = (1, 2) if wrong == "stride" else (1, 1)
        geometry = Geometry((3, 3), strides, (1, 1), padding, channels_first=first)
        y = b.add_conv(Conv(y, b.constant(weights), geometry), f"conv{number}")
        y = b.add(y, bias.reshape(-1, 1, 1) if first else bias)
        y = b.op("Tanh" if wrong == "activation" else "Relu", y, name=f"layer{number}")
    if ends:
        y = b.op("Transpose", y, TO_LAST if first else TO_FIRST, name="y")
    return b.build(y)


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("ends", [False, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"size": (4, 4)}, {"size": (None, None), "batch": None}, {"channels": 1}],
    ids=["plain", "a cubic output", "free sizes", "one channel"],
)
def test_the_same_network_agrees_and_the_report_says_how(first, ends, options):
    result = cl.compare(network(first, **options), network(not first, ends=ends, **options))
    assert result.agrees and "Paired across layouts" in result.summary
    assert result.transposed == (("x", "x"), ("layer2", "layer2"))[: 2 - ends]


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("padding", "(height) the first pads SAME"),
        ("stride", "(width) the first has stride 1"),
        ("transposed", "with axes 0 and 1 transposed"),
        ("bias", "the bias differs"),
        ("activation", "the first applies Relu, and the second Tanh"),
    ],
)
def test_the_layer_and_the_cause_are_found(first, fault, cause):
    a, b = network(first), network(not first, fault=fault)
    result = cl.compare(a, b)
    found = result.divergence
    assert result.verdict == "different" and found.tensor.name_a == found.tensor.name_b == "layer1"
    assert len(found.causes) == 1 and cause in found.causes[0]
    ours, theirs = cl.run(a, result.inputs)["layer2"], cl.run(b, result.inputs_b)["layer2"]
    (shown,) = result.tensors
    assert np.array_equal(ours, shown.a) and shown.name_b == "layer2"
    assert np.array_equal(theirs.transpose(TO_FIRST if first else TO_LAST), shown.b)


@pytest.mark.parametrize("size", [(8, 6), (4, 4)])
def test_a_lost_transpose_is_a_fault_where_the_inputs_are_alike(size):
    a, b = network(False, size), network(False, size, ends=True)
    result = cl.compare(a, b)
    assert result.verdict == "different" and shows(result, a, b) and not result.transposed


def test_cubic_inputs_of_one_format_are_not_transposed():
    a, b = (network(first, (4, 4), 4) for first in (True, False))
    assert cl.compare(a, b).verdict == "different"


@pytest.mark.parametrize("order", [(0, 1, 2, 3), TO_FIRST], ids=["last", "first"])
def test_data_may_have_either_layout(order):
    data = np.random.default_rng(0).normal(size=(20, 8, 6, 3)).astype("float32")
    int8 = cl.quantize(network(False), data).graph
    result = cl.compare(network(True), int8, data.transpose(order))
    assert result.agrees and len(result.accuracy.outputs[0].channel_snr) == 4
    assert any(np.array_equal(result.inputs_b["x"][0], sample) for sample in data)
    report = cl.numeric_verify(network(True), int8, data.transpose(order))
    assert [layer.twin for layer in report.layers] == ["x", "layer0", "layer1", "layer2"]
    alike = cl.numeric_verify(network(False), int8, data)
    assert report.worst.alone == pytest.approx(alike.worst.alone, abs=1e-3)


def test_inner_tensors_are_aligned():
    pairs = {(pair.a, pair.b) for pair in align(network(True), network(False))}
    assert {(f"layer{n}", f"layer{n}") for n in range(3)} <= pairs


def test_a_real_runtime_gets_the_file_itself(tmp_path):
    cl.save(network(False), tmp_path / "last.tflite")
    last = cl.load(tmp_path / "last.tflite")
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("convlab.runtimes.models.written")
        assert cl.compare(network(True), last, runtime=("numpy", "litert")).agrees
        wrong = cl.compare(network(True, fault="bias"), last, runtime=("numpy", "litert"))
    assert wrong.divergence.tensor.name_a == "layer1"


def classifier(first, size=(6, 5), channels=3, fault=None):
    """A dense layer behind a convolution, as a file of the format that has this layout."""
    rng, b = np.random.default_rng(0), cl.Builder()
    x = b.input((1, channels, *size) if first else (1, *size, channels))
    weights = b.constant(rng.normal(size=(3, 3, channels, 4)).astype("float32"))
    geometry = Geometry((3, 3), (1, 1), (1, 1), "SAME", channels_first=first)
    flat = b.op("Reshape", b.relu(b.add_conv(Conv(x, weights, geometry), "conv")), [1, -1])
    rows = rng.normal(size=(4, *size, 5)).astype("float32")
    rows = rows if first or fault == "flatten" else rows.transpose(1, 2, 0, 3)
    y = b.add(b.op("MatMul", flat, rows.reshape(-1, 5)), np.arange(5.0) + (fault == "bias"))
    path = "model.onnx" if first else "model.tflite"
    return decode(encode(b.build(y), path), path)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("sizes", [{}, {"size": (4, 4), "channels": 4}], ids=["plain", "cubic"])
def test_onnx_against_tflite_through_a_flatten(sizes, order):
    def compared(fault):
        return cl.compare(
            *(classifier(True, **sizes), classifier(False, fault=fault, **sizes))[::order]
        )

    assert compared(None).agrees
    for fault, cause in (("flatten", "were not reordered"), ("bias", "the bias differs")):
        (named,) = compared(fault).divergence.causes
        assert cause in named
