"""What TensorFlow may be given of a GraphDef. Running a model must do nothing but compute.

TensorFlow has ops that call Python, touch files or open sockets, and not all are marked as
stateful. But each has to be told its target, through text or a handle. So an op is accepted only
if it has no state and takes neither, apart from the few that are listed here.
"""

from collections.abc import Iterable
from typing import Any

# These are stateful only so that they are not optimized away, or because their functions may be.
_HARMLESS = {"Assert", "Case", "CheckNumerics", "If", "StatefulPartitionedCall", "While"}
_HARMLESS_TEXT = {
    *("data_format", "dst_format", "equation", "fill_mode", "interpolation", "message", "mode"),
    *("padding", "src_format"),
}
_PLACEMENT = ("config", "config_proto", "executor_type")  # of a call; they change no value


def pure_part(definition: Any, tensors: Iterable[str]) -> Any:
    """The nodes and functions that `tensors` need. A PermissionError names one that is not pure."""
    nodes = {node.name: node for node in definition.node}
    functions = {function.signature.name: function for function in definition.library.function}
    part = type(definition)(versions=definition.versions)
    pending = list(tensors)
    while pending:
        if node := nodes.pop(pending.pop().removeprefix("^").partition(":")[0], None):
            part.node.append(node)
            pending += node.input
    names, unchecked = set(functions), list(part.node)
    while unchecked:
        for called in _checked(unchecked.pop(), names):
            if called in functions:
                part.library.function.append(functions.pop(called))
                unchecked += part.library.function[-1].node_def
    return part


def _checked(node: Any, functions: set[str]) -> list[str]:
    """Require a node to be pure, keep it on this machine, and return what it calls."""
    from tensorflow.python.framework import op_def_registry

    node.device = ""
    for key in _PLACEMENT:
        if key in node.attr:
            node.attr[key].s = b""
    called = [node.op, *(name for value in node.attr.values() for name in _functions(value))]
    for name in called:
        op = op_def_registry.get(name)
        if op is None and name not in functions:
            raise ValueError(f"it has no op {name}")
        if op is not None and not _is_pure(op):
            raise PermissionError(
                f"node {node.name!r} ({name}) could do more than compute, so it is never run"
            )
    return called


def _functions(value: Any) -> Iterable[str]:
    for function in [value.func] if value.HasField("func") else value.list.func:
        yield function.name
        for inner in function.attr.values():
            yield from _functions(inner)


def _is_pure(op: Any) -> bool:
    from tensorflow.core.framework.types_pb2 import DT_RESOURCE, DT_STRING

    takes_target = any(argument.type in (DT_STRING, DT_RESOURCE) for argument in op.input_arg)
    free_text = {
        attr.name
        for attr in op.attr
        if attr.type in ("string", "list(string)") and not attr.HasField("allowed_values")
    }
    told_more = free_text - _HARMLESS_TEXT - set(_PLACEMENT)
    return op.name in _HARMLESS or not (op.is_stateful or takes_target or told_more)
