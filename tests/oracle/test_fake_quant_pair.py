"""The pair that stands for a FakeQuant, against TensorFlow's kernels."""

import numpy as np
import pytest
import tensorflow as tf

import convlab as cl
from convlab.device import quantize


@pytest.mark.parametrize("seed", range(60))
def test_the_pair_rounds_as_tensorflow_does_except_at_ties(seed):
    rng, b = np.random.default_rng(seed), cl.Builder()
    kind = ["Args", "Vars", "VarsPerChannel"][seed % 3]
    low = rng.uniform(-4, 1, 3 if kind == "VarsPerChannel" else ()).astype("float32")
    high = np.asarray(low + rng.uniform(0.5, 5, low.shape), "float32")
    attrs = {"num_bits": int(rng.integers(2, 13)), "narrow_range": bool(rng.integers(2))}
    op, x = f"FakeQuantWithMinMax{kind}", rng.uniform(-5, 6, (500, 3)).astype("float32")
    if kind == "Args":
        low, high = float(low), float(high)
        y = b.op(op, b.input(x.shape), min=low, max=high, **attrs)
    else:
        y = b.op(op, b.input(x.shape), low, high, **attrs)
    wanted = getattr(tf.raw_ops, op)(inputs=x, min=low, max=high, **attrs).numpy()
    found = cl.run(cl.apply(b.build(), "fake-quant-to-pair").after, {"x": x})[y]
    step = (high - low) / (2 ** attrs["num_bits"] - 1 - attrs["narrow_range"])
    at_tie = np.abs(x / step % 1 - 0.5) < 1e-3
    assert at_tie.mean() < 0.01
    assert (np.abs(found - wanted) / step <= at_tie + 1e-3).all()


@pytest.mark.parametrize("seed", range(10))
def test_a_trained_layer_in_int8_is_within_a_step_of_tensorflow(seed):
    rng, b = np.random.default_rng(seed), cl.Builder()
    x, w, bias = (rng.normal(size=s).astype("float32") for s in [(1, 9, 9, 2), (3, 2, 2, 4), 4])
    rate, bound = rng.integers(1, 4, 2).tolist(), np.abs(w).max((0, 1, 2))
    fake = tf.quantization
    y = tf.nn.conv2d(
        fake.fake_quant_with_min_max_args(x, -2.5, 3),
        fake.fake_quant_with_min_max_vars_per_channel(w, -bound, bound, narrow_range=True),
        1,
        "SAME",
        dilations=rate,
    )
    wanted = fake.fake_quant_with_min_max_args(tf.nn.relu6(y + bias), 0, 6).numpy()
    paddings, crops = cl.chain_paddings([9, 9], (3, 2), rate)
    y = b.op("FakeQuantWithMinMaxArgs", b.input(x.shape), min=-2.5, max=3.0)
    weights = b.op("FakeQuantWithMinMaxVarsPerChannel", w, -bound, bound, narrow_range=True)
    y = b.batch_to_space(b.conv(b.space_to_batch(y, rate, paddings), weights), rate, crops)
    y = b.op("FakeQuantWithMinMaxArgs", b.op("Relu6", b.bias_add(y, bias)), min=0.0, max=6.0)
    trace = quantize(b.build())
    assert "calibrate" not in [step.rule for step in trace.steps]
    steps = np.rint(np.abs(cl.run(trace.graph, {"x": x})[y] - wanted) / (6 / 255))
    assert steps.max() <= 1 and steps.mean() < 0.02
