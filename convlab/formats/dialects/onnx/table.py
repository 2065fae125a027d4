"""ONNX's ops that are one of convlab's under another name, and the opsets that have them."""

from dataclasses import dataclass
from typing import NamedTuple

from convlab.core.sizes import Size, evaluate, terms, unknowns
from convlab.formats.dialects.foreign import ForeignOp

FORMAT = "onnx"
OLDEST_READ, OLDEST_WRITTEN, USUAL_OPSET = 7, 11, 20
NEWEST_KNOWN = 29  # an op that has changed since is carried along, and not translated


@dataclass(frozen=True)
class OnnxOp(ForeignOp):
    """An operand that is left out is "". Attributes that are left out have ONNX's defaults."""

    opset: int = USUAL_OPSET


class SourceNode(NamedTuple):
    """The node of a file that computed a tensor, and what the file calls that tensor."""

    name: str = ""
    op: str = ""
    tensor: str = ""


_SAME_NAME = """
    Abs Ceil Cos Equal Erf Exp Floor Greater HardSigmoid HardSwish LeakyRelu Less Log Mish Mul Neg
    PRelu Reciprocal Relu Round Sigmoid Sign Sin Softplus Softsign Sqrt Sub Swish Tanh
"""
# These have the same operands and attributes on both sides.
ELEMENTWISE = {
    **{name: name for name in _SAME_NAME.split()},
    "Add": "AddV2",
    "And": "LogicalAnd",
    "GreaterOrEqual": "GreaterEqual",
    "LessOrEqual": "LessEqual",
    "Not": "LogicalNot",
    "Or": "LogicalOr",
    "Where": "SelectV2",
    "Xor": "NotEqual",
}
REDUCTIONS = {f"Reduce{name}": name for name in ("Max", "Mean", "Min", "Prod", "Sum")}
SELU = {"alpha": 1.6732632, "gamma": 1.050701}
# LpNormalization has no epsilon, and gives zeros for zeros. So does the least normal float32.
LEAST_SQUARED_NORM = 2.0**-126
PAD_MODES = {"reflect": "MirrorPad", "edge": "EdgePad", "wrap": "EdgePad"}
# For each attribute of convlab's Resize and ResizeNearest, ONNX's name.
RESIZE_ATTRS = {
    "antialias": "antialias",
    "coordinates": "coordinate_transformation_mode",
    "cubic_coefficient": "cubic_coeff_a",
    "exclude_outside": "exclude_outside",
    "mode": "mode",
    "rounding": "nearest_mode",
}

# The first opset that has an op, where that is later than the oldest written.
SINCE = {
    **dict.fromkeys(("Einsum", "GreaterOrEqual", "LessOrEqual"), 12),
    "HardSwish": 14,
    "LayerNormalization": 17,
    "Mish": 18,
    "Gelu": 20,
    "Swish": 24,
}
# The first opset in which an op takes its axes or lengths as an operand, not as an attribute.
OPERAND_SINCE = {
    **dict.fromkeys((*REDUCTIONS, "ReduceL2"), 18),
    **dict.fromkeys(("ReduceSum", "Split", "Squeeze", "Unsqueeze"), 13),
}


def is_count(size: Size) -> bool:
    """Whether a size is evidently 0 or more, so that ONNX's division rounds it down."""
    grows = all(factor > 0 for atoms, factor in terms(size) if atoms)
    try:
        return grows and evaluate(size, dict.fromkeys(unknowns(size), 1)) >= 0
    except ArithmeticError:  # sizes of 1 do not fit the graph
        return all(factor >= 0 for _, factor in terms(size))


def overhang(back: int, stride: int, reach: int) -> int:
    """The further padding that `ceil_mode` amounts to. No window starts behind the input."""
    return max(min(stride, reach - back) - 1, 0)
