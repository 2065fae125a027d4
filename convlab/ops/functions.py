"""Mathematical functions of one element."""

import math

import numpy as np

from convlab.ops.elementwise import (
    define_unary,
)

_NOT_NEGATIVE = (0, math.inf)

define_unary("Neg", np.negative, gradient=lambda e, dy: e.apply("Neg", dy))
define_unary("Abs", np.abs, thresholds=lambda call: [0], bounds=_NOT_NEGATIVE)
define_unary("Sign", np.sign, thresholds=lambda call: [0], bounds=(-1, 1))
define_unary("Square", np.square, bounds=_NOT_NEGATIVE)
define_unary("Reciprocal", lambda x: 1 / x, thresholds=lambda call: [0])
define_unary("Sqrt", np.sqrt, thresholds=lambda call: [0], bounds=_NOT_NEGATIVE)
define_unary(
    "Rsqrt",
    lambda x: 1 / np.sqrt(x),
    gradient=lambda e, dy: e.times(dy, e.y, e.y, e.y, -0.5),
    thresholds=lambda call: [0],
)
define_unary("Exp", np.exp, bounds=_NOT_NEGATIVE)
define_unary("Log", np.log, thresholds=lambda call: [0])
define_unary("Log1p", np.log1p, thresholds=lambda call: [-1])
define_unary("Sin", np.sin, bounds=(-1, 1))
define_unary("Cos", np.cos, bounds=(-1, 1))
define_unary("ZerosLike", np.zeros_like, bounds=(0, 0))
define_unary("OnesLike", np.ones_like, bounds=(1, 1))

# These have a step for every whole number; those nearest to 0 stand for all.
define_unary("Floor", np.floor, thresholds=lambda call: [-1, 0, 1])
define_unary("Ceil", np.ceil, thresholds=lambda call: [-1, 0, 1])
define_unary("Round", np.round, thresholds=lambda call: [-1.5, -0.5, 0.5, 1.5])
