"""StableHLO's elementwise ops and reductions, for reading and for writing."""

import numpy as np

from convlab.ops import activations

UNARY = {
    "Abs": "abs",
    "Ceil": "ceil",
    "Cos": "cosine",
    "Exp": "exponential",
    "Floor": "floor",
    "Log": "log",
    "Log1p": "log_plus_one",
    "Neg": "negate",
    "Round": "round_nearest_even",
    "Rsqrt": "rsqrt",
    "Sigmoid": "logistic",
    "Sign": "sign",
    "Sin": "sine",
    "Sqrt": "sqrt",
    "Tanh": "tanh",
}
BINARY = {
    "AddV2": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "RealDiv": "divide",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Pow": "power",
}
LOGIC = {"LogicalAnd": "and", "LogicalOr": "or", "LogicalNot": "not"}  # on integers, bitwise
COMPARISONS = {
    "Equal": "EQ",
    "NotEqual": "NE",
    "Greater": "GT",
    "GreaterEqual": "GE",
    "Less": "LT",
    "LessEqual": "LE",
}
# With the op that a reduction's region applies.
REDUCTIONS = {
    "Sum": "add",
    "Prod": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "All": "and",
    "Any": "or",
}
# stablehlo.clamp takes two bounds, so Relu is a maximum instead.
CLAMPS = {op: (low, high) for op, (low, high) in activations.CLAMPS.items() if high is not None}


def neutral_element(name: str, dtype: str) -> float:
    """The initial value of a reduction by this op."""
    if name not in ("maximum", "minimum"):
        return int(name in ("multiply", "and"))
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if "int" in dtype else (-np.inf, np.inf)
    return low if name == "maximum" else high
