"""Reading the ops on single elements, and those that sum along axes."""

from functools import reduce

import numpy as np

from convlab.core.op import OPS
from convlab.core.tensors import NUMERIC_DTYPES
from convlab.formats.dialects.onnx.reader.operands import (
    axis_of,
    cast,
    like,
    operand,
    reads,
    setting,
    sizes_of,
    value_of,
    vector_of,
)
from convlab.formats.dialects.onnx.table import ELEMENTWISE, REDUCTIONS, SELU, OnnxOp, is_count
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.activations import CLAMPS


@reads(*ELEMENTWISE)
def _elementwise(draft: Draft, op: OnnxOp) -> str:
    name = ELEMENTWISE[op.name]
    return draft.op(name, *op.inputs, **{key: op.attrs[key] for key in OPS[name].attrs})


@reads("Div")
def _divide(draft: Draft, op: OnnxOp) -> str:
    if draft.type(op.inputs[0]).is_float:
        return draft.op("RealDiv", *op.inputs)
    values = [draft.tensor(name).value for name in op.inputs]
    counts = all(v is not None and all(map(is_count, v.ravel().tolist())) for v in values)
    return draft.op("FloorDiv" if counts else "TruncateDiv", *op.inputs)


@reads("Mod")
def _modulo(draft: Draft, op: OnnxOp) -> str:
    if op.attrs["fmod"]:
        raise Unsupported("its result has the sign of the dividend")
    return draft.op("FloorMod", *op.inputs)


@reads("Pow")
def _power(draft: Draft, op: OnnxOp) -> str:
    x, exponent = op.inputs
    held = draft.type(x)
    if not held.is_float and draft.type(exponent).is_float:
        wide = (cast(draft, name, "float64") for name in op.inputs)
        return cast(draft, draft.op("Pow", *wide), held.dtype)
    return draft.op("Pow", x, cast(draft, exponent, held.dtype))


@reads("Max", "Min")
def _extreme(draft: Draft, op: OnnxOp) -> str:
    name = "Maximum" if op.name == "Max" else "Minimum"
    return reduce(lambda a, b: draft.op(name, a, b), op.inputs)


@reads("Sum", "Mean")
def _sum(draft: Draft, op: OnnxOp) -> str:
    total = draft.op("AddV2" if len(op.inputs) == 2 else "AddN", *op.inputs)
    if op.name == "Sum":
        return total
    return draft.op("RealDiv", total, like(draft, total, len(op.inputs)))


@reads("Elu", "Selu")
def _exponential_unit(draft: Draft, op: OnnxOp) -> str:
    (x,), alpha, gamma = op.inputs, op.attrs["alpha"], op.attrs.get("gamma", 1)
    if (alpha, gamma) == (SELU["alpha"], SELU["gamma"]):
        return draft.op("Selu", x)
    y = draft.op("Elu", x)
    if alpha != 1:
        y = draft.op("LeakyRelu", y, alpha=alpha)
    return y if gamma == 1 else draft.mul(y, gamma)


@reads("Gelu")
def _gelu(draft: Draft, op: OnnxOp) -> str:
    return draft.op("Gelu", *op.inputs, approximate=op.attrs["approximate"] == "tanh")


@reads("Clip")
def _clip(draft: Draft, op: OnnxOp) -> str:
    x, low, high = op.inputs[0], operand(op, 1), operand(op, 2)
    if op.opset < 11:
        low, high = (
            draft.constant(like(draft, x, np.float32(op.attrs[key]))) for key in ("min", "max")
        )
    given = [value_of(draft, name) if name else np.array(None) for name in (low, high)]
    bounds = tuple(value.item() for value in given if value is not None and not value.ndim)
    for name, clamped in CLAMPS.items():
        if bounds == clamped and draft.type(x).is_float:
            return draft.op(name, x)
    if low and high and len(bounds) == 2 and bounds[0] <= bounds[1]:
        return draft.op("ClipByValue", x, low, high)
    x = draft.op("Maximum", x, low) if low else x  # in this order, so that the upper bound wins
    return draft.op("Minimum", x, high) if high else x


