"""Every op once: attributes, shape rule, NumPy kernel and cost."""

from convlab.discovery import import_all
from convlab.ops.base import OPS, Call, Op, channel_axis, role
from convlab.ops.conv import CONV_OPS, Conv
from convlab.ops.geometry import Geometry
from convlab.ops.inference import complete, infer

__all__ = [
    "CONV_OPS",
    "OPS",
    "Call",
    "Conv",
    "Geometry",
    "Op",
    "channel_axis",
    "complete",
    "infer",
    "role",
]

import_all(__name__)
