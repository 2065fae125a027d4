"""The cases that have gradients."""

from convlab.core.conv import CONV_OPS
from convlab.core.op import OPS
from convlab.ops.conv import BACKPROP_OPS

DIFFERENTIABLE = sorted(
    [
        *CONV_OPS,
        *(for_input for for_input, _ in BACKPROP_OPS.values()),
        *(name for name, op in OPS.items() if op.role == "move"),
        *("Relu", "Relu6", "ReluN1To1", "Elu", "LeakyRelu", "Sigmoid", "Tanh", "Rsqrt", "Neg"),
        *("AddN", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Mean", "Sum"),
        *("BiasAdd", "FusedBatchNormV3", "MatMul", "Softmax", "_FusedConv2DBackpropInput"),
    ]
)