@reads("Cast", "CastLike")
def _cast(draft: Draft, op: OnnxOp) -> str:
    dtype = op.attrs["to"] if op.name == "Cast" else draft.type(op.inputs[1]).dtype
    if dtype not in NUMERIC_DTYPES:
        raise Unsupported(f"convlab does not compute in {dtype}")
    x = op.inputs[0]
    return x if draft.type(x).dtype == dtype else draft.op("Cast", x, DstT=dtype)


@reads("Identity")
def _identity(draft: Draft, op: OnnxOp) -> str:
    return op.inputs[0]


@reads("Dropout")
def _dropout(draft: Draft, op: OnnxOp) -> list[str]:
    x, training = op.inputs[0], operand(op, 2)
    if training and ((flag := value_of(draft, training)) is None or flag.any()):
        raise Unsupported("it is in training mode")
    if not any(op.outputs[1:]):
        return [x]
    kept = np.array(True) if op.opset >= 10 else like(draft, x, 1)
    return [x, draft.op("Fill", draft.op("Shape", x), kept)]


@reads(*REDUCTIONS, "ReduceL1", "ReduceL2", "ReduceSumSquare")
def _reduce(draft: Draft, op: OnnxOp) -> str:
    x, axes = op.inputs[0], setting(draft, op, 1, "axes") or []
    if not axes and not op.attrs.get("noop_with_empty_axes"):
        axes = [*range(draft.rank(x))]
    name = REDUCTIONS.get(op.name, "Sum")
    if op.name not in REDUCTIONS:
        x = draft.op("Abs" if op.name == "ReduceL1" else "Square", x)
    if draft.type(x).dtype == "bool":
        name = "Any" if name == "Max" else "All"
    elif name in ("Max", "Min", "Mean") and 0 in (draft.type(x).shape or ()):
        raise Unsupported("its operand is empty")
    if op.name == "ReduceL2" and not draft.type(x).is_float:
        raise Unsupported("it takes the root of integers")
    y = draft.op(name, x, np.array(axes, "int32"), keep_dims=bool(op.attrs["keepdims"]))
    return draft.op("Sqrt", y) if op.name == "ReduceL2" else y


@reads("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(draft: Draft, op: OnnxOp) -> str:
    axes = np.arange(2, draft.rank(op.inputs[0]), dtype="int32")
    return draft.op(
        "Max" if op.name == "GlobalMaxPool" else "Mean", *op.inputs, axes, keep_dims=True
    )


@reads("ArgMax", "ArgMin")
def _position(draft: Draft, op: OnnxOp) -> str:
    (x,) = op.inputs
    axis = axis_of(draft, x, op.number("axis"))
    if op.attrs.get("select_last_index"):
        backwards = draft.op(op.name, draft.op("ReverseV2", x, [axis]), axis)
        length = draft.op("Squeeze", vector_of(draft, [sizes_of(draft, x)[axis]]))
        y = draft.op("Sub", draft.add(length, -1), backwards)
    else:
        y = draft.op(op.name, x, axis)
    return draft.expand_dims(y, axis) if op.attrs["keepdims"] else y


@reads("Softmax", "LogSoftmax")
def _softmax(draft: Draft, op: OnnxOp) -> str:
    """Before opset 13 it is over all the axes from `axis` on."""
    (x,), axis = op.inputs, op.number("axis")
    if axis == -1 or (axis := axis_of(draft, x, axis)) == draft.rank(x) - 1:
        return draft.op(op.name, x)
    if op.opset >= 13 or set(draft.shape(x)[axis + 1 :]) == {1}:
        return draft.op(f"{op.name}Along", x, axis=axis)
    rows = draft.op("Reshape", x, vector_of(draft, [*sizes_of(draft, x)[:axis], -1]))
    return draft.op("Reshape", draft.op(op.name, rows), draft.op("Shape", x, out_type="int64"))
