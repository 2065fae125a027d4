"""Every float op, written to a GraphDef, gives in TensorFlow what it gives in convlab."""

from itertools import islice

import numpy as np
import pytest
import tensorflow as tf

import convlab as cl
from convlab.formats.files import decode
from tests.op_cases import CASES, draw_cases
from tests.oracle.tensorflow_runner import run_in_tensorflow, tensorflow_runs, written


@pytest.mark.parametrize("op", sorted(CASES))
def test_values_types_and_shapes(op):
    count = 12 if "Conv" in op or "Slice" in op else 8
    cases = list(islice(filter(tensorflow_runs, draw_cases(op, 60)), count))
    assert len(cases) == count
    for case in cases:
        graph, feeds = case.build()
        data, warned = written(graph)
        wanted = run_in_tensorflow(data, feeds, graph.outputs, compiled=warned)
        for ours in (graph, decode(data, "model.pb")):
            for (name, got), want in zip(cl.run(ours, feeds).items(), wanted, strict=True):
                case.check(got, want)
                assert ours.type(name).dtype == want.dtype
                assert ours.type(name).admits(want.shape)


@pytest.mark.parametrize("kind", ["Args", "Vars", "VarsPerChannel"])
def test_fake_quant_has_the_same_bits(kind):
    op, rng = f"FakeQuantWithMinMax{kind}", np.random.default_rng(0)
    for _ in range(100):
        ranges = [5] if kind == "VarsPerChannel" else []
        low = np.array(rng.uniform(-4, 1, ranges), "float32")
        high = np.array(low + rng.uniform(0.01, 6, ranges), "float32")
        attrs = {"num_bits": int(rng.integers(2, 17)), "narrow_range": bool(rng.integers(2))}
        step = (high - low) / (2 ** attrs["num_bits"] - 1 - attrs["narrow_range"])
        ties = (np.round(rng.uniform(-5, 5, (100, 5)) / step) + 0.5) * step
        x = np.concatenate([ties, rng.uniform(-5, 5, (100, 5))]).astype("float32")
        b = cl.Builder()
        if kind == "Args":
            low, high = float(low), float(high)
            b.op(op, x, min=low, max=high, name="y", **attrs)
        else:
            b.op(op, x, low, high, name="y", **attrs)
        want = getattr(tf.raw_ops, op)(inputs=x, min=low, max=high, **attrs)
        np.testing.assert_array_equal(cl.run(b.build())["y"], want)


def test_fake_quant_of_a_range_that_was_never_set_is_zero():
    x, zero = np.array([-1, 2], "float32"), np.float32(0)
    b = cl.Builder()
    b.op("FakeQuantWithMinMaxVars", x, zero, zero, name="y")
    want = tf.raw_ops.FakeQuantWithMinMaxVars(inputs=x, min=zero, max=zero)
    np.testing.assert_array_equal(cl.run(b.build())["y"], want)


@pytest.mark.parametrize("op", ["ResizeBilinear", "ResizeNearestNeighbor"])
@pytest.mark.parametrize("mode", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resizing_between_awkward_sizes_reads_the_same_cells(op, mode):
    rng = np.random.default_rng(0)
    for _ in range(30):
        x = rng.integers(0, 255, (1, *rng.integers(1, 130, 2), 1)).astype("uint8")
        size = rng.integers(1, 300, 2).astype("int32")
        b = cl.Builder()
        b.op(op, x, size, name="y", **mode)
        want = getattr(tf.raw_ops, op)(images=x, size=size, **mode).numpy()
        np.testing.assert_allclose(cl.run(b.build())["y"], want, rtol=1e-6, strict=True)
