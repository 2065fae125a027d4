"""StableHLO's elementwise ops, for reading and for writing."""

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
# stablehlo.clamp takes two bounds, so Relu is a maximum instead.
CLAMPS = {op: (low, high) for op, (low, high) in activations.CLAMPS.items() if high is not None}
