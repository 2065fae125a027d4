"""A graph as a flat, readable program."""

from collections.abc import Callable, Sequence
from typing import Any

from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import Tensor, format_shape

_MOST_SPELLED_OUT = 10


def shown_attrs(node: Node) -> dict[str, Any]:
    """The attributes worth reading: those that differ from their defaults, and the padding."""
    if node.opaque:
        return dict(node.attrs)
    if node.op in ("Const", "Placeholder"):
        return {}
    defaults = OPS[node.op].attrs
    return {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in node.attrs.items()
        if value != defaults[key] or key == "padding"
    }


def describe_constant(tensor: Tensor) -> str:
    """A few integers or a single number in full, anything else by its shape."""
    value = tensor.value
    if value is not None and not tensor.type.quant:
        if value.dtype.kind in "iub" and value.size <= _MOST_SPELLED_OUT:
            return str(value.tolist())
        if value.size == 1 and value.dtype.kind == "f":
            return f"{'[' * value.ndim}{value.item():.6g}{']' * value.ndim}"
        if value.ndim == 0:
            return f"{value.item():.6g}"
    return f"<{format_shape(tensor.type.shape)}>"


def listing(nodes: Sequence[Node], outputs: Sequence[str], tensor: Callable[[str], Tensor]) -> str:
    """One line for each node, with constants written into their consumers."""
    inlined = {node.output for node in nodes if node.op == "Const"} - set(outputs)
    lines = []
    for node in nodes:
        if node.output not in inlined:
            arguments = [describe_constant(tensor(n)) if n in inlined else n for n in node.inputs]
            arguments += [f"{key}={value}" for key, value in shown_attrs(node).items()]
            types = ", ".join(str(tensor(name).type) for name in node.outputs)
            lines.append(f"{', '.join(node.outputs)} = {node.op}({', '.join(arguments)}) : {types}")
    return "\n".join([*lines, f"return {', '.join(outputs)}"])
