"""TensorFlow's stock CPU kernels, without XLA or oneDNN.

It has every op that a GraphDef can hold. The limits are those that its kernels in
tensorflow/core/kernels state in their errors. tests/oracle holds them to TensorFlow.
"""

from convlab.core.conv import FORWARD, UNFUSED
from convlab.core.op import OPS
from convlab.targets.target import Target

_CONVOLUTIONS = [op for op in FORWARD if op not in UNFUSED]


def _limits(op: str) -> list[str]:
    depthwise = FORWARD[op] == "DepthwiseConv2dNative"
    others = ["no dilation", "equal strides" if depthwise else "no groups"]
    return ["channels last", *([] if op == "Conv2D" else others)]


TENSORFLOW = Target(
    "tensorflow",
    note="TensorFlow's stock CPU kernels.",
    limits={
        **{op: _limits(op) for op in _CONVOLUTIONS},
        **{name: "channels last" for name, op in OPS.items() if "ksize" in op.attrs},
    },
    suffix=".pb",
)
# A .pb is written without the dilations that those kernels lack. This keeps rules from making any.
AS_GRAPHDEF = Target(
    "tensorflow",
    note=TENSORFLOW.note,
    limits={op: "no dilation" for op in _CONVOLUTIONS if op != "Conv2D"},
)
