"""Writing the ops on single elements, and those that sum along axes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from convlab.core.graph import sole_reader
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.formats.dialects.onnx.lowering.program import (
    Axes,
    Input,
    Program,
    Result,
    Stored,
    lowers,
)
from convlab.formats.dialects.onnx.table import ELEMENTWISE, REDUCTIONS, SINCE, is_count
from convlab.formats.draft import Unsupported
from convlab.ops.activations import CLAMPS
from convlab.ops.reductions import reduced_axes

ONNX_NAMES = {ours: theirs for theirs, ours in ELEMENTWISE.items() if theirs != "Xor"} | {
    **{name: name for name in ("Elu", "Pow", "Selu")},
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
    "TruncateDiv": "Div",
}
_REDUCTIONS = {ours: theirs for theirs, ours in REDUCTIONS.items()}


def private_producer(p: Program, tensor: str, *ops: str) -> Node | None:
    """The node that gives the tensor, if it is one of these and nothing else reads its result."""
    node = p.graph.node(tensor)
    return node if node.op in ops and not node.opaque and sole_reader(p.graph, tensor) else None


def aligned(p: Program, tensors: Sequence[str]) -> tuple[list[str], Axes | None]:
    """Operands that broadcast against each other, stored in one order, and that order."""
    if len(tensors) == 1:
        stored = p.as_it_is(tensors[0])
        return [stored.name], stored.axes
    if any(p.graph.type(name).shape is None for name in tensors):
        return [p.fetch(name) for name in tensors], None
    rank = max(len(p.shape(name)) for name in tensors)
    axes = p.common_layout(tensors, rank)
    return [p.fetch(name, p.broadcast(name, axes, rank)) for name in tensors], axes


def activation(p: Program, op: str, x: str, like: str) -> str:
    """One that a convolution can end with. `like` is a tensor of its element type."""
    if op not in CLAMPS or (op == "Relu" and p.graph.type(like).is_float):
        return p.emit(op, x)
    return p.emit("Clip", x, *(p.number(like, end) for end in CLAMPS[op] if end is not None))


def _one_to_one(p: Program, node: Node, *operands: str) -> str:
    kinds = OPS[node.op].attrs
    attrs = {key: type(kinds[key])(value) for key, value in node.attrs.items()}
    return p.emit(ONNX_NAMES[node.op], *operands, **attrs)


def _or_equal(p: Program, node: Node, a: str, b: str) -> str:
    if p.opset >= SINCE[ONNX_NAMES[node.op]]:
        return _one_to_one(p, node, a, b)
    strictly = "Greater" if node.op == "GreaterEqual" else "Less"
    return p.emit("Or", p.emit(strictly, a, b), p.emit("Equal", a, b))


def _hard_swish(p: Program, node: Node, x: str) -> str:
    if p.opset >= SINCE["HardSwish"]:
        return p.emit("HardSwish", x)
    return p.emit("Mul", x, p.emit("HardSigmoid", x, alpha=1 / 6, beta=0.5))


def _leaky_relu(p: Program, node: Node, x: str) -> str:
    if (elu := private_producer(p, node.inputs[0], "Elu")) and node.attrs["alpha"] > 0:
        return p.emit("Elu", p.as_it_is(elu.inputs[0]).name, alpha=float(node.attrs["alpha"]))
    return _one_to_one(p, node, x)


def _parametric_relu(p: Program, node: Node, x: str, slope: str) -> str:
    """In PRelu, the slope must not widen the result."""
    if p.graph.type(node.inputs[0]).shape == p.graph.type(node.output).shape:
        return p.emit("PRelu", x, slope)
    return p.emit("Where", p.emit("Less", x, p.number(node.output, 0)), p.emit("Mul", x, slope), x)


def _floor_divide(p: Program, node: Node, a: str, b: str) -> str:
    if p.graph.type(node.output).is_float:
        return p.emit("Floor", p.emit("Div", a, b))
    values = [p.graph.known(name) for name in node.inputs]
    counts = all(v is not None and all(map(is_count, v.ravel().tolist())) for v in values)
    return p.emit("Div", a if counts else p.emit("Sub", a, p.emit("Mod", a, b)), b)


def _floor_modulo(p: Program, node: Node, a: str, b: str) -> str:
    if not p.graph.type(node.output).is_float:
        return p.emit("Mod", a, b)
    rest, zero = p.emit("Mod", a, b, fmod=1), p.number(node.output, 0)
    opposite = p.emit("Less", p.emit("Mul", rest, p.emit("Sign", b)), zero)
    return p.emit("Where", opposite, p.emit("Add", rest, b), rest)


def _clip(p: Program, node: Node, x: str, low: str, high: str) -> str:
    """Where the bounds cross, TensorFlow gives the lower one and ONNX the upper."""
    lower, upper = map(p.value, node.inputs[1:])
    if lower is not None and upper is not None and lower.ndim == upper.ndim == 0 and lower <= upper:
        return p.emit("Clip", x, low, high)
    return p.emit("Max", p.emit("Min", x, high), low)


def _divide_unless_zero(p: Program, node: Node, a: str, b: str) -> str:
    zero = p.number(node.output, 0)
    return p.emit("Where", p.emit("Equal", b, zero), zero, p.emit("Div", a, b))


def _select(p: Program, node: Node, condition: str, a: str, b: str) -> str:
    if p.graph.type(node.output).dtype != "bool":
        return p.emit("Where", condition, a, b)
    return p.emit("Or", p.emit("And", condition, a), p.emit("And", p.emit("Not", condition), b))


def _not_equal(p: Program, node: Node, a: str, b: str) -> str:
    if p.graph.type(node.inputs[0]).dtype == "bool":
        return p.emit("Xor", a, b)
    return p.emit("Not", p.emit("Equal", a, b))


def _add_all(p: Program, node: Node, *terms: str) -> str:
    if p.graph.type(node.output).is_float:
        return p.emit("Sum", *terms)
    return reduce(partial(p.emit, "Add"), terms)


def _filled(p: Program, node: Node, x: str) -> str:
    value = p.number(node.output, node.op == "OnesLike").reshape(1)
    return p.emit("ConstantOfShape", p.once("Shape", x), value=value)


def _square(p: Program, x: str) -> str:
    return p.emit("Mul", x, x)


def _one(p: Program, node: Node) -> Input:
    return p.number(node.output, 1)


# Each takes the program, the node and its stored operands.
_SPELLINGS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(ONNX_NAMES, _one_to_one),
    **dict.fromkeys(CLAMPS, lambda p, node, x: activation(p, node.op, x, node.output)),
    **dict.fromkeys(("GreaterEqual", "LessEqual"), _or_equal),
    **dict.fromkeys(("OnesLike", "ZerosLike"), _filled),
    "AddN": _add_all,
    "Cast": lambda p, node, x: p.emit("Cast", x, to=node.attrs["DstT"]),
    "ClipByValue": _clip,
    "DivNoNan": _divide_unless_zero,
    "Erfc": lambda p, node, x: p.emit("Sub", _one(p, node), p.emit("Erf", x)),
    "FloorDiv": _floor_divide,
    "FloorMod": _floor_modulo,
    "Gelu": lambda p, node, x: p.emit(
        "Gelu", x, approximate="tanh" if node.attrs["approximate"] else "none"
    ),
    "HardSwish": _hard_swish,
    "LeakyRelu": _leaky_relu,
    "Log1p": lambda p, node, x: p.emit("Log", p.emit("Add", x, _one(p, node))),
    "NotEqual": _not_equal,
    "PRelu": _parametric_relu,
    "Rsqrt": lambda p, node, x: p.emit("Reciprocal", p.emit("Sqrt", x)),
    "SelectV2": _select,
    "Square": lambda p, node, x: _square(p, x),
    "SquaredDifference": lambda p, node, a, b: _square(p, p.emit("Sub", a, b)),
    "Widen": lambda p, node, x: p.emit("Cast", x, to="int32"),
}


@lowers(*_SPELLINGS)
def elementwise(p: Program, node: Node) -> Result:
    operands, axes = aligned(p, node.inputs)
    return Stored(_SPELLINGS[node.op](p, node, *operands), axes)


@lowers("Quantize", "Dequantize")
def _linear(p: Program, node: Node) -> Result:
    (x,), quant = node.inputs, node.quant or p.graph.type(node.inputs[0]).quant
    assert quant
    stored = p.as_it_is(x)
    if quant.axis is not None:
        axes = p.layout(x, quant.axis)
        stored, quant = Stored(p.fetch(x, axes), axes), replace(quant, axis=axes.index(quant.axis))
    name = stored.name
    if node.op == "Quantize" and quant.narrowed:
        if quant.axis is not None:
            raise Unsupported("QuantizeLinear has no narrow range")
        ends = (p.number(x, quant.scales[0] * (end - quant.zero_points[0])) for end in quant.range)
        name = p.emit("Clip", name, *ends)
    return Stored(p.linear(node.op, name, quant), stored.axes)


def _reduced(p: Program, node: Node, op: str, x: str) -> Stored:
    """The node's reduction, but by ONNX's `op`, of `x`."""
    axes, keep = reduced_axes(p.graph.call(node)), node.attrs["keep_dims"]
    held = p.layout(x, *axes)
    name, along = p.fetch(x, held), sorted(held.index(axis) for axis in axes)
    if not along:
        return Stored(name, held)
    pools = op in ("ReduceMean", "ReduceMax") and p.graph.type(x).is_float
    if pools and keep and along == [*range(2, len(held))] and p.had(node.output) != op:
        return Stored(
            p.emit("GlobalMaxPool" if op == "ReduceMax" else "GlobalAveragePool", name), held
        )
    if truths := p.graph.type(x).dtype == "bool":
        name = p.emit("Cast", name, to="int32")
    name = p.on_axes(op, name, along, keepdims=int(keep))
    return Stored(
        p.emit("Cast", name, to="bool") if truths else name, held if keep else without(held, axes)
    )


def without(held: Axes, dropped: Sequence[int]) -> Axes:
    """The order of what is left of a tensor, without some of its axes."""
    return tuple(a - sum(d < a for d in dropped) for a in held if a not in dropped)


@lowers(*_REDUCTIONS, "All", "Any")
def _reduce(p: Program, node: Node) -> Result:
    op = {"All": "ReduceMin", "Any": "ReduceMax", **_REDUCTIONS}[node.op]
    return _reduced(p, node, op, node.inputs[0])


@lowers("Sqrt")
def _root(p: Program, node: Node) -> Result:
    total = private_producer(p, node.inputs[0], "Sum")
    squares = total and private_producer(p, total.inputs[0], "Square")
    if total and squares and reduced_axes(p.graph.call(total)):
        return _reduced(p, total, "ReduceL2", squares.inputs[0])
    return elementwise(p, node)


def position(p: Program, node: Node, keep: bool) -> Stored:
    x, (axis,) = node.inputs[0], reduced_axes(p.graph.call(node))
    held = p.layout(x, axis)
    name = p.emit(node.op, p.fetch(x, held), axis=held.index(axis), keepdims=int(keep))
    if (dtype := node.attrs["output_type"]) != "int64":
        name = p.emit("Cast", name, to=dtype)
    return Stored(name, held if keep else without(held, [axis]))


@lowers("ArgMax", "ArgMin")
def _position(p: Program, node: Node) -> Result:
    return position(p, node, keep=False)


@lowers("Softmax", "LogSoftmax", "SoftmaxAlong", "LogSoftmaxAlong")
def _softmax(p: Program, node: Node) -> Result:
    """Before opset 13 it is over all the axes from `axis` on."""
    (x,), axis = node.inputs, node.attrs.get("axis", -1)
    op = "Softmax" if node.op in ("Softmax", "SoftmaxAlong") else "LogSoftmax"
    if p.graph.type(x).shape is None and axis == -1:
        return p.emit(op, p.fetch(x), axis=-1)
    axis = p.plain(x)[axis]
    held = p.layout(x, axis)
    if p.opset < 13 and any(p.shape(x)[later] != 1 for later in held[held.index(axis) + 1 :]):
        held = (*(other for other in held if other != axis), axis)
    return Stored(p.emit(op, p.fetch(x, held), axis=held.index(axis)), held)
