"""What does not fit an op is refused with its numbers, and what does is counted right."""

import numpy as np
import pytest

import convlab as cl
from convlab.core.op import OPS
from convlab.support.errors import GraphError, LimitError

IMAGE, MATRIX, VECTOR = (np.ones(shape, "float32") for shape in ((1, 4, 4, 2), (2, 3), (2,)))
FILTER, ONES = np.ones((3, 3, 2, 2), "float32"), (1, 1, 1, 1)


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "message"),
    [
        ("MaxPool", [IMAGE], {"ksize": (1, 1, 1, 2), "strides": ONES}, "1 for batch and channels"),
        ("AvgPool", [IMAGE], {"ksize": (1, 5, 1, 1), "strides": ONES}, "spans 5 cells"),
        ("Sum", [MATRIX, 2], {}, "axis from -2 to 1, found 2"),
        ("Softmax", [1.0], {}, "axis"),
        ("MatMul", [MATRIX, MATRIX], {}, "cannot multiply 2×3 by 2×3"),
        ("MatMul", [MATRIX, MATRIX.T.astype("float64")], {}, "one element type"),
        ("BatchMatMulV2", [VECTOR, MATRIX], {}, "expected matrices, found 2"),
        ("ResizeBilinear", [IMAGE, [0, 3]], {}, "1 or more, found 0×3"),
        ("ResizeBilinear", [IMAGE, [3, 3]], {"align_corners": 1, "half_pixel_centers": 1}, "both"),
        ("FusedBatchNormV3", [IMAGE, VECTOR, VECTOR, [1.0], VECTOR], {}, "mean for 2 channels"),
        ("FusedBatchNormV3", [IMAGE, *[VECTOR] * 4], {"is_training": True}, "stored statistics"),
        ("FakeQuantWithMinMaxArgs", [IMAGE], {"num_bits": 17}, "2 to 16, found 17"),
        ("FakeQuantWithMinMaxArgs", [IMAGE], {"min": 7.0}, "min below max"),
        ("FakeQuantWithMinMaxVarsPerChannel", [MATRIX, VECTOR, VECTOR], {}, "3 channels, found 2"),
        ("GatherV2", [MATRIX, [0, -1], 0], {}, "index -1 is outside an axis of size 2"),
        ("GatherV2", [MATRIX, [0, 1], 1], {"batch_dims": 1}, "batch_dims of 0"),
        ("SplitV", [MATRIX, [2], 1], {"num_split": 1}, "cannot split 3 cells"),
        ("Split", [0, MATRIX], {"num_split": 2}, "expected 2 outputs"),
        ("ReverseV2", [MATRIX, [1, -1]], {}, "each axis once"),
        ("BroadcastTo", [MATRIX, [2, 4]], {}, "cannot broadcast 2×3 to 2×4"),
        ("Range", [0, 5, 0], {}, "step other than 0"),
        ("AddN", [VECTOR, [1, 2]], {}, "one element type"),
        (
            "Conv2DBackpropInput",
            [[1, 5, 5, 2], FILTER, IMAGE],
            {},
            "gives 1×3×3×2, but found 1×4×4",
        ),
    ],
)
def test_refusal(op, operands, attrs, message):
    b = cl.Builder()
    with pytest.raises(GraphError, match=message):
        cl.run(b.build(b.op(op, *operands, **attrs)))


def test_a_window_that_needs_absurd_padding_is_over_the_limit():
    b = cl.Builder()
    b.conv(b.input(IMAGE.shape), dilation=10**9, padding="SAME")
    with pytest.raises(LimitError, match="padding to"):
        cl.run(b.build())


@pytest.mark.parametrize(
    ("op", "operands", "attrs", "count"),
    [
        ("MatMul", [MATRIX, MATRIX], {"transpose_a": True}, 3 * 3 * 2),
        ("BatchMatMulV2", [IMAGE, MATRIX], {}, 4 * 4 * 3 * 2),
        ("Conv2DBackpropInput", [[1, 6, 6, 2], FILTER, IMAGE], {}, 4 * 4 * 2 * 18),
    ],
)
def test_multiply_adds(op, operands, attrs, count):
    b = cl.Builder()
    graph = b.build(y := b.op(op, *operands, **attrs))
    assert OPS[op].multiply_adds(graph.call(graph.node(y)), graph.type(y)) == count
