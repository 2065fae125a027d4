"""The tf dialect, whose ops are convlab's own, and the few of arith and quant that go with it."""

from collections.abc import Sequence

from convlab.core.conv import CONV_OPS
from convlab.core.graph import placeholder
from convlab.core.op import OPS
from convlab.formats.mlir.calls import own_op
from convlab.formats.mlir.dense import read_dense
from convlab.formats.mlir.importer import Reader, Use, constant, native
from convlab.formats.mlir.syntax import Dense
from convlab.formats.mlir.translation import Translation, Unsupported
from convlab.ops.activations import ACTIVATIONS
from convlab.support.errors import FormatError

_ALIASES = {
    "Add": "AddV2",
    "BatchMatMul": "BatchMatMulV2",
    "BatchMatMulV3": "BatchMatMulV2",
    "BiasAddV1": "BiasAdd",
    "FusedBatchNorm": "FusedBatchNormV3",
    "FusedBatchNormV2": "FusedBatchNormV3",
    **dict.fromkeys(("EnsureShape", "Snapshot", "StopGradient"), "Identity"),
}
# convlab's ops of these names work on quantized types, and TensorFlow's on ranges.
_NAMESAKES = ("Quantize", "Dequantize", "Requantize")
_REQUIRED = {"Conv": ("strides", "padding"), "Pool": ("ksize", "strides", "padding")}


def _op(draft: Translation, use: Use) -> Sequence[str]:
    name = use.name.removeprefix("tf.")
    op = _ALIASES.get(name, name)
    for key in (key for family, keys in _REQUIRED.items() if family in op for key in keys):
        use.get(key)
    if op in CONV_OPS:
        _require_plain_conv(draft, use)
    if use.attrs.get("Truncate") or use.attrs.get("batch_dims"):
        raise Unsupported("it truncates or has batch dimensions")
    if "Depth" in op.replace("Depthwise", "") and use.get("data_format", default="NHWC") != "NHWC":
        raise Unsupported("its channels come first")
    if op == "FusedBatchNormV3":
        if use.get("is_training", default=True):
            raise Unsupported("it computes its statistics from the batch")
        use = Use(use.name, use.inputs, use.attrs, [], use.types[:1])
    return native(draft, use, op, use.inputs)


def _require_plain_conv(draft: Translation, use: Use) -> None:
    fused = use.get("fused_ops", default=[])
    if isinstance(fused, list) and any(op not in ("BiasAdd", *ACTIVATIONS) for op in fused):
        raise Unsupported("convlab fuses only a bias and Relu, Relu6 or Elu")
    if use.get("filter_format", default="HWIO") != "HWIO":
        raise Unsupported("its filter is not HWIO")
    shape = draft.type(use.inputs[1]).shape if use.inputs[1:] else ()
    if shape is None or not all(isinstance(size, int) for size in shape[:-2]):
        raise Unsupported("the size of its kernel is not fixed")


def _div(draft: Translation, use: Use) -> Sequence[str]:
    if not use.type.is_float:
        raise Unsupported("it divides integers")
    return native(draft, use, "RealDiv", use.inputs)


def _fused_matmul(draft: Translation, use: Use) -> str:
    fused = use.get("fused_ops")
    if fused not in (["BiasAdd"], *(["BiasAdd", activation] for activation in ACTIVATIONS)):
        raise Unsupported("convlab fuses only a bias and Relu, Relu6 or Elu")
    *factors, bias = use.operands(3)
    result = draft.bias_add(native(draft, use, "MatMul", factors)[0], bias)
    return draft.op(fused[1], result) if fused[1:] else result


def quantize(draft: Translation, use: Use) -> Sequence[str]:
    if not use.quant:
        raise Unsupported("its type is not a uniform quantization of f32")
    return native(draft, use, "Quantize", use.inputs)


def dequantize(draft: Translation, use: Use) -> Sequence[str]:
    held = draft.type(use.operands(1)[0])
    if not held.quant and not held.is_float:
        raise Unsupported("its type is not a uniform quantization of f32")
    return native(draft, use, "Dequantize" if held.quant else "Cast", use.inputs)


def _storage_cast(draft: Translation, use: Use) -> str:
    (x,) = use.operands(1)
    if draft.producers[x].name.endswith("/elided"):
        return draft.place(placeholder(draft.fresh("elided")[0], use.type))[0]
    if (value := draft.known(x)) is None or not use.quant:
        raise Unsupported("it reads the stored integers of a tensor that is no constant")
    if value.dtype.name.removeprefix("u") != use.type.dtype.removeprefix("u"):
        raise FormatError(f"expected storage of {use.type.dtype}, found {value.dtype}")
    return draft.constant(value.view(use.type.dtype), quant=use.quant)


def _marked_call(draft: Translation, use: Use) -> Sequence[str]:
    """A call that the writer put for an op which the dialect lacks."""
    op, attrs = own_op(use.attrs, use.literals), use.get("composite_attributes", default={})
    if op is None or op not in OPS or not isinstance(attrs, dict):
        raise Unsupported("its function has no body here")
    inputs: list[object] = list(use.inputs)
    for index in range(len(inputs) + len(attrs)):
        if isinstance(literal := attrs.get(f"operand_{index}"), Dense):
            inputs.insert(index, read_dense(literal))
    return native(draft, Use(use.name, use.inputs, attrs, [], use.types), op, inputs)


_READERS: dict[str, Reader] = {
    **dict.fromkeys(("tf.Const", "arith.constant", "constant", "std.constant"), constant),
    **dict.fromkeys(("call", "func.call", "stablehlo.composite", "mhlo.composite"), _marked_call),
    **{
        f"{dialect}.{name}": reader
        for dialect in ("quant", "quantfork", "quantization")
        for name, reader in (("qcast", quantize), ("dcast", dequantize), ("scast", _storage_cast))
    },
    "tf.Div": _div,
    "tf._FusedMatMul": _fused_matmul,
    "tf.IdentityN": lambda draft, use: [draft.op("Identity", x) for x in use.inputs],
    "tf.Placeholder": lambda draft, use: draft.place(placeholder(draft.fresh("x")[0], use.type)),
    "tensor.cast": lambda draft, use: use.operands(1),
    "quantfork.stats": lambda draft, use: use.operands(1),
}


def reader(name: str) -> Reader | None:
    dialect, _, op = name.partition(".")
    known = dialect == "tf" and _ALIASES.get(op, op) in OPS and op not in _NAMESAKES
    return _READERS.get(name, _op if known else None)
