"""StableHLO's elementwise ops, for reading and for writing."""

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
CLAMPS = {"Relu6": (0, 6), "ReluN1To1": (-1, 1)}
