"""The cases that have gradients."""

from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS
from convlab.core.op import OPS

DIFFERENTIABLE = sorted(
    [
        *CONV_OPS,
        *TRANSPOSED_OPS,
        *(name for name, op in OPS.items() if op.role == "move"),
        *("Relu", "Relu6", "ReluN1To1", "Elu", "LeakyRelu", "Sigmoid", "Tanh", "Rsqrt", "Neg"),
        *("AddN", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Mean", "Sum"),
        *("BiasAdd", "FusedBatchNormV3", "MatMul", "Softmax", "SoftmaxAlong"),
    ]
)
